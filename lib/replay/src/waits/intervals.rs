//! Advances the timelines of threads, and adds a row for each interval that ends.

use perfpipe_perf::Mode;
use perfpipe_table::stack::Quality;

use crate::columns::row::{OptionalValues, Row, Scalars, saturate};
use crate::context::Context;
use crate::plan::{EventPlans, SampleUse, WAITING};
use crate::processes::timeline::{Interval, Phase, State, SwitchOut, Timeline};
use crate::totals::Totals;

/// The thread that ends another's wait.
pub(crate) struct Waker<'a> {
    pub task: (i32, i32),
    /// The id of its name.
    pub comm: u32,
    pub stack: &'a [u32],
}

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
            is_wall: plans.waiting.is_some_and(|it| it.is_wall),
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
        task: (i32, i32),
        change: impl FnOnce(&mut Timeline) -> Option<Interval>,
    ) {
        self.update_by(context, task, None, change);
    }

    /// The same, for a change that another thread may have caused.
    pub fn update_by(
        &mut self,
        context: &mut Context,
        (pid, tid): (i32, i32),
        waker: Option<Waker>,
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
            let origin = timeline.switch_out.filter(|it| it.read_at <= wait.start + wait.length);
            if !wait.is_continued {
                self.totals.waits += 1;
                self.totals.waits_without_stack += u64::from(origin.is_none() && !wait.is_birth);
            }
            let mut optional = interval_values(context, task, wait);
            if matches!(wait.state, None | Some(State::Blocked)) {
                optional.scalars.is_uninterruptible = timeline.is_uninterruptible;
            }
            if let Some(Waker { task, comm, stack }) = waker {
                (optional.scalars.waker, optional.waker_stack) =
                    (Some((task, comm)), stack.to_vec());
            }
            let origin = origin.map(|it| (it, &timeline.stack[..]));
            add_interval(context, (task, timeline.cpu), wait, origin, &optional);
        }
        // No sample is coming that could stand for the time that it has run.
        let is_final = timeline.phase == Phase::Unknown || !self.has_running_samples;
        if self.is_wall && is_final && timeline.ran > 0 {
            let length = std::mem::take(&mut timeline.ran);
            add_running_time(
                context,
                (task, timeline.cpu),
                timeline.since.saturating_sub(length),
                length,
            );
        }
        let has_resumed = timeline.phase == Phase::Running && old_phase != Phase::Running;
        if timeline.phase == Phase::Unknown || has_resumed {
            timeline.switch_out = None;
        }
        if matches!(old_phase, Phase::Waiting(_)) && !matches!(timeline.phase, Phase::Waiting(_)) {
            timeline.is_uninterruptible = None;
        }
        self.totals.unfinished_waits += std::mem::take(&mut timeline.unfinished);
        context.processes.thread(pid, tid).timeline = Some(timeline);
    }
}

/// Adds a row for running time that no sample stands for.
pub(super) fn add_running_time(
    context: &mut Context,
    place: ((i32, i32), Option<i32>),
    start: u64,
    length: u64,
) {
    let interval = Interval::running(start, length);
    let optional = interval_values(context, place.0, interval);
    add_interval(context, place, interval, None, &optional);
}

fn interval_values(context: &mut Context, task: (i32, i32), interval: Interval) -> OptionalValues {
    let scalars = Scalars {
        state: interval.state,
        is_uninterruptible: Some(false),
        ..context.thread_values(task, None)
    };
    OptionalValues { scalars, ..OptionalValues::default() }
}

/// `origin` is where the thread left the CPU, with its stack there.
fn add_interval(
    context: &mut Context,
    (task, cpu): ((i32, i32), Option<i32>),
    interval: Interval,
    origin: Option<(SwitchOut, &[u32])>,
    optional: &OptionalValues,
) {
    let row = Row {
        event: WAITING,
        count: i64::from(!interval.is_continued),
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
    match origin {
        Some((at, stack)) if at.is_unlisted => {
            context.batch.defer(row, stack, at.quality, optional, interval.start)
        }
        Some((at, stack)) => context.batch.push(&row, Some(stack), at.quality, optional),
        None => context.batch.push(&row, None, Quality::COMPLETE, optional),
    }
}
