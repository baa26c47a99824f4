//! Reads a stage's inputs, minding signals, progress, cuts and a forgotten `psym`.

use std::io::{self, IsTerminal};
use std::sync::Once;

use anyhow::{Result, bail, ensure};
use perfpipe_analysis::CommonClock;
use perfpipe_formats::{Input, Reader};
use perfpipe_table::Projection;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::*;

use crate::{Destination, Outcome, Progress, Usage, check_destination, signals};

/// Refuses inputs that cannot work. A stage that reads a pipe then outlives the first Ctrl-C,
/// because its source does not. Tells whether it does read one.
pub fn check_inputs<'a>(inputs: &[Input], to: impl Into<Destination<'a>>) -> Result<bool> {
    let stdins = inputs.iter().filter(|input| **input == Input::Stdin).count();
    let wrong = |text: &str| Usage(text.to_owned());
    ensure!(stdins < 2, wrong("standard input can be named once"));
    ensure!(
        stdins == 0 || !io::stdin().is_terminal(),
        wrong("no input; name a file, or pipe one in")
    );
    check_destination(inputs, to.into())?;
    let mut found = inputs.iter().filter_map(|input| input.metadata().ok());
    let is_piped = found.any(|metadata| !metadata.is_file() && !metadata.is_dir());
    if is_piped {
        signals::outlive_first(&Default::default())?;
    }
    Ok(is_piped)
}

/// A clock that counts from the earliest start of the recordings in these files, in whatever order
/// they come.
pub fn common_clock(inputs: &[Input]) -> Result<CommonClock> {
    let mut clock = CommonClock::default();
    let files = inputs.iter().map(Input::expand).collect::<Result<Vec<_>>>()?.concat();
    for file in files.iter().filter(|it| files.len() > 1 && it.is_regular_file()) {
        let mut reader = Reader::open(std::slice::from_ref(file), Projection::columns([STARTED]))?;
        while let Some(batch) = reader.next_batch()? {
            clock.observe(&batch);
            if batch.num_rows() > 0 {
                break;
            }
        }
    }
    Ok(clock)
}

/// The rows that a stage reads.
pub struct Rows {
    reader: Reader,
    /// Only the stage at the head of a pipeline shows progress, since all share one terminal.
    progress: Progress,
}

impl Rows {
    /// Waits until the inputs have given their columns. `is_piped` is from [`check_inputs`].
    pub fn open(inputs: &[Input], wanted: Projection, is_piped: bool) -> Result<Self> {
        let progress = Progress::new("rows read", !is_piped);
        Ok(Self { reader: Reader::open(inputs, wanted)?, progress })
    }

    pub fn columns(&self) -> &[String] {
        self.reader.column_names()
    }

    /// For stages that weigh by period, which is the count in a table that lacks it.
    pub fn check_weights(&self) -> Result<()> {
        let has = |name| self.columns().iter().any(|column| column == name);
        ensure!(
            has(PERIOD) || !has(DELTA),
            "a diff has two sides, and no one weight; draw it as text or with `prender --to svg`"
        );
        if let Some((input, column)) = self.reader.unnamed_weights() {
            bail!(
                "{input} has neither `count` nor `period`, so its rows would all weigh the same; if \
                 `{column}` is their weight, give it as whole numbers in `period`, or else add `count`"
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
        Ok(match self.reader.truncated_inputs() {
            [] => Outcome::Complete,
            cut => Outcome::Partial(cut.to_vec()),
        })
    }
}
