//! Tells of events that had to take turns at the hardware's counters.

use std::collections::BTreeMap;

/// For each event, the nanoseconds that it counted and those that it should have.
///
/// The kernel's own `time_enabled` will not do for the second: a task's counter on one CPU is
/// enabled, yet not running, whenever the task is on another. A software counter beside it runs
/// exactly when it could have.
#[derive(Default)]
pub(crate) struct Turns(BTreeMap<String, (u64, u64)>);

/// Counters are started one by one, so their times differ by a little.
const SLACK: u64 = 1_000_000;

impl Turns {
    pub fn add(&mut self, event: String, counted: u64, possible: u64) {
        let times = self.0.entry(event).or_default();
        *times = (times.0 + counted.min(possible), times.1 + possible);
    }

    pub fn warning(&self) -> Option<String> {
        let is_short =
            |&(counted, possible): &(u64, u64)| possible - counted > SLACK + possible / 100;
        let share = |(event, (counted, possible)): (_, &(u64, u64))| {
            format!("{event} {:.0}%", (*counted as f64 * 100.0 / *possible as f64).floor())
        };
        let shares: Vec<String> = self.0.iter().filter(|it| is_short(it.1)).map(share).collect();
        (!shares.is_empty()).then(|| {
            format!(
                "events were multiplexed, and their periods cover only this much of the time: {}; \
                 sample fewer hardware events at once",
                shares.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_summed_over_cpus_and_whole_ones_are_not_told() {
        const MS: u64 = 1_000_000;
        let mut turns = Turns::default();
        turns.add("cycles".into(), 300 * MS - 50_000, 300 * MS);
        turns.add("cycles".into(), 0, 0);
        assert_eq!(turns.warning(), None);
        turns.add("branches".into(), 100 * MS, 300 * MS);
        turns.add("branches".into(), 100 * MS, 100 * MS);
        turns.add("ref-cycles".into(), 0, 400 * MS);
        assert!(turns.warning().unwrap().contains(": branches 50%, ref-cycles 0%;"));
    }
}
