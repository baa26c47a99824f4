//! perf's record format, as `linux/perf_event.h` defines it, and the `perf.data` file.
//!
//! [`Events`] says how a recording's records are laid out. A record is parsed in place, as a
//! [`Sample`] or a [`SideBand`]. A [`Sorter`] puts the records of several rings in time order, and
//! [`PerfData`] gives those of a file in that order.

mod attr;
mod core_type;
mod cursor;
mod data_source;
mod events;
mod file;
pub mod generic;
#[cfg(test)]
mod literal;
mod prefetch;
mod record;
mod sample;
mod sorter;
mod thread_record;
pub mod tracepoint;
mod trim;

pub use attr::{Attr, sample_type};
pub use core_type::split_core_type;
pub use cursor::{Cursor, Endian, Words};
pub use data_source::DataSource;
pub use events::{Event, Events, OFF_CPU_TOTALS_TIME};
pub use file::metadata::Metadata;
pub use file::simpleperf::{EmbeddedFile, EmbeddedFiles, EmbeddedSymbol};
pub use file::{PerfData, Round};
pub use prefetch::prefetch;
pub use record::{Backing, Header, Mmap, Mode, SampleId, SideBand, kind};
pub use sample::{BranchEntry, CounterValues, Sample, SampleTail, UserState, capture_of};
pub use sorter::Sorter;
pub use thread_record::{ThreadChange, ThreadRecord};
pub use trim::append_trimmed;
