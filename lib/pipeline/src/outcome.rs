//! How a stage's work went, if it gave a result.

use perfpipe_formats::Input;

#[derive(Debug)]
pub enum Outcome {
    Complete,
    /// The result is only that of what arrived. These inputs were truncated; if there are none, an
    /// earlier stage of this process failed.
    Partial(Vec<Input>),
    /// The result is complete, and the program should end with this status, such as that of the
    /// command that it ran.
    Status(u8),
    /// A signal ended the stage, and the program should die of it.
    Signal(i32),
}

impl Outcome {
    pub(crate) fn of_truncated(inputs: Vec<Input>) -> Self {
        if inputs.is_empty() { Outcome::Complete } else { Outcome::Partial(inputs) }
    }

    pub(crate) fn is_partial(&self) -> bool {
        matches!(self, Outcome::Partial(_))
    }

    /// That of reading two inputs.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Outcome::Partial(first), Outcome::Partial(second)) => {
                Outcome::Partial([first, second].concat())
            }
            (first, Outcome::Complete) => first,
            (_, second) => second,
        }
    }
}
