//! The kernel's record format, as `linux/perf_event.h` defines it.

mod attr;
mod cursor;
mod events;
pub mod generic;
mod glance;
mod memory;
mod record;
mod sample;
pub(crate) mod tracepoint;
mod trim;

pub use attr::{Attr, sample_type};
pub(crate) use cursor::Cursor;
pub use cursor::{Endian, Words};
pub use events::{Event, Events};
pub use glance::{Change, Glance};
pub(crate) use memory::DataSource;
pub use record::{Backing, Header, Mmap, Mode, kind};
pub(crate) use record::{SideBand, Trailer};
pub(crate) use sample::{Sample, UserState};
