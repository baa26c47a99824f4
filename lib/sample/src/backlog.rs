//! The bound on what may wait for a slow reader.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The most that may wait, as records and as batches together.
pub(crate) const QUEUE_BYTES: usize = 256 << 20;

/// The bytes that are on their way from the rings to the output.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<AtomicUsize>);

/// Bytes that count towards the backlog until this is dropped.
pub(crate) struct Reservation(Backlog, usize);

impl Backlog {
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Reservation(self.clone(), bytes)
    }

    pub fn is_half_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= QUEUE_BYTES / 2
    }

    pub fn is_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= QUEUE_BYTES
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
