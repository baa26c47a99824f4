//! Turns perf records into rows. Live rings and `perf.data` files share this one path:
//! a [`Sorter`] puts records in time order, and a [`Replay`] applies them, keeping the maps of
//! every process, unwinding stacks, and collecting batches.

mod file;
pub mod format;
mod order;
mod prefetch;
mod replay;
mod unwind;

pub use file::{Import, Imported, PerfData};
pub use order::{Sorter, SorterOf};
pub use replay::{Clock, Columns, Found, Host, Options, Replay, Totals, Use, WaitMode, uses};
pub use unwind::Arch;
