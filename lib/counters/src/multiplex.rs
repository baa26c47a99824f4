//! Reports events that were multiplexed, because there were more than the hardware has counters.

use std::collections::BTreeMap;

/// For each event, the nanoseconds that it counted and those that it should have.
///
/// The kernel's own `time_enabled` cannot serve as the second: a task's counter on one CPU is
/// enabled, yet not running, whenever the task is on another. A software counter beside it runs
/// exactly when it could have.
#[derive(Default)]
pub struct MultiplexRatios(BTreeMap<String, (u64, u64)>);

/// Counters are started one by one, so their times differ by a little.
const SLACK: u64 = 1_000_000;

fn is_short(&(counted, possible): &(u64, u64)) -> bool {
    possible - counted > SLACK + possible / 100
}

impl MultiplexRatios {
    pub fn add(&mut self, event: String, counted: u64, possible: u64) {
        let times = self.0.entry(event).or_default();
        *times = (times.0 + counted.min(possible), times.1 + possible);
    }

    /// The nanoseconds for which the event had no counter. They are given once.
    pub fn take_missed(&mut self, event: &str) -> u64 {
        self.0.remove(event).filter(is_short).map_or(0, |(counted, possible)| possible - counted)
    }

    pub fn warning(&self) -> Option<String> {
        let share = |(event, (counted, possible)): (_, &(u64, u64))| {
            format!("{event} {:.0}%", (*counted as f64 * 100.0 / *possible as f64).floor())
        };
        let shares: Vec<String> = self.0.iter().filter(|it| is_short(it.1)).map(share).collect();
        (!shares.is_empty()).then(|| {
            format!(
                "events were multiplexed, and their periods cover only this much of the time: {}; \
                 `unsampled` estimates the rest, or sample fewer hardware events at once",
                shares.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_summed_over_cpus_and_full_ones_are_not_reported() {
        const MS: u64 = 1_000_000;
        let mut ratios = MultiplexRatios::default();
        ratios.add("cycles".into(), 300 * MS - 50_000, 300 * MS);
        ratios.add("cycles".into(), 0, 0);
        assert_eq!(ratios.warning(), None);
        ratios.add("branches".into(), 100 * MS, 300 * MS);
        ratios.add("branches".into(), 100 * MS, 100 * MS);
        ratios.add("ref-cycles".into(), 0, 400 * MS);
        assert!(ratios.warning().unwrap().contains(": branches 50%, ref-cycles 0%;"));
    }
}
