//! Steps from a frame to its caller through a copy of the stack. It reads no file and no process:
//! the caller supplies the registers, the stack's bytes and each object's tables.
//!
//! [`CfiTables`] are consulted once for each distinct frame, and [`FrameRules`] keeps the answer
//! under the frame's id. A step of the [`Unwinder`] then costs a few loads, however large the
//! program is. All registers are followed, because signal frames, lazy binding and realigned stacks
//! need them. Code that no table covers is read up to its return, which tells the same.

mod arch;
mod calls;
mod epilogue;
mod expression;
mod frame_rules;
mod go;
mod prologue;
mod rule;
mod sections;
mod state;
mod tables;
mod unwinder;

pub use arch::Arch;
pub use calls::Site;
pub use frame_rules::FrameRules;
pub use rule::{AddressKind, FramePointerUse};
pub use state::{StackCopy, StepError};
pub use tables::CfiTables;
pub use unwinder::{Step, Unwinder};
