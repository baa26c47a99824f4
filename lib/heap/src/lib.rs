//! Samples a program's allocations: the library that is preloaded into it, and the memory through
//! which that reports.
//!
//! The library, in `preload/`, copies its own registers and stack. So it needs no privilege and no
//! debug register, and it can wait for room where a perf ring would drop the record.

mod allocators;
mod install;
mod protocol;
mod reader;

pub use allocators::own_allocator;
pub use protocol::REGISTER_MASK;
pub use reader::{Event, EventKind, Reader, Waiter};

/// The mean bytes between samples, unless told.
pub const DEFAULT_INTERVAL: u64 = 256 << 10;
