//! Compares the samples with what the kernel counted. The difference is the weight `unsampled`.
//!
//! A thread's counter starts with a full period and ends with a part of one, which is all of a
//! short thread's life. And the kernel takes the counters off a process that runs a setuid program,
//! whose time then shows only in its CPU clock. A multiplexed event is taken to have gone on at the
//! same rate while it waited for a counter.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfpipe_counters::EventSpec;
use perfpipe_replay::SampleUse;

/// While sampling goes on, a difference gets a row once it is over 1/50 of what was counted since
/// the last such row. A smaller one may only be the periods that are under way.
const SIGNIFICANT: u64 = 50;
/// Every recording misses the periods that were under way at its end, and the time that a process
/// takes to start. So a difference of up to 1/100, or up to 3 ms, gets no row.
const NEGLIGIBLE: u64 = 100;
const NEGLIGIBLE_TIME: u64 = 3_000_000;

/// What the counters of one event have read, summed over threads and CPUs.
#[derive(Clone, Copy, Default)]
pub(crate) struct CounterValue {
    pub value: u64,
    /// In nanoseconds.
    pub running: u64,
    /// For how much longer it would have run, had it not been multiplexed.
    pub waiting: u64,
}

pub(crate) struct CounterReading {
    pub time: u64,
    /// For each event.
    pub counts: Vec<CounterValue>,
    /// That of the target since sampling began, in nanoseconds. It is 0 if that is not known.
    pub cpu_time: u64,
    /// Whether the counters still cover the target, as they do until CPUs are sampled instead.
    pub is_complete: bool,
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EventKind {
    Clock,
    Cycles,
    /// Context switches give the rows, for all the time that the counters see.
    Wall,
    Other,
}

/// What has been counted and written for the events of one name.
struct EventBalance {
    events: Vec<usize>,
    kind: EventKind,
    /// What rows have been given for, and what had been counted then.
    written: u64,
    counted: u64,
}

impl EventBalance {
    /// The largest difference that gets no row.
    fn tolerance(&self, counted: u64, is_last: bool) -> u64 {
        let is_time = matches!(self.kind, EventKind::Clock | EventKind::Wall);
        let floor = if is_time { NEGLIGIBLE_TIME } else { 0 };
        match (is_last, self.written) {
            (true, 0) => floor.max(counted / NEGLIGIBLE),
            (true, _) => 0,
            (false, _) => floor.max(counted.saturating_sub(self.counted) / SIGNIFICANT),
        }
    }

    /// What the samples should add up to, and what they do.
    fn totals(&self, reading: &CounterReading, sampled: impl Fn(usize) -> u64) -> (u64, u64) {
        let counts = || self.events.iter().filter_map(|&event| reading.counts.get(event));
        let (value, running) =
            counts().fold((0, 0), |sum, it| (sum.0 + it.value, sum.1 + it.running));
        let sampled = self.events.iter().map(|&event| sampled(event)).sum();
        let possible = running + counts().map(|it| it.waiting).sum::<u64>();
        let scaled = |time: u64| (value as f64 * time as f64 / running.max(1) as f64) as u64;
        // A process takes a little time to start and to end, which no counter sees.
        let is_partial = reading.cpu_time > running + running / SIGNIFICANT;
        match self.kind {
            EventKind::Clock => (value.max(reading.cpu_time), sampled),
            EventKind::Cycles if is_partial && reading.is_complete && running > 0 => {
                (scaled(reading.cpu_time), sampled)
            }
            EventKind::Wall if is_partial => (reading.cpu_time, running),
            EventKind::Wall => (0, 0),
            EventKind::Cycles | EventKind::Other if possible > running => {
                (scaled(possible), sampled)
            }
            EventKind::Cycles | EventKind::Other => (value, sampled),
        }
    }
}

struct TrackerState {
    balances: Vec<EventBalance>,
    readings: VecDeque<CounterReading>,
    /// For each shard, the time up to which it has replayed, and each event's periods until then.
    shards: Vec<(u64, Vec<u64>)>,
}

/// Shared by the thread that reads the counters and those that replay.
#[derive(Clone)]
pub(crate) struct UnsampledTracker(Arc<Mutex<TrackerState>>);

impl UnsampledTracker {
    /// With `counts_idle`, clocks run on idle CPUs too, so their counts are nobody's time.
    pub fn new(
        events: &[&EventSpec],
        uses: &[SampleUse],
        shards: usize,
        counts_idle: bool,
    ) -> Self {
        let (mut balances, mut names) =
            (Vec::<EventBalance>::new(), std::collections::HashMap::new());
        for (index, (event, purpose)) in events.iter().zip(uses).enumerate() {
            let kind = match purpose {
                _ if event.entry_of.is_some() || counts_idle && event.code.is_clock() => continue,
                SampleUse::SwitchOut | SampleUse::SwitchState | SampleUse::Waking => continue,
                SampleUse::RunningTime if event.code.is_clock() => EventKind::Wall,
                SampleUse::RunningTime => continue,
                SampleUse::Rows if event.terms.no_inherit => EventKind::Other,
                SampleUse::Rows if event.code.is_clock() => EventKind::Clock,
                SampleUse::Rows if event.code.is_cycles() => EventKind::Cycles,
                SampleUse::Rows => EventKind::Other,
            };
            let slot = *names.entry(event.name()).or_insert(balances.len());
            let new = EventBalance { events: Vec::new(), kind, written: 0, counted: 0 };
            balances.extend((slot == balances.len()).then_some(new));
            balances[slot].events.push(index);
        }
        let shards = vec![(0, Vec::new()); shards];
        Self(Arc::new(Mutex::new(TrackerState { balances, readings: VecDeque::new(), shards })))
    }

    fn lock(&self) -> MutexGuard<'_, TrackerState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, reading: CounterReading) {
        self.lock().readings.push_back(reading);
    }

    /// Takes how far a shard has got. Gives the event, period and time of each row that is due.
    pub fn report(&self, shard: usize, complete: u64, periods: &[u64]) -> Vec<(usize, u64, u64)> {
        let TrackerState { balances, readings, shards } = &mut *self.lock();
        shards[shard].0 = complete;
        periods.clone_into(&mut shards[shard].1);
        let complete = shards.iter().map(|shard| shard.0).min().unwrap_or(0);
        let sampled = |event: usize| shards.iter().filter_map(|shard| shard.1.get(event)).sum();
        let is_due =
            |it: &mut CounterReading| complete >= if it.is_last { u64::MAX } else { it.time };
        let mut rows = Vec::new();
        while let Some(reading) = readings.pop_front_if(is_due) {
            for balance in balances.iter_mut() {
                let (counted, sampled) = balance.totals(&reading, sampled);
                let missing = counted.saturating_sub(sampled).saturating_sub(balance.written);
                if missing > balance.tolerance(counted, reading.is_last) {
                    rows.push((balance.events[0], missing, reading.time));
                    (balance.written, balance.counted) = (balance.written + missing, counted);
                }
            }
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_counters::Catalog;

    use super::*;

    /// The unsampled period of one event whose samples add up to 400, in two shards. All figures
    /// are in millions.
    fn unsampled(event: &str, count: CounterValue, cpu_time: u64) -> u64 {
        const M: u64 = 1_000_000;
        let groups = Catalog::with_sysfs("/nowhere").parse(event).unwrap();
        let unsampled = UnsampledTracker::new(&[groups[0].leader()], &[SampleUse::Rows], 2, false);
        unsampled.add(CounterReading {
            time: 1,
            counts: vec![CounterValue {
                value: count.value * M,
                running: count.running * M,
                waiting: count.waiting * M,
            }],
            cpu_time: cpu_time * M,
            is_complete: true,
            is_last: true,
        });
        assert_eq!(unsampled.report(0, u64::MAX, &[100 * M]), []);
        unsampled.report(1, u64::MAX, &[300 * M]).iter().map(|row| row.1 / M).sum()
    }

    #[test]
    fn time_outside_the_counters_counts_for_the_events_that_follow_time() {
        let count = CounterValue { value: 500, running: 500, waiting: 0 };
        assert_eq!(unsampled("cpu-clock", count, 0), 100);
        assert_eq!(unsampled("cpu-clock", count, 2000), 1600);
        assert_eq!(
            unsampled("cycles", CounterValue { value: 500, running: 100, waiting: 0 }, 300),
            1100
        );
        assert_eq!(unsampled("page-faults", count, 2000), 100);
        assert_eq!(
            unsampled("page-faults", CounterValue { value: 390, running: 500, waiting: 0 }, 0),
            0
        );
    }

    #[test]
    fn what_a_multiplexed_event_missed_is_estimated() {
        assert_eq!(
            unsampled("instructions", CounterValue { value: 400, running: 100, waiting: 200 }, 0),
            800
        );
    }

    #[test]
    fn one_percent_is_negligible() {
        assert_eq!(unsampled("cpu-clock", CounterValue::default(), 404), 0);
        assert_eq!(unsampled("cpu-clock", CounterValue::default(), 405), 5);
    }
}
