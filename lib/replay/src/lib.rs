//! Turns perf records into rows. Live rings and `perf.data` files share this one path: a [`Replay`]
//! applies records in time order, keeps the maps of every process, unwinds stacks and builds
//! batches. [`Import`] drives one from a file.

mod columns;
mod frames;
mod import;
mod options;
mod plan;
mod processes;
mod replay;
mod samples;
mod sweep;
mod waits;

pub use columns::optional::OptionalColumns;
pub use import::{Import, Imported, optional_columns};
pub use options::{Clock, Found, Host, Options, Totals, WaitMode};
pub use plan::{Use, uses};
pub use replay::Replay;
