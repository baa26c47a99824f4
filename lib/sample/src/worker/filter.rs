//! Looks at each record before it is replayed. It drops the records of other processes, and notices
//! when per-thread counters miss too much.

use std::collections::HashSet;
use std::path::Path;

use perfpipe_counters::proc;
use perfpipe_perf::{Events, ThreadChange, ThreadRecord, kind};
use perfpipe_replay::Replay;

use crate::fallback::CpuFallback;
use crate::return_depth::{PendingReturns, entry_fields};

/// A thread that ends leaves about half a period unsampled. So with an exit for every ten samples,
/// a twentieth of the time is missing. Fewer exits than this in a second are not worth a change.
const SAMPLES_PER_EXIT: usize = 10;
const MIN_EXITS: usize = 32;
const SECOND: u64 = 1_000_000_000;

const MIN_MEMBERS_TO_SWEEP: usize = 1024;

/// The exits and this shard's samples in the current second.
#[derive(Default)]
struct ExitRate {
    start: u64,
    exits: usize,
    samples: usize,
}

pub(crate) struct RecordFilter {
    fallback: Option<CpuFallback>,
    /// For each event, the `%return` probe whose entry it is.
    entries: Vec<Option<usize>>,
    returns: Option<PendingReturns>,
    /// Whether counters belong to threads, and not to CPUs.
    follows_threads: bool,
    /// The target's processes, if there is a fallback.
    members: HashSet<i32>,
    /// The number of members at which those that have gone are next removed.
    sweep_at: usize,
    /// The processes that have called exec, and have mapped nothing yet.
    starting: HashSet<i32>,
    /// Those that have lost their counters, and wait for the fallback.
    detached: Vec<i32>,
    has_warned: bool,
    second: ExitRate,
    shards: usize,
}

impl RecordFilter {
    pub fn new(
        fallback: Option<CpuFallback>,
        entries: Vec<Option<usize>>,
        follows_threads: bool,
        shards: usize,
    ) -> Self {
        Self {
            members: fallback.iter().flat_map(|it| it.targets.clone()).collect(),
            returns: entries.iter().any(Option::is_some).then(PendingReturns::default),
            sweep_at: MIN_MEMBERS_TO_SWEEP,
            fallback,
            entries,
            follows_threads,
            starting: HashSet::new(),
            detached: Vec::new(),
            has_warned: false,
            second: ExitRate::default(),
            shards,
        }
    }

    /// Whether the record is to be replayed.
    #[inline]
    pub fn passes(&mut self, events: &Events, record: &[u8], replay: &mut Replay) -> bool {
        if record.first_chunk().map(|it| u32::from_ne_bytes(*it)) == Some(kind::SAMPLE) {
            let is_of_cpu = |it: &CpuFallback| {
                events.of_sample(record).is_some_and(|event| it.events.contains(&event))
            };
            if self.returns.is_none() && !self.fallback.as_ref().is_some_and(is_of_cpu) {
                self.second.samples += 1;
                return true;
            }
        }
        ThreadRecord::parse(events, record).is_none_or(|record| self.accepts(record, replay))
    }

    fn accepts(&mut self, record: ThreadRecord, replay: &mut Replay) -> bool {
        let ThreadRecord { event, pid, tid, time, cpu, change } = record;
        let is_of_cpu =
            self.fallback.as_ref().zip(event).is_some_and(|(it, event)| it.events.contains(&event));
        let is_ours = !is_of_cpu || self.members.contains(&pid);
        match change {
            // A process id can be reused.
            ThreadChange::Fork(child) if !is_ours => _ = self.members.remove(&child),
            _ if !is_ours => {}
            ThreadChange::Fork(child) => {
                self.members.extend(self.fallback.is_some().then_some(child))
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
                        match entry_fields(raw) {
                            Some((sp, caller)) if returns.enter(tid, sp) => {
                                replay.note_probed_call(tid, sp, caller);
                            }
                            Some(_) => replay.add_lost(probe, 1, time, cpu),
                            None => {}
                        }
                        return false;
                    }
                    (Some(returns), None) if self.entries.contains(&event) => returns.leave(tid),
                    _ => self.second.samples += 1,
                }
            }
            _ => {}
        }
        is_ours
    }

    /// The kernel reports an exit when it takes a process's counters, in the middle of its exec.
    /// Tells whether the exit stands, as it does when no fallback can go on sampling the process.
    fn detach(&mut self, pid: i32) -> bool {
        let what = || {
            let name = proc::thread_name(pid, pid)
                .map_or(format!("process {pid}"), |it| format!("`{it}`"));
            format!("{name} is setuid or unreadable")
        };
        let covers_all = self.fallback.as_ref().is_some_and(|it| it.covers_all);
        if !covers_all && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "{}, so the kernel has taken its counters; root can sample it with -a",
                what()
            );
        }
        match &self.fallback {
            Some(fallback) => {
                fallback.request(&what());
                self.detached.push(pid);
            }
            None => _ = self.starting.remove(&pid),
        }
        self.fallback.is_none()
    }

    fn count_exit(&mut self, time: u64) {
        self.second.exits += 1;
        let ExitRate { exits, samples, .. } = self.second;
        if exits >= MIN_EXITS && exits * SAMPLES_PER_EXIT > samples * self.shards {
            self.fallback
                .iter()
                .for_each(|it| it.request("many threads live for a few periods or less"));
        }
        if time.saturating_sub(self.second.start) > SECOND {
            self.second = ExitRate { start: time, exits: 0, samples: 0 };
        }
    }

    /// Forgets the members that have gone, whenever their number has doubled. `is_known` tells
    /// whether records of a process may still come.
    pub fn sweep(&mut self, is_known: impl Fn(i32) -> bool) {
        if self.members.len() >= self.sweep_at {
            // After lost records, the replay can take a running process for one that has gone.
            self.members.retain(|&pid| is_known(pid) || Path::new(&proc::folder(pid)).exists());
            self.sweep_at = MIN_MEMBERS_TO_SWEEP.max(2 * self.members.len());
        }
    }

    /// The processes that the fallback now samples, but that no record has described.
    pub fn take_unknown_processes(&mut self) -> Vec<i32> {
        if self.detached.is_empty() || !self.fallback.as_ref().is_some_and(CpuFallback::is_running)
        {
            return Vec::new();
        }
        self.detached.sort_unstable();
        self.detached.dedup();
        self.detached.iter().for_each(|pid| _ = self.starting.remove(pid));
        let pids = proc::with_descendants(std::mem::take(&mut self.detached));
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
        let fallback = CpuFallback::new(1..2, (FIRST..FIRST + 2000).collect(), true);
        let mut filter = RecordFilter::new(Some(fallback), vec![None; 2], true, 1);
        filter.sweep(|pid| pid == FIRST + 7);
        assert_eq!(filter.members, HashSet::from([FIRST + 7]));
    }
}
