//! The command that a session launches, and the processes that it starts.

pub(crate) mod launch;
pub(crate) mod signals;
pub(crate) mod survivors;
pub(crate) mod tree;
