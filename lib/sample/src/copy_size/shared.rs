//! The choice of a size, between the threads that make it and the one that applies it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rustix::event::{EventfdFlags, eventfd};

use super::choice::SizeChoice;
use crate::clock::now;

/// Shared by the threads that replay, which see what stacks need, and the one that has the counters.
#[derive(Clone)]
pub(crate) struct CopySize(Arc<Shared>);

struct Shared {
    choice: Mutex<SizeChoice>,
    /// Readable once the size has changed, since every sample until the switch may be truncated.
    changed: OwnedFd,
}

impl CopySize {
    pub(super) fn new(choice: SizeChoice) -> Result<Self> {
        let changed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(Shared { choice: Mutex::new(choice), changed })))
    }

    fn lock(&self) -> MutexGuard<'_, SizeChoice> {
        self.0.choice.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the smallest copy that each of some samples would have needed.
    pub fn report(&self, needs: &[u32]) {
        let mut choice = self.lock();
        let before = choice.size();
        choice.add(needs, now()).inspect(|warning| log::warn!("{warning}"));
        if choice.size() != before {
            let _ = rustix::io::write(&self.0.changed, &1u64.to_ne_bytes());
        }
    }

    pub fn changed(&self) -> BorrowedFd<'_> {
        self.0.changed.as_fd()
    }

    /// The size to record with now. `is_crowded` says that samples are about to be lost.
    pub fn wanted(&self, has_changed: bool, is_crowded: bool) -> u32 {
        if has_changed {
            let _ = rustix::io::read(&self.0.changed, &mut [0; 8]);
        }
        let mut choice = self.lock();
        if is_crowded {
            choice.relieve(now());
        }
        choice.size()
    }
}
