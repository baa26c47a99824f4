//! The frames of the C library that start a process or a thread. Most distributions build them
//! without frame pointers, so the kernel's chain ends at the first. They have but one caller each,
//! so one unwound stack tells the rest for the whole process.

use super::Caller;

/// `__libc_start_call_main`, `__libc_start_main` and `_start`.
pub(super) const MAX_FRAMES: usize = 3;

/// A process has a few roots, whatever its tables say.
const MAX_ROOTS: usize = 16;

/// Each list ends with a root.
#[derive(Clone, Default)]
pub(crate) struct StartupFrames(Vec<Vec<u64>>);

impl StartupFrames {
    /// The return addresses beyond this one.
    pub(super) fn beyond(&self, address: u64) -> Option<&[u64]> {
        self.0.iter().find_map(|list| Some(&list[list.iter().position(|&it| it == address)? + 1..]))
    }

    pub(super) fn learn(&mut self, callers: &[Caller]) {
        if callers.len() > 1
            && self.0.len() < MAX_ROOTS
            && self.beyond(callers[0].address).is_none()
        {
            self.0.push(callers.iter().map(|caller| caller.address).collect());
        }
    }
}
