//! Counts lost samples once, though both the rings and the counters report them.

use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Losses {
    /// What the rings have reported in records.
    reported: u64,
    /// For each event, the final counts of its counters, which include what was reported.
    counted: BTreeMap<usize, u64>,
    /// Whether a ring has overflowed since this was last cleared.
    pub has_overflowed: bool,
    /// The sum of the column `lost`.
    pub total: u64,
}

impl Losses {
    /// Takes a ring's record of a loss.
    pub fn add_reported(&mut self, count: u64) {
        self.has_overflowed = true;
        self.reported = self.reported.saturating_add(count);
    }

    /// Takes a counter's final count of its losses.
    pub fn add_counted(&mut self, event: usize, count: u64) {
        let total = self.counted.entry(event).or_default();
        *total = total.saturating_add(count);
    }

    /// Whether the counters know of no more losses than the rings have reported.
    pub fn are_all_reported(&self) -> bool {
        self.counted.values().fold(0, |sum: u64, it| sum.saturating_add(*it)) <= self.reported
    }

    /// Each event with the losses that no record reported. A ring only reports a loss when it has
    /// room again, and does not say which event's it was.
    pub fn take_unreported(&mut self) -> Vec<(usize, u64)> {
        let unreported = |(event, count): (usize, u64)| {
            let reported = count.min(self.reported);
            self.reported -= reported;
            (count > reported).then_some((event, count - reported))
        };
        std::mem::take(&mut self.counted).into_iter().filter_map(unreported).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reported_losses_are_not_counted_again() {
        let mut losses = Losses::default();
        losses.add_reported(7);
        losses.add_counted(1, 4);
        losses.add_counted(0, 3);
        assert!(losses.are_all_reported());
        losses.add_counted(1, 5);
        assert!(!losses.are_all_reported());
        assert_eq!(losses.take_unreported(), [(1, 5)]);
    }
}
