//! Looks at each record before it is replayed: keeps other processes' out, and finds the threads that
//! counters of their own would miss.

use std::collections::HashSet;
use std::path::Path;

use perfpipe_perf::{Events, ThreadChange, ThreadRecord, kind};
use perfpipe_replay::Replay;

use crate::procfs;
use crate::return_depth::PendingReturns;
use crate::standby::Standby;

/// A thread that ends takes about half a period with it. So with an exit for every ten samples, a
/// twentieth of the time is missing. Fewer exits than this in a second are not worth a change.
const SAMPLES_PER_EXIT: usize = 10;
const FEWEST_EXITS: usize = 32;
const SECOND: u64 = 1_000_000_000;

const MIN_MEMBERS_TO_SWEEP: usize = 1024;

pub(crate) struct Screen {
    standby: Option<Standby>,
    /// For each event, the `%return` probe whose entry it is.
    entries: Vec<Option<usize>>,
    returns: Option<PendingReturns>,
    /// Whether counters belong to threads, and not to CPUs.
    follows_threads: bool,
    /// The target's processes, if there is a standby.
    members: HashSet<i32>,
    /// The number of members at which those that have gone are next removed.
    sweep_at: usize,
    /// The processes that have called exec, and have mapped nothing yet.
    starting: HashSet<i32>,
    /// Those that have lost their counters, and wait for the standby.
    detached: Vec<i32>,
    has_warned: bool,
    /// When the current second began, and the exits and this lane's samples since.
    second: (u64, usize, usize),
    lanes: usize,
}

impl Screen {
    pub fn new(
        standby: Option<Standby>,
        entries: Vec<Option<usize>>,
        follows_threads: bool,
        lanes: usize,
    ) -> Self {
        Self {
            members: standby.iter().flat_map(|it| it.targets.clone()).collect(),
            returns: entries.iter().any(Option::is_some).then(PendingReturns::default),
            sweep_at: MIN_MEMBERS_TO_SWEEP,
            standby,
            entries,
            follows_threads,
            starting: HashSet::new(),
            detached: Vec::new(),
            has_warned: false,
            second: (0, 0, 0),
            lanes,
        }
    }

    /// Whether the record is to be replayed.
    #[inline]
    pub fn passes(&mut self, events: &Events, record: &[u8], replay: &mut Replay) -> bool {
        if record.first_chunk().map(|it| u32::from_ne_bytes(*it)) == Some(kind::SAMPLE) {
            let is_of_cpu = |it: &Standby| {
                events.of_sample(record).is_some_and(|event| it.events.contains(&event))
            };
            if self.returns.is_none() && !self.standby.as_ref().is_some_and(is_of_cpu) {
                self.second.2 += 1;
                return true;
            }
        }
        ThreadRecord::parse(events, record).is_none_or(|glance| self.judge(glance, replay))
    }

    fn judge(&mut self, glance: ThreadRecord, replay: &mut Replay) -> bool {
        let ThreadRecord { event, pid, tid, time, cpu, change } = glance;
        let is_of_cpu =
            self.standby.as_ref().zip(event).is_some_and(|(it, event)| it.events.contains(&event));
        let is_ours = !is_of_cpu || self.members.contains(&pid);
        match change {
            // An id can come round again.
            ThreadChange::Fork(child) if !is_ours => _ = self.members.remove(&child),
            _ if !is_ours => {}
            ThreadChange::Fork(child) => {
                self.members.extend(self.standby.is_some().then_some(child))
            }
            ThreadChange::Exec if self.follows_threads => _ = self.starting.insert(pid),
            ThreadChange::Map => _ = self.starting.remove(&pid),
            ThreadChange::Exit if self.starting.contains(&pid) => return self.detach(pid),
            ThreadChange::Exit => {
                self.returns.iter_mut().for_each(|returns| returns.forget(tid));
                self.count_exit(time.unwrap_or(0));
            }
            ThreadChange::Sample(raw) => {
                match (&mut self.returns, event.and_then(|it| self.entries[it])) {
                    (Some(returns), Some(probe)) => {
                        if !returns.enter(tid, raw) {
                            replay.add_lost(probe, 1, time, cpu);
                        }
                        return false;
                    }
                    (Some(returns), None) if self.entries.contains(&event) => returns.leave(tid),
                    _ => self.second.2 += 1,
                }
            }
            ThreadChange::Exec | ThreadChange::Other => {}
        }
        is_ours
    }

    /// The kernel reports an exit when it takes a process's counters, in the middle of its exec.
    /// Tells whether that is the last to be seen of it.
    fn detach(&mut self, pid: i32) -> bool {
        let what = || {
            let name = procfs::thread_name(pid, pid)
                .map_or(format!("process {pid}"), |it| format!("`{it}`"));
            format!("{name} is setuid or unreadable")
        };
        let covers_all = self.standby.as_ref().is_some_and(|it| it.covers_all);
        if !covers_all && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "{}, so the kernel has taken its counters; root can sample it with -a",
                what()
            );
        }
        match &self.standby {
            Some(standby) => {
                standby.request(&what());
                self.detached.push(pid);
            }
            None => _ = self.starting.remove(&pid),
        }
        self.standby.is_none()
    }

    fn count_exit(&mut self, time: u64) {
        self.second.1 += 1;
        let (_, exits, samples) = self.second;
        if exits >= FEWEST_EXITS && exits * SAMPLES_PER_EXIT > samples * self.lanes {
            self.standby
                .iter()
                .for_each(|it| it.request("many threads live for a few periods or less"));
        }
        if time.saturating_sub(self.second.0) > SECOND {
            self.second = (time, 0, 0);
        }
    }

    /// Forgets the members that have gone, whenever their number has doubled. `is_known` tells
    /// whether records of a process may still come.
    pub fn sweep(&mut self, is_known: impl Fn(i32) -> bool) {
        if self.members.len() >= self.sweep_at {
            // After lost records, the replay can take a running process for one that has gone.
            self.members.retain(|&pid| is_known(pid) || Path::new(&procfs::folder(pid)).exists());
            self.sweep_at = MIN_MEMBERS_TO_SWEEP.max(2 * self.members.len());
        }
    }

    /// The processes that the standby now samples, but that no record has described.
    pub fn take_undescribed(&mut self) -> Vec<i32> {
        if self.detached.is_empty() || !self.standby.as_ref().is_some_and(Standby::is_running) {
            return Vec::new();
        }
        self.detached.sort_unstable();
        self.detached.dedup();
        self.detached.iter().for_each(|pid| _ = self.starting.remove(pid));
        let pids = procfs::with_descendants(std::mem::take(&mut self.detached));
        self.members.extend(&pids);
        pids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_that_have_gone_are_forgotten() {
        // No process has an id above 2^22.
        const FIRST: i32 = 1 << 23;
        let standby = Standby::new(1..2, (FIRST..FIRST + 2000).collect(), true);
        let mut screen = Screen::new(Some(standby), vec![None; 2], true, 1);
        screen.sweep(|pid| pid == FIRST + 7);
        assert_eq!(screen.members, HashSet::from([FIRST + 7]));
    }
}
