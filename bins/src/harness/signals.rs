//! Ctrl-C ends the sampling, not the report.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use perfpipe_sample::is_ignored;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{emulate_default_handler, register};

/// `timeout` and `sudo` deliver one signal twice in quick succession, which is not a second one.
const ECHO: Duration = Duration::from_millis(250);

static HAS_STOOD_DOWN: AtomicBool = AtomicBool::new(false);

/// Leaves every later signal to the stage, which has a terminal to restore before it ends.
pub fn stand_down() {
    HAS_STOOD_DOWN.store(true, Ordering::Relaxed);
}

/// Makes the first SIGINT or SIGTERM set the flag and nothing more. A later one ends the process.
/// SIGHUP only ever sets the flag, since a closed terminal sends several, and under `nohup` it stays
/// ignored.
pub fn outlive_first(flag: &Arc<AtomicBool>) -> Result<()> {
    /// When the first came, in nanoseconds since `began`, or 0.
    static FIRST: AtomicU64 = AtomicU64::new(0);
    let began = Instant::now();
    if !is_ignored(SIGHUP) {
        signal_hook::flag::register(SIGHUP, Arc::clone(flag))?;
    }
    for signal in [SIGINT, SIGTERM] {
        let flag = Arc::clone(flag);
        let handle = move || {
            flag.store(true, Ordering::Relaxed);
            let now = began.elapsed().as_nanos().max(1) as u64;
            if let Err(first) = FIRST.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed)
                && Duration::from_nanos(now.saturating_sub(first)) >= ECHO
                && !HAS_STOOD_DOWN.load(Ordering::Relaxed)
            {
                drop(emulate_default_handler(signal));
            }
        };
        // SAFETY: the handler reads the clock, sets atomics and raises a signal, all of which are
        // safe in one.
        unsafe { register(signal, handle) }?;
    }
    Ok(())
}
