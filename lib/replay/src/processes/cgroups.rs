//! The paths of cgroups, by the kernel's ids for them.

use foldhash::HashMap;

/// No record tells that a cgroup is gone. With more than these, the idle ones are forgotten.
const MAX_CGROUPS: usize = 1 << 14;

/// For each cgroup, the id of its path and whether it was sampled or made since the last sweep.
#[derive(Default)]
pub(super) struct CgroupPaths(HashMap<u64, (u32, bool)>);

impl CgroupPaths {
    pub fn insert(&mut self, id: u64, path: u32) {
        self.0.insert(id, (path, true));
    }

    /// Also marks the cgroup as used.
    pub fn get(&mut self, id: u64) -> Option<u32> {
        let (path, is_used) = self.0.get_mut(&id)?;
        *is_used = true;
        Some(*path)
    }

    pub fn sweep(&mut self) {
        let has_room = self.0.len() <= MAX_CGROUPS;
        self.0.retain(|_, (_, is_used)| std::mem::take(is_used) || has_room);
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut u32> {
        self.0.values_mut().map(|(path, _)| path)
    }
}
