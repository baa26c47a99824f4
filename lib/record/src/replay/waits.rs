//! Turns context switches into the rows of `off-cpu` and `wall`.

use foldhash::HashMap;
use perfpipe_table::stack::Quality;

use super::further::{Facts, Further};
use super::plan::{Use, is_clock};
use super::resolve::Address;
use super::rows::{Row, WAITING};
use super::timeline::{Departure, Phase, State, Timeline, Wait};
use super::{Found, Replay, WaitMode};
use crate::format::{Attr, Cursor, Events, Mode, Sample, Trailer};

/// A sample of a clock stands for the running time since the one before, up to this many periods.
/// More has passed where the event takes no samples, as in a kernel that it leaves out.
const MOST_PERIODS: u64 = 4;

/// Nanoseconds by which the timer may be late besides, when it does sample everywhere.
const LATENESS: u64 = 20_000_000;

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
            let leaf = self.resolver.frame(process, Mode::User, ip, Address::Exact);
            let quality = Quality { truncated: true, fault: None };
            Departure { ip: Some(ip), leaf, quality, state: None, is_unlisted: false }
        });
        self.step((pid, tid), |line| {
            (line.phase, line.departure) = (Phase::Presumed(state), departure);
            line.stack = departure.iter().map(|it| it.leaf).collect();
            None
        });
    }

    /// Says when sampling ended, which is where [`Self::settle`] closes the open waits.
    pub fn end_at(&mut self, time: u64) {
        self.waits.end = Some(time);
    }

    /// Says that switch records up to this time were dropped on their way here.
    pub fn doubt_waits(&mut self, time: u64) {
        self.cut_waits(None, time);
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
            self.totals.unplaced_waits += u64::from(line.departure.is_none() && !wait.is_birth);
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
        self.totals.endless_waits += std::mem::take(&mut line.endless);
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
            None => self.rows.push(&row, None, Quality::WHOLE, &further),
        }
        self.totals.samples += 1;
    }

    /// Takes note of a record from that CPU.
    pub(super) fn hear(&mut self, cpu: Option<i32>, time: Option<u64>) {
        if let Some((cpu, time)) = cpu.zip(time) {
            self.waits.heard.insert(cpu, time);
        }
    }

    pub(super) fn switch(&mut self, trailer: &Trailer, leaves: bool, preempted: bool) {
        let Trailer { task: Some(task), time: Some(time), cpu, id } = *trailer else {
            return;
        };
        self.hear(cpu, Some(time));
        let is_doubled = self.options.doubled_counters || self.plans.switch_writers > 1;
        if is_doubled
            && cpu.is_some()
            && !self.tasks.thread(task.0, task.1).listens_to(WAITING, cpu, id)
        {
            return;
        }
        let state = if preempted { State::Preempted } else { State::Blocked };
        let state = Some(state).filter(|_| !self.options.hides_preemption);
        self.step(task, |line| {
            if !leaves {
                return line.enter(time);
            }
            // What is left of an earlier wait does not belong to this one.
            line.departure = line.departure.filter(|_| line.phase == Phase::Running);
            line.leave(time, line.departure.and_then(|it| it.state).or(state));
            line.cpu = cpu;
            None
        });
        if let Some(line) = self.timeline(task.1).filter(|_| !leaves) {
            line.cpu = cpu;
        }
    }

    fn timeline(&mut self, tid: i32) -> Option<&mut Timeline> {
        self.tasks.find_thread(tid)?.timeline.as_deref_mut()
    }

    /// Takes a sample that was made as its thread left the CPU, whose stack has just been built.
    pub(super) fn depart(
        &mut self,
        events: &Events,
        event: usize,
        sample: &Sample,
        row: &Row,
        quality: Quality,
    ) {
        let Some((task, time)) = sample.task.zip(sample.time) else {
            return;
        };
        let format = self.plans.list[event].format.as_ref();
        let field = |name| format?.field(name)?.number(Cursor::new(sample.raw, events.endian));
        let (own, next) = (field("prev_pid"), field("next_pid"));
        // A higher bit marks a preemption.
        let state = field("prev_state")
            .map(|it| if it & 0xff == 0 { State::Preempted } else { State::Blocked });
        let is_alone = self.plans.switch_writers == 0;
        if is_alone && own.is_none() {
            return;
        }
        self.step(task, |line| {
            match is_alone {
                true => line.leave(time, state),
                false => line.run(time),
            }
            line.cpu = sample.cpu;
            None
        });
        let is_unlisted = self.options.is_live && self.resolver.met_unlisted;
        let thread = self.tasks.find_thread(task.1).filter(|thread| thread.exited.is_none());
        if let Some(line) = thread.and_then(|thread| thread.timeline.as_mut()) {
            line.departure =
                Some(Departure { ip: row.ip, leaf: row.leaf, quality, state, is_unlisted });
            line.stack.clone_from(&self.stack);
        }
        if let Some((own, next)) = own.zip(next).filter(|_| is_alone) {
            self.hand_over(task, own as i32, next as i32, sample);
        }
    }

    /// Without switch records, only `sched_switch` tells that the next thread has entered.
    fn hand_over(&mut self, task: (i32, i32), own: i32, next: i32, sample: &Sample) {
        if own != task.1 && task.1 > 0 {
            self.waits.aliases.insert(own, task);
        }
        let is_namespaced = !self.waits.aliases.is_empty();
        let next = match is_namespaced {
            true => self.waits.aliases.get(&next).copied(),
            false => self.tasks.find_thread(next).map(|thread| (thread.pid, next)),
        };
        if let Some((next, time)) = next.zip(sample.time) {
            self.step(next, |line| line.enter(time));
        }
    }

    /// The running time that a sample stands for, if any.
    pub(super) fn running_time(&mut self, attr: &Attr, sample: &Sample) -> Option<u64> {
        let (task, time) = sample.task.zip(sample.time)?;
        let slack = if attr.exclude_kernel { 0 } else { LATENESS };
        let most = sample.period.saturating_mul(MOST_PERIODS).saturating_add(slack);
        let (mut taken, mut rest) = (0, 0);
        self.step(task, |line| {
            if line.is_running_at(time, !is_clock(attr)) {
                line.run(time);
                let ran = std::mem::take(&mut line.ran);
                taken = if is_clock(attr) && ran > most { sample.period } else { ran };
                rest = ran - taken;
            }
            None
        });
        if rest > 0 {
            let (start, state) = (time.saturating_sub(taken + rest), Some(State::Running));
            let line = Timeline { cpu: sample.cpu, ..Default::default() };
            self.add_stretch(
                task,
                &line,
                Wait { start, length: rest, state, is_birth: false },
                None,
            );
        }
        (taken > 0).then_some(taken)
    }

    /// Takes the record of a fork or an exec.
    pub(super) fn begin_life(&mut self, task: (i32, i32), phase: Phase, time: Option<u64>) {
        self.step(task, |line| {
            if line.phase == Phase::Unknown {
                (line.phase, line.since) = (phase, line.since.max(time?));
            }
            None
        });
    }

    pub(super) fn end_life(&mut self, tid: i32, time: Option<u64>) {
        let thread = self.tasks.find_thread(tid).filter(|thread| thread.timeline.is_some());
        if let Some((pid, time)) = thread.map(|thread| thread.pid).zip(time) {
            self.step((pid, tid), |line| {
                line.exit(time);
                None
            });
        }
        self.tasks.exit(tid, time.unwrap_or(0));
    }

    /// Records of a CPU, or of any, were lost up to that time. Any thread but those that ran on
    /// other CPUs may have run there, so what is open ends where the losses may have begun.
    pub(super) fn cut_waits(&mut self, cpu: Option<i32>, until: u64) {
        if self.plans.waiting.is_none() {
            return;
        }
        let heard = match cpu {
            Some(cpu) => self.waits.heard.get(&cpu),
            None => self.waits.heard.values().min(),
        };
        let is_elsewhere = |line: &Timeline| {
            line.phase == Phase::Running && line.cpu.zip(cpu).is_some_and(|(own, cpu)| own != cpu)
        };
        self.close_waits(heard.copied().unwrap_or(0), |line| !is_elsewhere(line));
        self.waits.whole_since = until;
    }

    fn close_waits(&mut self, time: u64, is_wanted: impl Fn(&Timeline) -> bool) {
        let is_open = |line: &Timeline| line.phase != Phase::Unknown && is_wanted(line);
        for task in self.tasks.living(|thread| thread.timeline.as_deref().is_some_and(is_open)) {
            self.step(task, |line| line.close(time));
        }
    }

    /// Closes what is open at the end. `is_whole` tells that no records are missing there.
    pub(super) fn settle_waits(&mut self, is_whole: bool) {
        if self.plans.waiting.is_none() {
            return;
        }
        let latest = self.waits.heard.values().max().copied();
        let end = self.waits.end.or(latest).unwrap_or(0);
        // Where most waits had no recorded end, the open ones may well be over too.
        let is_credible = self.totals.endless_waits <= self.totals.waits;
        match is_whole && is_credible {
            true => self.close_waits(end, |_| true),
            false if is_credible => self.cut_waits(None, end),
            false => self.close_waits(0, |_| true),
        }
        if self.totals.endless_waits > 0 {
            self.lose(WAITING, self.totals.endless_waits, None, None);
        }
    }

    /// The event that rows of this one count under.
    pub(super) fn charged(&self, event: usize) -> usize {
        if self.plans.purpose(event) == Use::Rows { event } else { WAITING }
    }
}
