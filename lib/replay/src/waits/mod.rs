//! Turns context switches into the rows of `off-cpu` and `wall`.

mod blocked;
mod intervals;
mod running;
pub(crate) mod sched_switch;

use foldhash::HashMap;
use perfpipe_perf::{Attr, Sample, SampleId};

pub use self::blocked::BlockedStack;
use self::intervals::IntervalWriter;
pub(crate) use self::intervals::Waker;
use self::running::take_running_time;
use self::sched_switch::{NamespacedIds, SchedSwitch};
use crate::context::Context;
use crate::options::Options;
use crate::plan::{EventPlans, WAITING};
use crate::processes::Processes;
use crate::processes::timeline::{Phase, State, SwitchOut, Timeline};
use crate::totals::Totals;

/// What a thread was doing when sampling began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitialState {
    /// On a CPU, or waiting for one.
    Runnable,
    Blocked {
        is_uninterruptible: bool,
    },
}

/// Follows threads on and off the CPUs, by switch records and by the samples of switches.
pub(crate) struct Waits {
    writer: IntervalWriter,
    /// The time of the latest record of each CPU. If records are lost, it was after that.
    latest_times: HashMap<i32, u64>,
    namespaced_ids: NamespacedIds,
    /// When sampling ended.
    pub end: Option<u64>,
    has_duplicate_counters: bool,
    hides_preemption: bool,
}

fn timeline_of(context: &mut Context, tid: i32) -> Option<&mut Timeline> {
    context.processes.find_thread(tid).filter(|it| it.exited.is_none())?.timeline.as_deref_mut()
}

impl Waits {
    pub fn new(plans: &EventPlans, options: &Options) -> Self {
        Self {
            writer: IntervalWriter::new(plans, options.began),
            latest_times: HashMap::default(),
            namespaced_ids: NamespacedIds::default(),
            end: None,
            has_duplicate_counters: options.has_duplicate_counters,
            hides_preemption: options.hides_preemption,
        }
    }

    /// Only the counts of waits are set.
    pub fn totals(&self) -> Totals {
        self.writer.totals
    }

    /// Starts the timeline of a thread that is older than its counters.
    pub fn watch_thread(&mut self, context: &mut Context, task: (i32, i32), initial: InitialState) {
        self.writer.update(context, task, |timeline| {
            (timeline.phase, timeline.is_uninterruptible) = match initial {
                InitialState::Runnable => (Phase::Presumed(State::Running), None),
                InitialState::Blocked { is_uninterruptible } => {
                    (Phase::Presumed(State::Blocked), Some(is_uninterruptible))
                }
            };
            None
        });
    }

    /// Gives the open wait of a thread its place and stack.
    pub fn set_stack(context: &mut Context, tid: i32, (switch_out, stack): (SwitchOut, &[u32])) {
        if let Some(timeline) = timeline_of(context, tid) {
            timeline.switch_out = Some(switch_out);
            stack.clone_into(&mut timeline.stack);
        }
    }

    pub fn is_blocked(context: &mut Context, tid: i32) -> bool {
        timeline_of(context, tid).is_some_and(|it| it.is_blocked())
    }

    /// The sampled thread that a tracepoint calls this.
    pub fn find_thread(&self, context: &mut Context, global: i32) -> Option<(i32, i32)> {
        self.namespaced_ids
            .find(global, &mut context.processes)
            .filter(|task| timeline_of(context, task.1).is_some())
    }

    /// Takes a wake-up. An interrupt is no waker.
    pub fn wake(
        &mut self,
        context: &mut Context,
        task: (i32, i32),
        time: u64,
        waker: Option<Waker>,
    ) {
        self.writer.update_by(context, task, waker, |timeline| timeline.wake(time));
    }

    /// Adds a row, up to `now`, for each wait that has had none since `before`.
    pub fn split_open(&mut self, context: &mut Context, before: u64, now: u64) {
        for task in context
            .processes
            .living(|it| it.timeline.as_ref().is_some_and(|it| it.waits_since(before)))
        {
            self.writer.update(context, task, |timeline| timeline.split(now));
        }
    }

    /// Takes what `sched_switch` says about the thread that leaves.
    pub fn note_state(&mut self, context: &mut Context, task: (i32, i32), fields: &SchedSwitch) {
        let Some(global) = fields.previous else { return };
        self.namespaced_ids.learn(global, task);
        self.writer.update(context, task, |_| None);
        timeline_of(context, task.1)
            .into_iter()
            .for_each(|it| it.is_uninterruptible = fields.is_uninterruptible);
    }

    /// Takes the record of a fork or an exec.
    pub fn start_thread(
        &mut self,
        context: &mut Context,
        task: (i32, i32),
        phase: Phase,
        time: Option<u64>,
    ) {
        self.writer.update(context, task, |timeline| {
            if timeline.phase == Phase::Unknown {
                (timeline.phase, timeline.since) = (phase, timeline.since.max(time?));
            }
            None
        });
    }

    pub fn end_thread(&mut self, context: &mut Context, tid: i32, time: u64) {
        let thread = context.processes.find_thread(tid).filter(|it| it.timeline.is_some());
        if let Some(pid) = thread.map(|thread| thread.pid) {
            self.writer.update(context, (pid, tid), |timeline| {
                timeline.exit(time);
                None
            });
        }
    }

    /// Records the time of a record from that CPU.
    pub fn record_time(&mut self, cpu: Option<i32>, time: Option<u64>) {
        if let Some((cpu, time)) = cpu.zip(time) {
            self.latest_times.insert(cpu, time);
        }
    }

    /// Takes a switch record.
    pub fn switch(
        &mut self,
        context: &mut Context,
        plans: &EventPlans,
        sample_id: &SampleId,
        leaves: bool,
        preempted: bool,
    ) {
        let SampleId { task: Some(task), time: Some(time), cpu, id } = *sample_id else {
            return;
        };
        self.record_time(cpu, Some(time));
        if (self.has_duplicate_counters || plans.switch_writers > 1)
            && cpu.is_some()
            && !context.processes.thread(task.0, task.1).accepts_counter(WAITING, cpu, id)
        {
            return;
        }
        let state = if preempted { State::Preempted } else { State::Blocked };
        let state = Some(state).filter(|_| !self.hides_preemption);
        self.writer.update(context, task, |timeline| {
            if !leaves {
                return timeline.enter(time);
            }
            // What is left of an earlier wait does not belong to this one.
            timeline.switch_out = timeline.switch_out.filter(|_| timeline.phase == Phase::Running);
            timeline.leave(time, timeline.switch_out.and_then(|it| it.state).or(state));
            timeline.cpu = cpu;
            None
        });
        // Only now, since the row of the wait has the CPU that the thread left.
        if !leaves && let Some(timeline) = timeline_of(context, task.1) {
            timeline.cpu = cpu;
        }
    }

    /// Takes a sample that was made as its thread left the CPU, with the place and the stack that
    /// have been found for it.
    pub fn switch_out(
        &mut self,
        context: &mut Context,
        plans: &EventPlans,
        sample: &Sample,
        fields: SchedSwitch,
        (switch_out, stack): (SwitchOut, &[u32]),
    ) {
        let Some((task, time)) = sample.task.zip(sample.time) else {
            return;
        };
        let has_switch_records = plans.switch_writers > 0;
        if !has_switch_records && fields.previous.is_none() {
            return;
        }
        self.writer.update(context, task, |timeline| {
            match has_switch_records {
                true => timeline.run(time),
                false => timeline.leave(time, fields.state),
            }
            timeline.cpu = sample.cpu;
            None
        });
        self.note_state(context, task, &fields);
        Self::set_stack(context, task.1, (switch_out, stack));
        // Without switch records, only `sched_switch` tells that the next thread has entered.
        if let Some(next) = fields.next.filter(|_| !has_switch_records)
            && let Some(next) = self.namespaced_ids.find(next, &mut context.processes)
        {
            self.writer.update(context, next, |timeline| timeline.enter(time));
        }
    }

    /// The running time that a sample stands for, if any.
    pub fn running_time(
        &mut self,
        context: &mut Context,
        attr: &Attr,
        sample: &Sample,
    ) -> Option<u64> {
        take_running_time(&mut self.writer, context, attr, sample)
    }

    /// Says that records of one CPU, or of all, were lost up to that time. Any thread that was not
    /// running on another CPU may have run there, so its open interval ends at the last record
    /// before the loss.
    pub fn invalidate(&mut self, context: &mut Context, cpu: Option<i32>, until: u64) {
        let last_record = match cpu {
            Some(cpu) => self.latest_times.get(&cpu),
            None => self.latest_times.values().min(),
        };
        let is_elsewhere = |timeline: &Timeline| {
            timeline.phase == Phase::Running
                && timeline.cpu.zip(cpu).is_some_and(|(own, cpu)| own != cpu)
        };
        self.close(context, last_record.copied().unwrap_or(0), |timeline| !is_elsewhere(timeline));
        self.writer.complete_since = until;
    }

    fn close(&mut self, context: &mut Context, time: u64, is_wanted: impl Fn(&Timeline) -> bool) {
        let is_open = |timeline: &Timeline| timeline.phase != Phase::Unknown && is_wanted(timeline);
        for task in context.processes.living(|it| it.timeline.as_deref().is_some_and(is_open)) {
            self.writer.update(context, task, |timeline| timeline.close(time));
        }
    }

    /// Closes what is open at the end. `is_complete` tells that no records are missing there.
    pub fn finish(&mut self, context: &mut Context, is_complete: bool) {
        let end = self.end.or(self.latest_times.values().max().copied()).unwrap_or(0);
        let Totals { waits, unfinished_waits, .. } = self.totals();
        if unfinished_waits > waits {
            // Most waits had no recorded end, so the open ones may well be over too.
            self.close(context, 0, |_| true);
        } else if is_complete {
            self.close(context, end, |_| true);
        } else {
            self.invalidate(context, None, end);
        }
    }

    /// Forgets the threads that a sweep has removed.
    pub fn sweep(&mut self, processes: &mut Processes) {
        self.namespaced_ids.sweep(processes);
    }
}
