//! Reads a stage's inputs, minding signals, progress, cuts and a forgotten `psym`.

use std::fs::{self, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;

use anyhow::{Result, ensure};
use perfpipe_table::columns::{COUNT, DELTA, OVERHEAD, PERIOD};
use perfpipe_table::{Input, Reader, RecordBatch, Wanted};

use crate::{Outcome, Progress, Usage, signals};

fn metadata(input: &Input) -> io::Result<Metadata> {
    match input {
        Input::Stdin => fs::File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata(),
        Input::Path(path) => path.metadata(),
    }
}

/// Refuses inputs that cannot work. A stage that reads a pipe then outlives the first Ctrl-C,
/// because its source does not. Tells whether it does read one.
pub fn check_inputs(inputs: &[Input], output: Option<&Path>) -> Result<bool> {
    let stdins = inputs.iter().filter(|input| **input == Input::Stdin).count();
    let wrong = |text: &str| Usage(text.to_owned());
    ensure!(stdins < 2, wrong("standard input can be named once"));
    ensure!(
        stdins == 0 || !io::stdin().is_terminal(),
        wrong("no input; name a file, or pipe one in")
    );
    let found: Vec<Metadata> = inputs.iter().filter_map(|input| metadata(input).ok()).collect();
    let partial = output.and_then(|path| path.with_added_extension("partial").metadata().ok());
    let is_partial = |it: &Metadata| {
        partial.as_ref().is_some_and(|p| (p.dev(), p.ino()) == (it.dev(), it.ino()))
    };
    ensure!(
        !found.iter().any(is_partial),
        wrong("the output would be written over this input first; choose another name for -o")
    );
    let is_piped = found.iter().any(|metadata| !metadata.is_file() && !metadata.is_dir());
    if is_piped {
        signals::outlive_first(&Default::default())?;
    }
    Ok(is_piped)
}

/// The rows that a stage reads.
pub struct Rows {
    reader: Reader,
    /// Only the stage at the head of a pipeline shows progress, since all share one terminal.
    progress: Progress,
}

impl Rows {
    /// Waits until the inputs have given their columns. `is_piped` is from [`check_inputs`].
    pub fn open(inputs: &[Input], wanted: Wanted, is_piped: bool) -> Result<Self> {
        let progress = Progress::new("rows read", !is_piped);
        Ok(Self { reader: Reader::open(inputs, wanted)?, progress })
    }

    pub fn columns(&self) -> &[String] {
        self.reader.column_names()
    }

    /// For stages that weigh by period, which is 1 in every row of a table that lacks it.
    pub fn check_weights(&self) -> Result<()> {
        let has = |name| self.columns().iter().any(|column| column == name);
        ensure!(
            has(PERIOD) || !has(DELTA),
            "a diff has two sides, and no one weight; draw it as text or with `prender --to svg`"
        );
        if has(COUNT) && !has(PERIOD) && !has(OVERHEAD) {
            log::warn!(
                "the input has `count` but no `period`, so all rows weigh the same; add that"
            );
        }
        Ok(())
    }

    /// Gives `take` every batch. With `needs_names`, frames that never met `psym` get a warning.
    pub fn read(
        mut self,
        needs_names: bool,
        mut take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Outcome> {
        let mut rows = 0;
        while let Some(batch) = self.reader.next_batch()? {
            take(&batch)?;
            rows += batch.num_rows() as u64;
            self.progress.set(rows);
        }
        if needs_names && self.reader.awaits_psym() {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                log::warn!("the frames have no names yet; put `psym` before this stage")
            });
        }
        Ok(match self.reader.cut_inputs() {
            [] => Outcome::Whole,
            cut => Outcome::Partial(cut.to_vec()),
        })
    }
}
