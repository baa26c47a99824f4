//! What a stage is.

use anyhow::Result;
use perfpipe_formats::Input;
use perfpipe_table::Projection;

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::Output;

/// One step from a table to a table or a drawing. It does not know whether its neighbours are in
/// this process.
pub trait Stage: Send {
    /// The columns and the fields of frames that it reads, if the next stage reads `next`.
    fn needs(&self, next: &Projection) -> Projection;

    /// Takes the batches of `input`, and finishes `output`.
    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome>;

    /// Whether its output has all that its input did, and so may replace that.
    fn keeps_everything(&self) -> bool {
        false
    }

    /// The files that it reads besides its input, which no output may replace.
    fn other_files(&self) -> Vec<Input> {
        Vec::new()
    }

    /// Whether it must run to its end even if nobody wants its output: to end a command that it
    /// started, or to give a verdict.
    fn must_finish(&self) -> bool {
        false
    }

    /// Whether it samples until it is told to stop.
    fn is_live(&self) -> bool {
        false
    }
}
