//! The error for an event that cannot be had here.

/// An event that is well written, but that this machine or this user cannot have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);
