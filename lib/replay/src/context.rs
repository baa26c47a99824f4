//! The parts of a replay that samples, waits and losses all change.

use crate::columns::batch::BatchBuilder;
use crate::frames::resolver::Resolver;
use crate::processes::Processes;

pub(crate) struct Context {
    pub processes: Processes,
    pub resolver: Resolver,
    pub batch: BatchBuilder,
}

impl Context {
    /// The value of the column `cgroup`, if there is that column. `id` is the one that a sample
    /// names.
    #[inline]
    pub fn cgroup(&mut self, task: (i32, i32), id: Option<u64>) -> Option<u32> {
        let host = &mut *self.resolver.host;
        self.batch.columns.cgroup.then(|| self.processes.cgroup(task, id, host))?
    }
}
