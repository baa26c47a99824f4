//! What `/proc` says about a process that is older than its counters.

use perfpipe_counters::proc;
use perfpipe_perf::Mmap;
use perfpipe_replay::{InitialState, Replay};
use procfs::process::Stat;

use super::maps::mappings;
use super::remapped::former_mappings;

pub(crate) struct ProcessSnapshot {
    pid: i32,
    parent: Option<i32>,
    command_line: Option<String>,
    thread_names: Vec<(i32, String)>,
    /// Code that was replaced comes before what replaced it, as its record would have.
    maps: Vec<Mmap<'static>>,
}

impl ProcessSnapshot {
    pub fn read(pid: i32, with_command_line: bool) -> Self {
        let named = |tid: i32| Some((tid, proc::thread_name(pid, tid)?));
        let thread_names = proc::threads(pid).into_iter().filter_map(named).collect();
        let current = mappings(pid);
        let mut maps = former_mappings(&current, pid);
        maps.extend(current);
        let command_line = with_command_line.then(|| proc::command_line(pid)).flatten();
        Self { pid, parent: proc::parent(pid), command_line, thread_names, maps }
    }

    /// Gives the replay its names, its code and, with `data`, its other mappings.
    pub fn apply(&self, replay: &mut Replay, data: bool) {
        self.thread_names.iter().for_each(|(tid, name)| replay.name_thread(self.pid, *tid, name));
        self.parent.inspect(|&parent| replay.name_parent(self.pid, parent));
        self.command_line.as_ref().inspect(|line| replay.set_command_line(self.pid, line));
        self.maps.iter().filter(|mmap| mmap.executable || data).for_each(|mmap| replay.map(mmap));
    }
}

/// What a thread is doing, unless it has ended.
pub(super) fn thread_state(pid: i32, tid: i32) -> Option<InitialState> {
    match proc::parse::<Stat>(&format!("{}/task/{tid}/stat", proc::folder(pid)))?.state {
        'Z' | 'X' => None,
        'R' => Some(InitialState::Runnable),
        state => Some(InitialState::Blocked { is_uninterruptible: state == 'D' }),
    }
}
