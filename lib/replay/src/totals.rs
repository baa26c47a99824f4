//! What a source learns from the replay.

/// Counts of what has been applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub throttled: u64,
    /// Records that were too short for their fields, or named no known event.
    pub unreadable: u64,
    /// Rows that stand for a wait, and those of them that no sample gave a stack.
    pub waits: u64,
    pub waits_without_stack: u64,
    /// Waits whose end was not recorded, which count as lost.
    pub unfinished_waits: u64,
    /// The most bytes that were allocated at once, and the `time` of that.
    pub heap_peak: (u64, i64),
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            samples: sum.samples + it.samples,
            lost: sum.lost.saturating_add(it.lost),
            throttled: sum.throttled + it.throttled,
            unreadable: sum.unreadable + it.unreadable,
            waits: sum.waits + it.waits,
            waits_without_stack: sum.waits_without_stack + it.waits_without_stack,
            unfinished_waits: sum.unfinished_waits + it.unfinished_waits,
            heap_peak: sum.heap_peak.max(it.heap_peak),
        })
    }
}
