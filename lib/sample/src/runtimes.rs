//! Readies a session for language runtimes, and cleans up after them.

use std::ffi::OsString;
use std::sync::Arc;

use perfpipe_counters::CounterOptions;
use perfpipe_runtimes::{Capturer, Shared, environment};

use crate::config::{Config, Target};
use crate::rings::Ring;

/// The variables that the command gets.
pub(crate) fn variables(config: &Config) -> Vec<(&'static str, OsString)> {
    let is_sampled = !config.no_runtimes && !matches!(config.target, Target::Tasks { .. });
    if is_sampled { environment(&config.command) } else { Vec::new() }
}

/// When it is dropped, the files that runtimes wrote for the session are removed.
pub(crate) struct Runtimes(pub Arc<Shared>);

impl Runtimes {
    /// `None` if they are not wanted.
    pub fn new(
        config: &Config,
        has_stacks: bool,
        rings: &mut [Ring],
        options: &CounterOptions,
    ) -> Option<Self> {
        if config.no_runtimes {
            return None;
        }
        let cpus = rings.iter().map(|ring| ring.cpu + 1).max().filter(|_| has_stacks);
        // Without the privilege, frames are read from outside.
        let capturer = cpus.and_then(|cpus| Capturer::new(cpus).ok());
        let capturer = capturer
            .filter(|it| rings.iter_mut().all(|ring| ring.take_captures(it, options).is_ok()));
        let has_added_flags = config.target == Target::Command && !variables(config).is_empty();
        Some(Self(Arc::new(Shared::new(has_stacks, has_added_flags, capturer))))
    }
}

impl Drop for Runtimes {
    fn drop(&mut self) {
        self.0.clean_up();
    }
}
