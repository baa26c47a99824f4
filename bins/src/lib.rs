//! The harness that every stage shares: flags, input, output, messages, signals and the exit.
//!
//! It is public only so that the binaries of this package can use it.
#![doc(hidden)]

pub mod annotation;
pub mod defaults;
pub mod flags;
mod input;
mod manual;
mod memory;
mod messages;
mod output;
mod overwrite;
pub mod signals;
mod stacks;
mod stage;

pub use input::{Rows, check_inputs, common_clock};
pub use memory::before_dying;
pub use messages::{Progress, divert_warnings};
pub use output::{Sink, TableOutput, TextOutput, close_stdout, reader_has_gone, spares_stdout};
pub use overwrite::{Destination, check_destination};
pub use stacks::{fold, read_stacks, warn_of_losses};
pub use stage::{Outcome, Usage, parse, run};
