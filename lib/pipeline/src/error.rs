//! The ways in which a pipeline fails.

use perfpipe_analysis::ExpressionError;
use perfpipe_analysis::keys::KeyError;
use perfpipe_render::FieldError;

/// A command line that cannot be right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Why there is no result.
#[derive(Debug)]
pub enum Error {
    /// The flags are wrong, whatever the input holds.
    Usage(anyhow::Error),
    Failure(anyhow::Error),
    /// The reader of the output has left, as `head` does, so nobody wants the result.
    ReaderLeft,
}

impl Error {
    pub fn exit_status(&self) -> u8 {
        match self {
            Error::ReaderLeft => 0,
            Error::Failure(_) => 1,
            Error::Usage(_) => 2,
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let is_key = error.downcast_ref().is_some_and(|it| !matches!(it, KeyError::Missing { .. }));
        let is_usage = is_key
            || error.is::<Usage>()
            || error.is::<FieldError>()
            || error.is::<ExpressionError>();
        if is_usage { Error::Usage(error) } else { Error::Failure(error) }
    }
}
