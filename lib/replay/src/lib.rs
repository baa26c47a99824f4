//! Turns perf records into rows. Live rings and `perf.data` files share this one path: a [`Replay`]
//! applies records in time order, keeps the maps of every process, unwinds stacks and builds
//! batches. [`Import`] drives one from a file.
//!
//! | Part | Owns |
//! |---|---|
//! | `processes` | Threads, their names and cgroups, and each process's mappings |
//! | `frames` | Objects, frames and unwind rules; it turns addresses into frame ids |
//! | `columns` | The batch that is being built |
//! | `samples` | What each event's samples are for, and the sample at hand |
//! | `stacks` | What each thread's earlier stacks tell; `samples` has it build the next one |
//! | `waits` | What context switches have shown so far |
//! | `parallelism` | Which threads are on a CPU |
//! | `losses` | The counts of lost samples |
//!
//! The others change the first three, which they are lent as a `Context`.

mod clock;
mod columns;
mod context;
mod frames;
mod heap;
mod host;
mod id_ref;
mod import;
mod losses;
mod options;
mod parallelism;
mod plan;
mod processes;
mod replay;
mod samples;
mod stacks;
mod sweep;
mod totals;
mod waits;

pub use clock::Clock;
pub use columns::optional::OptionalColumns;
pub use host::{HUGE_PAGE, Host};
pub use import::{Import, Imported, optional_columns};
pub use options::{Options, StackMethod};
pub use plan::{SampleUse, WaitMode, sample_uses};
pub use replay::Replay;
pub use totals::Totals;
pub use waits::{BlockedStack, InitialState};
