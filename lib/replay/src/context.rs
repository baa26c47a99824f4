//! The parts of a replay that samples, waits and losses all change.

use crate::columns::batch::BatchBuilder;
use crate::columns::row::Scalars;
use crate::frames::resolver::Resolver;
use crate::heap::Heap;
use crate::processes::Processes;

pub(crate) struct Context {
    pub processes: Processes,
    pub resolver: Resolver,
    pub batch: BatchBuilder,
    /// `None` unless allocations are sampled.
    pub heap: Option<Heap>,
}

impl Context {
    /// The optional values that all rows of this thread have. `cgroup` is the id that a sample names.
    #[inline]
    pub fn thread_values(&mut self, task: (i32, i32), cgroup: Option<u64>) -> Scalars {
        let (host, columns) = (&mut *self.resolver.host, &self.batch.columns);
        let cgroup = columns.cgroup.then(|| self.processes.cgroup(task, cgroup, host)).flatten();
        let process = columns.ppid.then(|| self.processes.find(task.0)).flatten();
        let (ppid, cmdline) = process.map_or((None, None), |it| (it.parent, it.cmdline));
        Scalars { cgroup, ppid, cmdline, ..Scalars::default() }
    }
}
