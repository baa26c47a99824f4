//! Each command's work is a [`Stage`], which is written once. A [`Pipeline`] runs one stage between
//! files and pipes, or several in one process with a bounded queue between each two.

mod context;
mod error;
mod input;
mod outcome;
mod output;
mod overwrite;
mod pipeline;
mod probe;
mod queue;
mod stage;
pub mod stages;
mod stdout;

pub use context::{Context, Progress};
pub use error::{Error, Usage};
pub use outcome::Outcome;
pub use output::Destination;
pub use pipeline::Pipeline;
pub use probe::{Contents, Probe};
pub use stage::Stage;
