//! Turns context switches into the rows of `off-cpu` and `wall`.

mod closing;
mod running;
mod switches;

use foldhash::HashMap;
use perfpipe_perf::Mode;
use perfpipe_table::stack::Quality;
use perfpipe_unwind::AddressKind;

use crate::columns::optional_values::{Facts, Further};
use crate::columns::rows::{Row, WAITING};
use crate::options::{Found, WaitMode};
use crate::plan::Use;
use crate::processes::timeline::{Departure, Phase, State, Timeline, Wait};
use crate::replay::Replay;

/// What is known about all threads together.
#[derive(Default)]
pub(crate) struct Waits {
    /// The time of the latest record of each CPU, after which its losses began.
    heard: HashMap<i32, u64>,
    /// No switch record was lost after this time.
    whole_since: u64,
    /// The threads whose ids in `sched_switch`, which knows no namespaces, are not the samples'.
    pub aliases: HashMap<i32, (i32, i32)>,
    pub end: Option<u64>,
}

impl Replay {
    /// Counts the time of a sampled thread that is older than its counters from the start.
    pub fn watch_thread(&mut self, pid: i32, tid: i32, found: Found) {
        let (state, ip) = match found {
            Found::Runnable => (State::Running, None),
            Found::Blocked(ip) => (State::Blocked, ip),
        };
        let departure = ip.filter(|_| self.plans.waiting.is_some()).map(|ip| {
            let process = self.tasks.process(pid);
            self.resolver.enter(process, self.resolver.now);
            let leaf = self.resolver.frame(process, Mode::User, ip, AddressKind::Exact);
            let quality = Quality { truncated: true, fault: None };
            Departure { ip: Some(ip), leaf, quality, state: None, is_unlisted: false }
        });
        self.step((pid, tid), |line| {
            (line.phase, line.departure) = (Phase::Presumed(state), departure);
            line.stack = departure.iter().map(|it| it.leaf).collect();
            None
        });
    }

    /// Applies a change to a thread's timeline, and adds the row of the wait that it ends.
    fn step(&mut self, (pid, tid): (i32, i32), change: impl FnOnce(&mut Timeline) -> Option<Wait>) {
        // 0 is the idle task, or a thread of another namespace.
        if self.plans.waiting.is_none() || tid <= 0 {
            return;
        }
        let thread = self.tasks.thread(pid, tid);
        if thread.exited.is_some() {
            return;
        }
        let mut line = thread.timeline.take().unwrap_or_default();
        let began = self.options.began.or(self.options.clock.origin).unwrap_or(0);
        let known = if line.phase == Phase::Unknown { self.waits.whole_since } else { 0 };
        line.since = line.since.max(began).max(known);
        let (task, was) = ((thread.pid, tid), line.phase);
        let is_wall = self.plans.waiting == Some(WaitMode::Wall);
        if let Some(wait) = change(&mut line).filter(|wait| is_wall || !wait.is_birth) {
            self.totals.waits += 1;
            self.totals.waits_without_stack +=
                u64::from(line.departure.is_none() && !wait.is_birth);
            self.add_stretch(task, &line, wait, line.departure);
        }
        // No sample is coming for what it has run.
        let is_over = line.phase == Phase::Unknown || !self.has_timekeeper;
        if is_wall && is_over && line.ran > 0 {
            let length = std::mem::take(&mut line.ran);
            let (start, state) = (line.since.saturating_sub(length), Some(State::Running));
            self.add_stretch(task, &line, Wait { start, length, state, is_birth: false }, None);
        }
        if line.phase == Phase::Unknown || line.phase == Phase::Running && was != Phase::Running {
            line.departure = None;
        }
        self.totals.unfinished_waits += std::mem::take(&mut line.endless);
        self.tasks.thread(pid, tid).timeline = Some(line);
    }

    fn add_stretch(
        &mut self,
        task: (i32, i32),
        line: &Timeline,
        wait: Wait,
        at: Option<Departure>,
    ) {
        let row = Row {
            event: WAITING,
            count: 1,
            period: wait.length.min(i64::MAX as u64) as i64,
            lost: 0,
            time: self.elapsed(Some(wait.start)),
            task: Some(task),
            cpu: line.cpu,
            comm: self.tasks.thread(task.0, task.1).comm,
            ip: at.and_then(|at| at.ip),
            leaf: at.map_or_else(|| self.resolver.nowhere(Mode::Unknown), |at| at.leaf),
        };
        let cgroup = self.cgroup(task, None);
        let further = Further::with(Facts { state: wait.state, cgroup, ..Default::default() });
        match at {
            Some(at) if at.is_unlisted => {
                self.held.hold(row, &line.stack, at.quality, &further, wait.start)
            }
            Some(at) => self.rows.push(&row, Some(&line.stack), at.quality, &further),
            None => self.rows.push(&row, None, Quality::COMPLETE, &further),
        }
        self.totals.samples += 1;
    }

    /// Takes the record of a fork or an exec.
    pub(crate) fn begin_life(&mut self, task: (i32, i32), phase: Phase, time: Option<u64>) {
        self.step(task, |line| {
            if line.phase == Phase::Unknown {
                (line.phase, line.since) = (phase, line.since.max(time?));
            }
            None
        });
    }

    pub(crate) fn end_life(&mut self, tid: i32, time: Option<u64>) {
        let thread = self.tasks.find_thread(tid).filter(|thread| thread.timeline.is_some());
        if let Some((pid, time)) = thread.map(|thread| thread.pid).zip(time) {
            self.step((pid, tid), |line| {
                line.exit(time);
                None
            });
        }
        self.tasks.exit(tid, time.unwrap_or(0));
    }

    /// The event that rows of this one count under.
    pub(crate) fn charged(&self, event: usize) -> usize {
        if self.plans.purpose(event) == Use::Rows { event } else { WAITING }
    }
}
