//! `psym`: gives frames their names.

use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Result;
use perfpipe_analysis::keys::require;
use perfpipe_binary::{Detail, Finder};
use perfpipe_formats::Input;
use perfpipe_symbolize::Symbolizer;
use perfpipe_table::Projection;
use perfpipe_table::columns::{DSO_OFFSET, DSO_PATH, FUNC, STACK, SYM};

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

/// Objects with a smaller percentage of the samples may lack names without a word.
pub(crate) const NOTABLE: f64 = 1.0;

pub struct Symbolize {
    finder: Finder,
    detail: Detail,
    /// The files that the finder was told to read.
    files: Vec<Input>,
    late_names: Option<Sender<Symbolizer>>,
}

/// Tells, once a recorded program has gone, whether it left names that came too late for `psym`.
pub struct LateNames(Receiver<Symbolizer>);

fn warn_of_missing_names(symbolizer: &Symbolizer) {
    // A hint can take a search of the package database.
    if !log::log_enabled!(log::Level::Warn) {
        return;
    }
    symbolizer.unnamed(NOTABLE).iter().for_each(|object| log::warn!("{object}"));
}

impl LateNames {
    /// Whether a second run of `psym` would name more frames. If not, this gives the warnings that
    /// the stage has held back.
    pub fn exist(self) -> bool {
        let Ok(symbolizer) = self.0.try_recv() else { return false };
        let exist = symbolizer.has_late_jit_names();
        if !exist {
            warn_of_missing_names(&symbolizer);
        }
        exist
    }
}

impl Symbolize {
    pub fn new(finder: Finder, detail: Detail, files: Vec<Input>) -> Self {
        Self { finder, detail, files, late_names: None }
    }

    /// A JVM writes its JIT map as it exits, when its samples have passed the stage.
    pub fn late_names(&mut self) -> LateNames {
        let (sender, receiver) = channel();
        self.late_names = Some(sender);
        LateNames(receiver)
    }
}

impl Stage for Symbolize {
    fn needs(&self, next: &Projection) -> Projection {
        Symbolizer::needs(next)
    }

    fn keeps_everything(&self) -> bool {
        true
    }

    fn other_files(&self) -> Vec<Input> {
        self.files.clone()
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        let Self { finder, detail, late_names, .. } = *self;
        let wanted = output.projection.clone();
        output.table()?.fill(|output| {
            let rows = input.open()?.keeping_lists();
            if ![SYM, FUNC, STACK].iter().any(|name| rows.has(name)) {
                [DSO_PATH, DSO_OFFSET]
                    .iter()
                    .try_for_each(|it| require(rows.columns(), it, "psym"))?;
            }
            let mut symbolizer = Symbolizer::new(finder, detail, &wanted.for_table(rows.columns()));
            output.announce(rows.header())?;
            let outcome = output
                .write_ahead(|write| rows.read(false, |it| write(symbolizer.symbolize(it)?)))?;
            match late_names {
                Some(late_names) => drop(late_names.send(symbolizer)),
                None => warn_of_missing_names(&symbolizer),
            }
            Ok(outcome)
        })
    }
}
