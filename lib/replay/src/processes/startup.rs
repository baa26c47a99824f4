//! The frames of the C library that start a process or a thread. Most distributions build them
//! without frame pointers, so the kernel's chain ends at the first. They have but one caller each,
//! so one unwound stack tells the rest for the whole process.

/// `__libc_start_call_main`, `__libc_start_main` and `_start`.
pub(crate) const MAX_FRAMES: usize = 3;

/// A process has a few roots, whatever its tables say.
const MAX_ROOTS: usize = 16;

/// Each list ends with a root.
#[derive(Clone, Default)]
pub(crate) struct StartupFrames(Vec<Vec<u64>>);

impl StartupFrames {
    /// The return addresses beyond this one.
    pub fn beyond(&self, address: u64) -> Option<&[u64]> {
        self.0.iter().find_map(|list| Some(&list[list.iter().position(|&it| it == address)? + 1..]))
    }

    /// Takes return addresses up to a root.
    pub fn learn(&mut self, addresses: impl Iterator<Item = u64> + Clone) {
        let is_new = addresses.clone().next().is_some_and(|first| self.beyond(first).is_none());
        if is_new && self.0.len() < MAX_ROOTS {
            self.0.push(addresses.collect());
        }
    }
}
