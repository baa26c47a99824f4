//! `pstat`: writes the counts of each run or interval.

use anyhow::Result;
use perfpipe_formats::Input;
use perfpipe_sample::{CommandStdio, Config, Counting, Repetition};
use perfpipe_table::Projection;

use super::sample::{failure, files_of};
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Count {
    pub config: Config,
    pub repetition: Repetition,
}

impl Stage for Count {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::all()
    }

    fn other_files(&self) -> Vec<Input> {
        files_of(&self.config)
    }

    fn must_finish(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        true
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        let (Self { mut config, repetition }, context) = (*self, &input.context);
        if output.destination.spares_stdout() {
            config.stdio = CommandStdio::Inherit;
        }
        let mut status = None;
        output.table()?.fill(|output| {
            let counting = Counting::new(&config)?;
            context.set_metadata(&counting.metadata());
            status = counting.run(repetition, &context.stop, |batch| output.write(batch))?;
            Ok(Outcome::Complete)
        })?;
        Ok(status.map_or(Outcome::Complete, failure))
    }
}
