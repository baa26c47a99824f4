//! A running command and all that it has started, orphans included.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use perfpipe_counters::proc;
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};

/// The CPU time of a process's own threads, in nanoseconds. Anyone may read that.
pub(crate) fn own_time(pid: i32) -> u64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to locals. `time` stays 0 if the process has gone.
    unsafe {
        if libc::clock_getcpuclockid(pid, &raw mut clock) == 0 {
            libc::clock_gettime(clock, &raw mut time);
        }
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The CPU time of these processes and their descendants, living or waited for. Parents are read
/// first, so a child that ends meanwhile is missed rather than counted twice.
pub(crate) fn tree_time(pids: Vec<i32>) -> u64 {
    let time = |pid| own_time(pid) + proc::children_time(pid);
    proc::with_descendants(pids).into_iter().map(time).sum()
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub user: u64,
    pub system: u64,
    /// The most resident bytes of any one process.
    pub max_rss: u64,
}

#[derive(Default)]
pub(crate) struct ProcessTree {
    command: i32,
    status: Option<ExitStatus>,
    /// Children that a shell gave this process before it ran, as for `2> >(tee log)`.
    unrelated: Vec<i32>,
    /// That of the members that have been waited for.
    pub reaped: Usage,
    has_children: bool,
}

impl ProcessTree {
    /// Makes this process the parent of the orphans to come, so that they can be found and timed.
    pub fn adopting() -> Self {
        let _ = set_child_subreaper(Some(getpid()));
        Self { unrelated: own_children(), has_children: true, ..Self::default() }
    }

    fn reap(&mut self) {
        loop {
            // SAFETY: all zeros is a valid `rusage`, and both pointers are to locals.
            let (pid, status, usage) = unsafe {
                let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
                (libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut usage), status, usage)
            };
            if pid <= 0 {
                self.has_children = pid == 0;
                return;
            }
            let time =
                |it: libc::timeval| it.tv_sec as u64 * 1_000_000_000 + it.tv_usec as u64 * 1000;
            if self.unrelated.extract_if(.., |it| *it == pid).count() == 0 {
                self.reaped.user += time(usage.ru_utime);
                self.reaped.system += time(usage.ru_stime);
                self.reaped.max_rss = self.reaped.max_rss.max(usage.ru_maxrss as u64 * 1024);
            }
            if pid == self.command && self.status.is_none() {
                self.status = Some(ExitStatus::from_raw(status));
            }
        }
    }

    /// The command's status, once it has exited.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.reap();
        self.status
    }

    /// The members whose parent is this process.
    fn roots(&self) -> Vec<i32> {
        let mut roots = if self.has_children { own_children() } else { Vec::new() };
        roots.retain(|pid| !self.unrelated.contains(pid) && *pid != self.command);
        roots.extend(self.status.is_none().then_some(self.command));
        roots
    }

    pub fn living(&mut self) -> Vec<i32> {
        self.reap();
        proc::with_descendants(self.roots())
    }

    /// In nanoseconds.
    pub fn cpu_time(&mut self) -> u64 {
        self.reap();
        self.reaped.user + self.reaped.system + tree_time(self.roots())
    }
}

fn own_children() -> Vec<i32> {
    proc::children(getpid().as_raw_pid())
}

/// The tree, shared by the thread that samples it and the one that waits for its end.
#[derive(Clone)]
pub(crate) struct SharedTree(Arc<Mutex<ProcessTree>>);

impl SharedTree {
    pub fn lock(&self) -> MutexGuard<'_, ProcessTree> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A running command. Dropping it ends the command.
pub struct Launched(pub(crate) SharedTree);

impl Launched {
    pub(crate) fn new(command: i32, tree: ProcessTree) -> Self {
        Self(SharedTree(Arc::new(Mutex::new(ProcessTree { command, ..tree }))))
    }

    /// The command's status if it ends by itself within `grace`. Otherwise it and what it started
    /// get SIGTERM, and it is waited for.
    pub fn end(&mut self, grace: Duration) -> io::Result<Option<ExitStatus>> {
        let (mut tree, deadline) = (self.0.lock(), Instant::now() + grace);
        let mut is_terminated = false;
        while tree.status().is_none() && tree.has_children {
            if !is_terminated && Instant::now() >= deadline {
                log::warn!("the command was still running, and is terminated with SIGTERM");
                // A shell does not pass the signal on.
                for pid in tree.living().into_iter().filter_map(Pid::from_raw) {
                    match kill_process(pid, Signal::TERM) {
                        Err(error) if pid.as_raw_pid() == tree.command => {
                            return Err(error.into());
                        }
                        _ => is_terminated = true,
                    }
                }
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(tree.status.filter(|_| !is_terminated))
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        drop(self.end(Duration::ZERO));
    }
}
