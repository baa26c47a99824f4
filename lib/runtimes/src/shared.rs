//! What the runtimes of one recording share, across processes and threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;

use crate::bpf::Capturer;
use crate::leftovers::Leftovers;

#[derive(Default)]
pub struct Shared {
    /// Whether samples have stacks.
    pub(crate) has_stacks: bool,
    /// Whether every sampled process has the [`environment`](crate::environment) of a command.
    pub(crate) has_added_flags: bool,
    pub(crate) capturer: Option<Capturer>,
    leftovers: Mutex<Leftovers>,
    /// The topics that have had their warning.
    warned: Mutex<HashSet<String>>,
}

impl Shared {
    pub fn new(has_stacks: bool, has_added_flags: bool, capturer: Option<Capturer>) -> Self {
        Self { has_stacks, has_added_flags, capturer, ..Self::default() }
    }

    pub fn capturer(&self) -> Option<&Capturer> {
        self.capturer.as_ref()
    }

    /// Undoes what the recording has made runtimes do, and removes the files that they wrote for it.
    pub fn clean_up(&self) {
        self.leftovers().remove_all();
    }

    pub(crate) fn leftovers(&self) -> MutexGuard<'_, Leftovers> {
        self.leftovers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives only the first warning on a topic, however many processes it holds for.
    pub(crate) fn warn_once(&self, topic: &str, warning: impl FnOnce() -> String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if !warned.contains(topic) {
            warned.insert(topic.to_owned());
            log::warn!("{}", warning());
        }
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Shared").finish_non_exhaustive()
    }
}
