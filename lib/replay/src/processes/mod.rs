//! Processes and threads, as the records so far describe them.

mod cgroups;
pub(crate) mod jit;
pub(crate) mod maps;
pub(crate) mod runtimes;
pub(crate) mod startup;
pub(crate) mod task;
pub(crate) mod timeline;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use perfpipe_table::intern::{NONE, Strings};

use self::cgroups::CgroupPaths;
use self::runtimes::Runtimes;
use self::task::{Process, Thread};
use crate::host::Host;
use crate::id_ref::IdRef;

/// How long a thread is remembered after its exit record, in nanoseconds. It is sampled a little
/// longer, while the kernel tears it down.
const EXIT_GRACE: u64 = 5_000_000_000;

#[derive(Default)]
pub(crate) struct Processes {
    processes: HashMap<i32, Process>,
    threads: HashMap<i32, Thread>,
    /// Those of children whose fork has left its ring, but has yet to be replayed.
    early_runtimes: HashMap<i32, Runtimes>,
    /// The time and thread of each recent exit, oldest first.
    exits: VecDeque<(u64, i32)>,
    cgroups: CgroupPaths,
    /// The names of threads, the paths of cgroups, and command lines.
    pub names: Strings,
}

impl Processes {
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

    pub fn contains(&self, pid: i32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn find(&mut self, pid: i32) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    /// Those that can read the process now, which is ahead of the replay.
    pub fn present_runtimes(&mut self, pid: i32) -> Option<&mut Runtimes> {
        let replayed = self.processes.get_mut(&pid).map(|it| &mut it.runtimes);
        self.early_runtimes.get_mut(&pid).or(replayed)
    }

    /// Lets runtimes read a child at once: what it runs first may be over when its fork is replayed.
    pub fn observe_fork(&mut self, parent: i32, child: i32) {
        let Some(runtimes) = self.present_runtimes(parent).filter(|it| !it.is_empty()) else {
            return;
        };
        runtimes.iter_mut().for_each(|it| it.observe_fork(child));
        let forked = runtimes.forked(child);
        self.early_runtimes.insert(child, forked);
    }

    pub fn find_thread(&mut self, tid: i32) -> Option<&mut Thread> {
        self.threads.get_mut(&tid)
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

    pub fn name_thread(&mut self, pid: i32, tid: i32, name: &str) {
        self.thread(pid, tid).comm = self.names.intern(name);
    }

    pub fn name_cgroup(&mut self, id: u64, path: &str) {
        self.cgroups.insert(id, self.names.intern(path));
    }

    /// The id of the path of the cgroup that a sample names, or else of the thread's last.
    pub fn cgroup(
        &mut self,
        (pid, tid): (i32, i32),
        id: Option<u64>,
        host: &mut dyn Host,
    ) -> Option<u32> {
        let named = id.and_then(|id| self.cgroups.get(id));
        let last = self.thread(pid, tid).cgroup.filter(|&(last, _)| id.is_none_or(|id| id == last));
        // What the host says is not kept for other threads: this one may have moved since.
        let path = named
            .or(last.map(|(_, path)| path))
            .unwrap_or_else(|| self.names.intern_optional(host.cgroup_of(pid, tid).as_deref()));
        self.thread(pid, tid).cgroup = Some((id.or(last.map(|(id, _)| id)).unwrap_or(0), path));
        (path != NONE).then_some(path)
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

    pub fn fork(
        &mut self,
        (pid, tid): (i32, i32),
        (parent_pid, parent_tid): (i32, i32),
        time: u64,
    ) {
        let parent = self.threads.get(&parent_tid);
        let (comm, cgroup) = parent.map_or((NONE, None), |parent| (parent.comm, parent.cgroup));
        self.add_thread(pid, tid, comm);
        self.thread(pid, tid).cgroup = cgroup;
        if pid != parent_pid {
            let early = self.early_runtimes.remove(&pid);
            let inherited = self.processes.get(&parent_pid).map(|it| {
                let jit = it.jit.as_ref().map(|jit| jit.forked(pid, time));
                // The parent may have called exec or loaded a runtime in between.
                let early = early.filter(|early| early.has_objects_of(&it.runtimes));
                let runtimes = early.unwrap_or_else(|| it.runtimes.forked(pid));
                (it.maps.clone(), it.startup.clone(), jit, runtimes)
            });
            let cmdline = self.processes.get(&parent_pid).and_then(|it| it.cmdline);
            let child = self.process(pid);
            (child.parent, child.cmdline) = (Some(parent_pid), cmdline);
            (child.maps, child.startup, child.jit, child.runtimes) = inherited.unwrap_or_default();
            (child.version, child.is_forked) = (0, true);
        }
    }

    pub fn exec(&mut self, pid: i32, tid: i32) {
        // When another thread calls exec, the leader exits and that thread takes its id.
        let thread = self.thread(pid, tid);
        if thread.exited.take().is_some() {
            thread.counters.clear();
        }
        let process = self.process(pid);
        (process.maps, process.startup, process.jit, process.version) = Default::default();
        (process.runtimes, process.has_called_exec, process.cmdline) =
            (Default::default(), true, None);
    }

    /// Notes the exit, and forgets the threads and processes that are long gone.
    pub fn exit(&mut self, tid: i32, time: u64) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.exited = Some(time);
            self.exits.push_back((time, tid));
            let pid = thread.pid;
            // They hold its memory open.
            if !self.process(pid).runtimes.is_empty() && self.siblings(pid, tid).is_empty() {
                self.process(pid).runtimes = Default::default();
            }
        }
        self.expire(time);
    }

    /// Forgets idle cgroups, and the threads that are gone. A thread whose exit record was lost
    /// goes when it is missing for the second time: the first time, its last records may still be
    /// on their way.
    pub fn sweep(&mut self, time: u64, mut is_running: impl FnMut(i32, i32) -> bool) {
        self.cgroups.sweep();
        self.early_runtimes.retain(|&pid, _| is_running(pid, pid));
        self.expire(time);
        let gone = self.threads.extract_if(|&tid, thread| {
            let is_missing = tid > 0 && !is_running(thread.pid, tid);
            std::mem::replace(&mut thread.is_missing, is_missing) && is_missing
        });
        let pids: Vec<i32> = gone.map(|(_, thread)| thread.pid).collect();
        pids.into_iter().for_each(|pid| self.release(pid));
        self.processes.retain(|&pid, process| process.threads > 0 || is_running(pid, pid));
    }

    /// Gives `visit` every id that is held here.
    pub fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        self.cgroups.paths().for_each(|path| visit(IdRef::Name(path)));
        self.threads.values_mut().for_each(|thread| thread.visit(visit));
        for process in self.processes.values_mut() {
            process.cmdline.iter_mut().for_each(|line| visit(IdRef::Name(line)));
            // Most mappings of a process that has many are of one object.
            let mut last = NONE;
            let objects =
                process.maps.objects().filter(|&it| std::mem::replace(&mut last, it) != it);
            objects.for_each(|object| visit(IdRef::Object(object)));
        }
    }

    /// Says that the resolver has forgotten its addresses, and has renumbered the names of JIT code.
    pub fn invalidate_caches(&mut self) {
        for process in self.processes.values_mut() {
            process.version = 0;
            process.jit.iter_mut().for_each(|jit| jit.forget_ids());
        }
    }

    fn expire(&mut self, time: u64) {
        let expired = |&mut (then, _): &mut (u64, i32)| time.saturating_sub(then) > EXIT_GRACE;
        while let Some((then, tid)) = self.exits.pop_front_if(expired) {
            if self.threads.get(&tid).is_some_and(|thread| thread.exited == Some(then))
                && let Some(thread) = self.threads.remove(&tid)
            {
                self.release(thread.pid);
            }
        }
    }
}
