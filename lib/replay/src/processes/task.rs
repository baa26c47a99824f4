//! One process, and one thread.

use foldhash::HashMap;

use super::jit::JitNames;
use super::maps::Maps;
use super::runtimes::Runtimes;
use super::startup::StartupFrames;
use super::timeline::Timeline;
use crate::id_ref::IdRef;

/// The last value of each counter that samples carry, by the counter's id.
pub(crate) type CounterReadings = HashMap<u64, u64>;

#[derive(Default)]
pub(crate) struct Process {
    pub pid: i32,
    pub parent: Option<i32>,
    /// The id of its arguments.
    pub cmdline: Option<u32>,
    pub maps: Maps,
    /// Identifies this state of the maps in the cache of addresses. After a change it is 0, until
    /// the resolver gives it a new one.
    pub version: u32,
    pub jit: Option<Box<JitNames>>,
    pub runtimes: Runtimes,
    pub startup: StartupFrames,
    /// If so, records have told all of its mappings.
    pub has_called_exec: bool,
    /// Whether a record has told of its fork.
    pub is_forked: bool,
    pub(super) threads: usize,
}

impl Process {
    pub fn jit(&mut self) -> &mut JitNames {
        self.jit.get_or_insert_with(|| JitNames::new(self.pid))
    }
}

#[derive(Default)]
pub(crate) struct Thread {
    pub pid: i32,
    /// The id of its name, or `NONE`.
    pub comm: u32,
    /// The kernel's id for its cgroup, or 0, with the id of its path. `None` until it is needed.
    pub cgroup: Option<(u64, u32)>,
    pub timeline: Option<Box<Timeline>>,
    /// Those of its inherited counters.
    pub readings: CounterReadings,
    /// The time of its exit record.
    pub exited: Option<u64>,
    /// Whether the host knew no such thread when it was last asked.
    pub(super) is_missing: bool,
    /// For each event and CPU, the counter that sampled this thread first.
    pub(super) counters: Vec<((usize, Option<i32>), u64)>,
}

impl Thread {
    /// Whether this is the one counter that the thread's samples are taken from. A thread that
    /// is born during an attach can inherit a counter and then be given its own as well.
    pub fn accepts_counter(&mut self, event: usize, cpu: Option<i32>, id: u64) -> bool {
        match self.counters.iter().find(|(key, _)| *key == (event, cpu)) {
            Some(&(_, first)) => first == id,
            None => {
                self.counters.push(((event, cpu), id));
                true
            }
        }
    }

    pub(super) fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        visit(IdRef::Name(&mut self.comm));
        self.cgroup.iter_mut().for_each(|(_, path)| visit(IdRef::Name(path)));
        if let Some(timeline) = &mut self.timeline
            && let Some(switch_out) = &mut timeline.switch_out
        {
            let stack = timeline.stack.iter_mut().chain([&mut switch_out.leaf]);
            stack.for_each(|frame| visit(IdRef::Frame(frame)));
        }
    }
}
