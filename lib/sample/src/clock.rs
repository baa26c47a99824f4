//! The clock that records are timed by.

use rustix::time::{ClockId, clock_gettime};

/// In nanoseconds.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
