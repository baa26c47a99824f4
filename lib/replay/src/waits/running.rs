//! Divides a thread's running time among its samples, for `wall`.

use perfpipe_perf::{Attr, Sample};

use super::intervals::{IntervalWriter, add_running_time};
use crate::context::Context;

/// A sample of a clock stands for the running time since the one before, up to this many periods.
/// More has passed where the event takes no samples, as in a kernel that it leaves out.
const MAX_PERIODS: u64 = 4;

/// Nanoseconds by which the timer may be late besides, when it does sample everywhere.
const MAX_LATENESS: u64 = 20_000_000;

/// The running time that a sample stands for, if any. Running time that it cannot stand for gets a
/// row without a stack.
pub(super) fn take_running_time(
    writer: &mut IntervalWriter,
    context: &mut Context,
    attr: &Attr,
    sample: &Sample,
) -> Option<u64> {
    let (task, time) = sample.task.zip(sample.time)?;
    let slack = if attr.exclude_kernel { 0 } else { MAX_LATENESS };
    let limit = sample.period.saturating_mul(MAX_PERIODS).saturating_add(slack);
    let (mut taken, mut excess) = (0, 0);
    writer.update(context, task, |timeline| {
        if timeline.is_running_at(time, !attr.is_clock()) {
            timeline.run(time);
            let ran = std::mem::take(&mut timeline.ran);
            taken = if attr.is_clock() && ran > limit { sample.period } else { ran };
            excess = ran - taken;
        }
        None
    });
    if excess > 0 {
        add_running_time(context, (task, sample.cpu), time.saturating_sub(taken + excess), excess);
    }
    (taken > 0).then_some(taken)
}
