//! The column `cgroup`.

use foldhash::HashMap;
use perfpipe_table::intern::NONE;

use crate::replay::Replay;

/// No record tells that a cgroup is gone. With more than these, the idle ones are forgotten.
const MOST: usize = 1 << 14;

/// By the kernel's id, the id of each path and whether it was sampled or made since the last sweep.
#[derive(Default)]
pub(crate) struct Cgroups(HashMap<u64, (u32, bool)>);

impl Cgroups {
    pub fn sweep(&mut self) {
        let has_room = self.0.len() <= MOST;
        self.0.retain(|_, (_, is_used)| std::mem::take(is_used) || has_room);
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut u32> {
        self.0.values_mut().map(|(path, _)| path)
    }
}

impl Replay {
    /// Gives the path of a cgroup, as its record does.
    pub fn name_cgroup(&mut self, id: u64, path: &str) {
        self.cgroups.0.insert(id, (self.names.intern(path), true));
    }

    /// The id of the path of the cgroup that a sample names, or else of the thread's last.
    pub(crate) fn cgroup(&mut self, (pid, tid): (i32, i32), id: Option<u64>) -> Option<u32> {
        if !self.columns.cgroup {
            return None;
        }
        let thread = self.tasks.thread(pid, tid);
        let named = id.and_then(|id| self.cgroups.0.get_mut(&id)).map(|(path, is_used)| {
            *is_used = true;
            *path
        });
        let last = thread.cgroup.filter(|&(last, _)| id.is_none_or(|id| id == last));
        // What the host says is not kept for other threads: this one may have moved since.
        let path = named.or(last.map(|(_, path)| path)).unwrap_or_else(|| {
            self.names.intern_optional(self.resolver.host.cgroup_of(pid, tid).as_deref())
        });
        thread.cgroup = Some((id.or(last.map(|(id, _)| id)).unwrap_or(0), path));
        (path != NONE).then_some(path)
    }
}
