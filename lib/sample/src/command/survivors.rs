//! What a command leaves running is sampled for as long as it works. A daemon that only waits must
//! not keep the recording open.

use std::time::{Duration, Instant};

use perfpipe_counters::proc;

use super::tree::ProcessTree;

/// They are idle once they have used less than this much CPU time in one `WINDOW`.
const IDLE: Duration = Duration::from_millis(50);
const WINDOW: Duration = Duration::from_secs(1);

pub(crate) struct Survivors {
    /// When the window began, and the tree's CPU time then.
    window: (Instant, u64),
    is_announced: bool,
}

impl Survivors {
    /// Once the command has exited.
    pub fn new(tree: &mut ProcessTree) -> Self {
        Self { window: (Instant::now(), tree.cpu_time()), is_announced: false }
    }

    pub fn are_done(&mut self, tree: &mut ProcessTree) -> bool {
        let living = tree.living();
        if living.is_empty() || self.window.0.elapsed() < WINDOW {
            return living.is_empty();
        }
        let (_, before) = std::mem::replace(&mut self.window, (Instant::now(), tree.cpu_time()));
        let is_idle = Duration::from_nanos(self.window.1.saturating_sub(before)) < IDLE;
        if !is_idle && !std::mem::replace(&mut self.is_announced, true) {
            log::warn!(
                "the command has exited, but {} is still at work, and is sampled until it ends or \
                 idles; Ctrl-C or --duration ends that",
                describe(&living)
            );
        }
        is_idle
    }
}

/// Names those that still run when the sampling ends.
pub(crate) fn warn_of_survivors(living: &[i32]) {
    if !living.is_empty() {
        log::warn!("{} outlives the command, and is no longer sampled", describe(living));
    }
}

fn describe(living: &[i32]) -> String {
    let name = proc::thread_name(living[0], living[0]).unwrap_or_default();
    let more =
        if living.len() > 1 { format!(", with {} more", living.len() - 1) } else { String::new() };
    format!("`{name}` (process {}{more})", living[0])
}
