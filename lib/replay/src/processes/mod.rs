//! Processes and threads, as the records so far describe them.

pub(crate) mod cgroups;
pub(crate) mod jit;
pub(crate) mod maps;
pub(crate) mod timeline;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use perfpipe_table::intern::NONE;

use self::jit::Jit;
use self::maps::Maps;
use self::timeline::Timeline;

/// How long a thread is remembered after its exit record, in nanoseconds. It is sampled a little
/// longer, while the kernel tears it down.
const AFTERLIFE: u64 = 5_000_000_000;

pub(crate) type Readings = HashMap<u64, u64>;

#[derive(Default)]
pub(crate) struct Process {
    pub pid: i32,
    pub maps: Maps,
    /// Names the state of the maps in the cache of addresses. 0 asks for a new name.
    pub version: u32,
    pub jit: Option<Box<Jit>>,
    threads: usize,
}

#[derive(Default)]
pub(crate) struct Thread {
    pub pid: i32,
    /// An id among the replay's names, or [`NONE`].
    pub comm: u32,
    /// The kernel's id for its cgroup, or 0, with the id of its path. `None` until it is needed.
    pub cgroup: Option<(u64, u32)>,
    pub timeline: Option<Box<Timeline>>,
    /// The last value of each inherited counter that its samples carry, by the counter's id.
    pub readings: Readings,
    pub exited: Option<u64>,
    /// Whether the host knew no such thread when it was last asked.
    is_missing: bool,
    /// For each event and CPU, the counter that sampled this thread first.
    counters: Vec<((usize, Option<i32>), u64)>,
}

impl Thread {
    /// Whether this is the one counter that the thread's samples are taken from. A thread that
    /// is born during an attach can inherit a counter and then be given its own as well.
    pub fn listens_to(&mut self, event: usize, cpu: Option<i32>, id: u64) -> bool {
        match self.counters.iter().find(|(key, _)| *key == (event, cpu)) {
            Some(&(_, first)) => first == id,
            None => {
                self.counters.push(((event, cpu), id));
                true
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Tasks {
    processes: HashMap<i32, Process>,
    threads: HashMap<i32, Thread>,
    exits: VecDeque<(u64, i32)>,
}

impl Tasks {
    #[inline]
    pub fn process(&mut self, pid: i32) -> &mut Process {
        match self.processes.entry(pid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Process { pid, ..Default::default() }),
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.processes.keys().copied()
    }

    pub fn find(&mut self, pid: i32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    pub fn find_thread(&mut self, tid: i32) -> Option<&mut Thread> {
        self.threads.get_mut(&tid)
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.processes.values_mut()
    }

    pub fn threads(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.threads.values_mut()
    }

    /// The process and thread ids of the threads that have not exited and are wanted, in order.
    pub fn living(&self, is_wanted: impl Fn(&Thread) -> bool) -> Vec<(i32, i32)> {
        let threads = self.threads.iter().filter(|(_, it)| it.exited.is_none() && is_wanted(it));
        let mut tasks: Vec<_> = threads.map(|(&tid, thread)| (thread.pid, tid)).collect();
        tasks.sort_unstable();
        tasks
    }

    /// The other threads of the process that have not exited.
    pub fn siblings(&self, pid: i32, tid: i32) -> Vec<i32> {
        if self.processes.get(&pid).is_none_or(|process| process.threads < 2) {
            return Vec::new();
        }
        let tids = self.living(|thread| thread.pid == pid).into_iter().map(|task| task.1);
        tids.filter(|&other| other != tid).collect()
    }

    /// The name of [`Self::thread`], in one lookup.
    #[inline]
    pub fn comm(&mut self, pid: i32, tid: i32) -> u32 {
        match self.threads.get(&tid) {
            Some(thread) if thread.pid == pid => thread.comm,
            _ => self.thread(pid, tid).comm,
        }
    }

    pub fn thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        // A task that is nearly gone reports -1, and is still the same thread.
        if self.threads.get(&tid).is_none_or(|thread| thread.pid != pid && pid != -1) {
            let comm = self.threads.get(&pid).map_or(NONE, |leader| leader.comm);
            self.add_thread(pid, tid, comm);
        }
        self.threads.get_mut(&tid).expect("it was there or has been added")
    }

    fn add_thread(&mut self, pid: i32, tid: i32, comm: u32) {
        self.process(pid).threads += 1;
        let thread = Thread { pid, comm, ..Default::default() };
        if let Some(old) = self.threads.insert(tid, thread) {
            self.release(old.pid);
        }
    }

    fn release(&mut self, pid: i32) {
        let process = self.process(pid);
        process.threads -= 1;
        if process.threads == 0 {
            self.processes.remove(&pid);
        }
    }

    pub fn fork(&mut self, (pid, tid): (i32, i32), (parent_pid, parent_tid): (i32, i32)) {
        let parent = self.threads.get(&parent_tid);
        let (comm, cgroup) = parent.map_or((NONE, None), |parent| (parent.comm, parent.cgroup));
        self.add_thread(pid, tid, comm);
        self.thread(pid, tid).cgroup = cgroup;
        if pid != parent_pid {
            let parent = self.processes.get(&parent_pid);
            let maps = parent.map(|parent| parent.maps.clone()).unwrap_or_default();
            let child = self.process(pid);
            (child.maps, child.jit, child.version) = (maps, None, 0);
        }
    }

    pub fn exec(&mut self, pid: i32, tid: i32) {
        // When another thread calls exec, the leader exits and that thread takes its id.
        let thread = self.thread(pid, tid);
        if thread.exited.take().is_some() {
            thread.counters.clear();
        }
        let process = self.process(pid);
        (process.maps, process.jit, process.version) = Default::default();
    }

    /// Notes the exit, and forgets the threads and processes that are long gone.
    pub fn exit(&mut self, tid: i32, time: u64) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.exited = Some(time);
            self.exits.push_back((time, tid));
        }
        self.expire(time);
    }

    /// Also forgets the threads that are missing for the second time, whose exit was lost. The
    /// first time, their last records may still be on their way.
    pub fn sweep(&mut self, time: u64, mut is_running: impl FnMut(i32, i32) -> bool) {
        self.expire(time);
        let gone = self.threads.extract_if(|&tid, thread| {
            let is_missing = tid > 0 && !is_running(thread.pid, tid);
            std::mem::replace(&mut thread.is_missing, is_missing) && is_missing
        });
        let pids: Vec<i32> = gone.map(|(_, thread)| thread.pid).collect();
        pids.into_iter().for_each(|pid| self.release(pid));
        self.processes.retain(|&pid, process| process.threads > 0 || is_running(pid, pid));
    }

    fn expire(&mut self, time: u64) {
        let expired = |&mut (then, _): &mut (u64, i32)| time.saturating_sub(then) > AFTERLIFE;
        while let Some((then, tid)) = self.exits.pop_front_if(expired) {
            if self.threads.get(&tid).is_some_and(|thread| thread.exited == Some(then))
                && let Some(thread) = self.threads.remove(&tid)
            {
                self.release(thread.pid);
            }
        }
    }
}
