//! How much was allocated at each moment.

/// What each allocation adds at its time, and takes away at the end of its lifetime.
#[derive(Default)]
pub struct LiveAmounts(Vec<(i64, i64)>);

impl LiveAmounts {
    pub(super) fn add(&mut self, time: i64, lifetime: Option<i64>, period: i64) {
        self.0.push((time, period));
        self.0.extend(lifetime.map(|it| (time.saturating_add(it.max(1)), -period)));
    }

    /// The most in each of `count` equal parts of the time from `start` to `end`. Empty without lifetimes.
    pub fn peaks(&self, start: i64, end: i64, count: usize) -> Vec<i64> {
        let mut changes = self.0.clone();
        changes.sort_unstable();
        let (mut changes, mut live) = (changes.into_iter().peekable(), 0i64);
        let peak = |part: usize| {
            let (until, mut peak) =
                (start as f64 + (end as f64 - start as f64) * part as f64 / count as f64, live);
            while let Some((_, change)) = changes.next_if(|it| it.0 as f64 <= until) {
                live = live.saturating_add(change);
                peak = peak.max(live);
            }
            peak
        };
        (1..=count).filter(|_| !self.0.is_empty()).map(peak).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_peak_shows_and_a_leak_stays() {
        let mut live = LiveAmounts::default();
        live.add(5, None, 10);
        live.add(22, Some(3), 100);
        assert_eq!(live.peaks(0, 40, 4), [10, 10, 110, 10]);
    }
}
