//! Counters on whole CPUs, which take over from those of the target's threads when these miss too
//! much. A CPU's counter runs on from one thread to the next, and through a setuid program.
//!
//! They are not the default, since they interrupt every other process too, and need a privilege.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use perfpipe_counters::Group;

/// Whether a counter on each CPU can stand in for the group's.
pub(crate) fn has_cpu_fallback(group: &Group) -> bool {
    matches!(&group.members[..], [event] if (event.code.is_clock() || event.code.is_cycles())
        && !event.modifiers.read
        && !event.terms.no_inherit)
}

#[derive(Clone)]
pub(crate) struct CpuFallback {
    /// Their indices among the events.
    pub events: Range<usize>,
    /// The target's processes at the start.
    pub targets: Vec<i32>,
    /// Whether every event has them.
    pub covers_all: bool,
    is_wanted: Arc<AtomicBool>,
    is_running: Arc<AtomicBool>,
}

impl CpuFallback {
    pub fn new(events: Range<usize>, targets: Vec<i32>, covers_all: bool) -> Self {
        Self { events, targets, covers_all, is_wanted: Arc::default(), is_running: Arc::default() }
    }

    pub fn request(&self, reason: &str) {
        if !self.is_wanted.swap(true, Ordering::Relaxed) {
            log::warn!(
                "{reason}, so whole CPUs are sampled from here on, for the target's samples alone"
            );
        }
    }

    pub fn is_due(&self) -> bool {
        self.is_wanted.load(Ordering::Relaxed) && !self.is_running()
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Acquire)
    }

    pub fn set_running(&self) {
        self.is_running.store(true, Ordering::Release);
    }
}
