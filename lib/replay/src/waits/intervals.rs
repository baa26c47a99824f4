//! Advances the timelines of threads, and adds a row for each interval that ends.

use perfpipe_perf::Mode;
use perfpipe_table::stack::Quality;

use crate::columns::row::{OptionalValues, Row, Scalars, saturate};
use crate::context::Context;
use crate::plan::{EventPlans, SampleUse, WAITING, WaitMode};
use crate::processes::timeline::{Interval, Phase, SwitchOut, Timeline};
use crate::totals::Totals;

pub(super) struct IntervalWriter {
    is_wall: bool,
    /// Whether some event's samples tell where running time goes.
    has_running_samples: bool,
    /// When waits start to count, if that is after the clock's origin.
    began: Option<u64>,
    /// No switch record was lost after this time.
    pub complete_since: u64,
    /// Only its counts of waits are used.
    pub totals: Totals,
}

impl IntervalWriter {
    pub fn new(plans: &EventPlans, began: Option<u64>) -> Self {
        Self {
            is_wall: plans.waiting == Some(WaitMode::Wall),
            has_running_samples: plans.list.iter().any(|it| it.purpose == SampleUse::RunningTime),
            began,
            complete_since: 0,
            totals: Totals::default(),
        }
    }

    /// Applies a change to a thread's timeline, and adds the row of the wait that it ends.
    pub fn update(
        &mut self,
        context: &mut Context,
        (pid, tid): (i32, i32),
        change: impl FnOnce(&mut Timeline) -> Option<Interval>,
    ) {
        // 0 is the idle task, or a thread of another namespace.
        if tid <= 0 {
            return;
        }
        let thread = context.processes.thread(pid, tid);
        if thread.exited.is_some() {
            return;
        }
        let mut timeline = thread.timeline.take().unwrap_or_default();
        let began = self.began.or(context.batch.clock.origin).unwrap_or(0);
        let known = if timeline.phase == Phase::Unknown { self.complete_since } else { 0 };
        timeline.since = timeline.since.max(began).max(known);
        let (task, old_phase) = ((thread.pid, tid), timeline.phase);
        if let Some(wait) = change(&mut timeline).filter(|wait| self.is_wall || !wait.is_birth) {
            let origin = timeline.switch_out.map(|it| (it, &timeline.stack[..]));
            self.totals.waits += 1;
            self.totals.waits_without_stack += u64::from(origin.is_none() && !wait.is_birth);
            add_interval(context, task, timeline.cpu, wait, origin);
        }
        // No sample is coming that could stand for the time that it has run.
        let is_final = timeline.phase == Phase::Unknown || !self.has_running_samples;
        if self.is_wall && is_final && timeline.ran > 0 {
            let length = std::mem::take(&mut timeline.ran);
            let running = Interval::running(timeline.since.saturating_sub(length), length);
            add_interval(context, task, timeline.cpu, running, None);
        }
        let has_resumed = timeline.phase == Phase::Running && old_phase != Phase::Running;
        if timeline.phase == Phase::Unknown || has_resumed {
            timeline.switch_out = None;
        }
        self.totals.unfinished_waits += std::mem::take(&mut timeline.unfinished);
        context.processes.thread(pid, tid).timeline = Some(timeline);
    }
}

/// `origin` is where the thread left the CPU, with its stack there.
pub(super) fn add_interval(
    context: &mut Context,
    task: (i32, i32),
    cpu: Option<i32>,
    interval: Interval,
    origin: Option<(SwitchOut, &[u32])>,
) {
    let row = Row {
        event: WAITING,
        count: 1,
        period: saturate(interval.length),
        lost: 0,
        time: context.batch.clock.elapsed(Some(interval.start)),
        task: Some(task),
        cpu,
        comm: context.processes.thread(task.0, task.1).comm,
        ip: origin.and_then(|(at, _)| at.ip),
        leaf: origin
            .map_or_else(|| context.resolver.unmapped_frame(Mode::Unknown), |(at, _)| at.leaf),
    };
    let (state, cgroup) = (interval.state, context.cgroup(task, None));
    let optional = OptionalValues::from_scalars(Scalars { state, cgroup, ..Default::default() });
    match origin {
        Some((at, stack)) if at.is_unlisted => {
            context.batch.defer(row, stack, at.quality, &optional, interval.start)
        }
        Some((at, stack)) => context.batch.push(&row, Some(stack), at.quality, &optional),
        None => context.batch.push(&row, None, Quality::COMPLETE, &optional),
    }
}
