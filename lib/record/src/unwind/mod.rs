//! Steps from a frame to its caller through a copy of the stack.
//!
//! The unwind tables are consulted once for each distinct frame, and the answer is kept beside
//! the frame as a [`rule::Rule`]. A step then costs a few loads, however large the program is. All
//! registers are followed, because signal frames, lazy binding and realigned stacks need them.

mod arch;
mod expression;
mod rule;
mod tables;
mod walk;

pub use arch::Arch;
pub(crate) use rule::{Linkage, Rules};
pub(crate) use tables::Tables;
pub(crate) use walk::{Step, Walk};
