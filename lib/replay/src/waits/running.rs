//! Shares a thread's running time out among its samples, for `wall`.

use perfpipe_perf::{Attr, Sample};

use crate::processes::timeline::{State, Timeline, Wait};
use crate::replay::Replay;

/// A sample of a clock stands for the running time since the one before, up to this many periods.
/// More has passed where the event takes no samples, as in a kernel that it leaves out.
const MOST_PERIODS: u64 = 4;

/// Nanoseconds by which the timer may be late besides, when it does sample everywhere.
const LATENESS: u64 = 20_000_000;

impl Replay {
    /// The running time that a sample stands for, if any.
    pub(crate) fn running_time(&mut self, attr: &Attr, sample: &Sample) -> Option<u64> {
        let (task, time) = sample.task.zip(sample.time)?;
        let slack = if attr.exclude_kernel { 0 } else { LATENESS };
        let most = sample.period.saturating_mul(MOST_PERIODS).saturating_add(slack);
        let (mut taken, mut rest) = (0, 0);
        self.step(task, |line| {
            if line.is_running_at(time, !attr.is_clock()) {
                line.run(time);
                let ran = std::mem::take(&mut line.ran);
                taken = if attr.is_clock() && ran > most { sample.period } else { ran };
                rest = ran - taken;
            }
            None
        });
        if rest > 0 {
            let (start, state) = (time.saturating_sub(taken + rest), Some(State::Running));
            let line = Timeline { cpu: sample.cpu, ..Default::default() };
            let stretch = Wait { start, length: rest, state, is_birth: false };
            self.add_stretch(task, &line, stretch, None);
        }
        (taken > 0).then_some(taken)
    }
}
