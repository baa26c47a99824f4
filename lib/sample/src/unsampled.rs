//! Compares the samples with what the kernel counted. The difference is the weight `unsampled`.
//!
//! A thread's counter starts with a full period and ends with a part of one, which is all of a
//! short thread's life. And the kernel takes the counters off a process that runs a setuid program,
//! whose time then shows only in its CPU clock.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfpipe_replay::SampleUse;

use crate::event::EventSpec;
use crate::family::{SharedFamily, tree_time};
use crate::procfs;

/// While sampling goes on, a difference is written once it is one part in this many of what was
/// counted since the last. A smaller one may be the periods that are under way.
const NOTABLE: u64 = 50;
/// Every recording misses the periods that were under way at its end, and the time that a process
/// takes to start. It gets no row for at most one part in this many, or so many nanoseconds.
const NEGLIGIBLE: u64 = 100;
const NEGLIGIBLE_TIME: u64 = 3_000_000;

/// What the counters of one event have read, summed over threads and CPUs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub value: u64,
    /// In nanoseconds.
    pub running: u64,
}

pub(crate) struct Reading {
    pub time: u64,
    /// For each event.
    pub counts: Vec<Count>,
    /// That of the target since sampling began, in nanoseconds. It is 0 if that is not known.
    pub cpu_time: u64,
    /// Whether the counters still cover the target, as they do until CPUs are sampled instead.
    pub is_complete: bool,
    pub is_last: bool,
}

/// Whose CPU time the counters should come to.
pub(crate) enum Clock {
    None,
    Family(SharedFamily),
    /// Processes with all that they start.
    Attached {
        pids: Vec<i32>,
        /// The children that they had before, which are not sampled and so must not count. Each has
        /// the time last seen of it, which goes to its parent when it ends.
        earlier: Vec<(i32, u64)>,
    },
}

impl Clock {
    pub fn attached(mut pids: Vec<i32>) -> Self {
        let children: Vec<i32> = pids.iter().flat_map(|&pid| procfs::children(pid)).collect();
        let earlier = children.iter().filter(|it| !pids.contains(it)).map(|&it| (it, 0)).collect();
        // A target that is another's child is in that one's tree.
        pids.retain(|pid| !children.contains(pid));
        Self::Attached { pids, earlier }
    }

    pub fn read(&mut self) -> u64 {
        match self {
            Self::None => 0,
            Self::Family(family) => family.lock().cpu_time(),
            Self::Attached { pids, earlier } => {
                let all = tree_time(pids.clone());
                earlier.iter_mut().for_each(|(pid, time)| *time = tree_time(vec![*pid]).max(*time));
                all.saturating_sub(earlier.iter().map(|it| it.1).sum())
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Clock,
    Cycles,
    /// Context switches give the rows, for all the time that the counters see.
    Wall,
    Other,
}

/// The events of one name.
struct Account {
    events: Vec<usize>,
    kind: Kind,
    /// What rows have been given for, and what had been counted then.
    written: u64,
    counted: u64,
}

impl Account {
    /// The largest difference that gets no row.
    fn tolerance(&self, counted: u64, is_last: bool) -> u64 {
        let is_time = matches!(self.kind, Kind::Clock | Kind::Wall);
        let floor = if is_time { NEGLIGIBLE_TIME } else { 0 };
        match (is_last, self.written) {
            (true, 0) => floor.max(counted / NEGLIGIBLE),
            (true, _) => 0,
            (false, _) => floor.max(counted.saturating_sub(self.counted) / NOTABLE),
        }
    }

    /// What the samples should add up to, and what they do.
    fn balance(&self, reading: &Reading, sampled: impl Fn(usize) -> u64) -> (u64, u64) {
        let counts = || self.events.iter().filter_map(|&event| reading.counts.get(event));
        let (value, running) =
            counts().fold((0, 0), |sum, it| (sum.0 + it.value, sum.1 + it.running));
        let sampled = self.events.iter().map(|&event| sampled(event)).sum();
        // A process takes a little time to start and to end, which no counter sees.
        let is_partial = reading.cpu_time > running + running / NOTABLE;
        match self.kind {
            Kind::Clock => (value.max(reading.cpu_time), sampled),
            Kind::Cycles if is_partial && reading.is_complete && running > 0 => {
                ((value as f64 * reading.cpu_time as f64 / running as f64) as u64, sampled)
            }
            Kind::Wall if is_partial => (reading.cpu_time, running),
            Kind::Wall => (0, 0),
            Kind::Cycles | Kind::Other => (value, sampled),
        }
    }
}

struct State {
    accounts: Vec<Account>,
    readings: VecDeque<Reading>,
    /// For each lane, the time up to which it has replayed, and each event's periods until then.
    lanes: Vec<(u64, Vec<u64>)>,
}

/// Shared by the thread that reads the counters and those that replay.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<Mutex<State>>);

impl Ledger {
    /// With `counts_idle`, clocks run on idle CPUs too, so their counts are nobody's time.
    pub fn new(events: &[&EventSpec], uses: &[SampleUse], lanes: usize, counts_idle: bool) -> Self {
        let (mut accounts, mut names) = (Vec::<Account>::new(), std::collections::HashMap::new());
        for (index, (event, purpose)) in events.iter().zip(uses).enumerate() {
            let kind = match purpose {
                _ if event.entry_of.is_some() || counts_idle && event.code.is_clock() => continue,
                SampleUse::SwitchOut => continue,
                SampleUse::RunningTime if event.code.is_clock() => Kind::Wall,
                SampleUse::RunningTime => continue,
                SampleUse::Rows if event.terms.no_inherit => Kind::Other,
                SampleUse::Rows if event.code.is_clock() => Kind::Clock,
                SampleUse::Rows if event.code.is_cycles() => Kind::Cycles,
                SampleUse::Rows => Kind::Other,
            };
            let place = *names.entry(event.name()).or_insert(accounts.len());
            let new = Account { events: Vec::new(), kind, written: 0, counted: 0 };
            accounts.extend((place == accounts.len()).then_some(new));
            accounts[place].events.push(index);
        }
        let lanes = vec![(0, Vec::new()); lanes];
        Self(Arc::new(Mutex::new(State { accounts, readings: VecDeque::new(), lanes })))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, reading: Reading) {
        self.lock().readings.push_back(reading);
    }

    /// Takes how far a lane has got. Gives the event, period and time of each row that is due.
    pub fn report(&self, lane: usize, complete: u64, periods: &[u64]) -> Vec<(usize, u64, u64)> {
        let State { accounts, readings, lanes } = &mut *self.lock();
        lanes[lane].0 = complete;
        periods.clone_into(&mut lanes[lane].1);
        let complete = lanes.iter().map(|lane| lane.0).min().unwrap_or(0);
        let sampled = |event: usize| lanes.iter().filter_map(|lane| lane.1.get(event)).sum();
        let is_due = |it: &mut Reading| complete >= if it.is_last { u64::MAX } else { it.time };
        let mut rows = Vec::new();
        while let Some(reading) = readings.pop_front_if(is_due) {
            for account in accounts.iter_mut() {
                let (counted, sampled) = account.balance(&reading, sampled);
                let missing = counted.saturating_sub(sampled).saturating_sub(account.written);
                if missing > account.tolerance(counted, reading.is_last) {
                    rows.push((account.events[0], missing, reading.time));
                    (account.written, account.counted) = (account.written + missing, counted);
                }
            }
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Catalog;

    /// The unsampled period of one event whose samples add up to 400, in two lanes. All figures
    /// are in millions.
    fn unsampled(event: &str, count: Count, cpu_time: u64) -> u64 {
        const M: u64 = 1_000_000;
        let groups = Catalog::with_sysfs("/nowhere").parse(event).unwrap();
        let ledger = Ledger::new(&[groups[0].leader()], &[SampleUse::Rows], 2, false);
        ledger.add(Reading {
            time: 1,
            counts: vec![Count { value: count.value * M, running: count.running * M }],
            cpu_time: cpu_time * M,
            is_complete: true,
            is_last: true,
        });
        assert_eq!(ledger.report(0, u64::MAX, &[100 * M]), []);
        ledger.report(1, u64::MAX, &[300 * M]).iter().map(|row| row.1 / M).sum()
    }

    #[test]
    fn time_outside_the_counters_counts_for_the_events_that_follow_time() {
        let count = Count { value: 500, running: 500 };
        assert_eq!(unsampled("cpu-clock", count, 0), 100);
        assert_eq!(unsampled("cpu-clock", count, 2000), 1600);
        assert_eq!(unsampled("cycles", Count { value: 500, running: 100 }, 300), 1100);
        assert_eq!(unsampled("page-faults", count, 2000), 100);
        assert_eq!(unsampled("page-faults", Count { value: 390, running: 500 }, 0), 0);
    }

    #[test]
    fn one_percent_is_negligible() {
        assert_eq!(unsampled("cpu-clock", Count::default(), 404), 0);
        assert_eq!(unsampled("cpu-clock", Count::default(), 405), 5);
    }
}
