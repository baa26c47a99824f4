//! What the scheduler's tracepoints say about a context switch and a wake-up.

use foldhash::HashMap;
use perfpipe_perf::Cursor;
use perfpipe_perf::tracepoint::Format;

use crate::processes::Processes;
use crate::processes::timeline::State;

/// Its fields. All are `None` in a sample of any other event.
pub(crate) struct SchedSwitch {
    pub previous: Option<i32>,
    pub next: Option<i32>,
    /// That of the thread that leaves.
    pub state: Option<State>,
    pub is_uninterruptible: Option<bool>,
}

/// The fields of `sched_waking`.
pub(crate) struct SchedWaking {
    /// The thread that is woken.
    pub thread: i32,
    /// If so, the thread that was running has nothing to do with it.
    pub is_in_interrupt: bool,
}

impl SchedWaking {
    pub fn parse(format: Option<&Format>, mut raw: Cursor) -> Option<Self> {
        /// The bits of `common_flags` for a hardware interrupt, a softirq and an NMI.
        const IN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;
        let thread = format?.field("pid")?.number(raw)? as i32;
        Some(Self { thread, is_in_interrupt: raw.take(3)?[2] & IN_INTERRUPT != 0 })
    }
}

impl SchedSwitch {
    pub fn parse(format: Option<&Format>, raw: Cursor) -> Self {
        let field = |name| format?.field(name)?.number(raw);
        // A higher bit marks a preemption.
        let state = |bits| if bits & 0xff == 0 { State::Preempted } else { State::Blocked };
        let bits = field("prev_state");
        Self {
            previous: field("prev_pid").map(|tid| tid as i32),
            next: field("next_pid").map(|tid| tid as i32),
            state: bits.map(state),
            // Before Linux 4.14 an idle kernel thread has this bit too, with a higher one.
            is_uninterruptible: bits.map(|bits| bits & 0x402 == 2),
        }
    }
}

/// The tracepoint gives the thread ids of the initial PID namespace. This holds the process and
/// thread that samples give for each, where they differ.
#[derive(Default)]
pub(super) struct NamespacedIds(HashMap<i32, (i32, i32)>);

impl NamespacedIds {
    /// Records that the tracepoint calls this thread `global`.
    pub fn learn(&mut self, global: i32, task: (i32, i32)) {
        if global != task.1 && task.1 > 0 {
            self.0.insert(global, task);
        }
    }

    pub fn find(&self, global: i32, processes: &mut Processes) -> Option<(i32, i32)> {
        match self.0.is_empty() {
            true => processes.find_thread(global).map(|thread| (thread.pid, global)),
            false => self.0.get(&global).copied(),
        }
    }

    pub fn sweep(&mut self, processes: &mut Processes) {
        self.0.retain(|_, task| processes.find_thread(task.1).is_some());
    }
}
