//! Chooses how much of the stack `--call-graph auto` copies.
//!
//! A counter's size is fixed when it is opened, and children inherit it. So an event is opened in
//! a few variants, and the one that the recent stacks need is enabled.

mod choice;
mod fit;
mod shared;

pub(crate) use self::fit::fit_copies;
pub(crate) use self::shared::CopySize;
