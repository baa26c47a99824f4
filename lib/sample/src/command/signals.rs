//! Which signals this process was started with ignored, so that a command gets them the same way.

use std::sync::atomic::{AtomicBool, Ordering};

/// The signals whose handling is changed in this process.
const SIGNALS: [libc::c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE, libc::SIGCHLD];

static WAS_IGNORED: [AtomicBool; 5] = [const { AtomicBool::new(false) }; 5];

/// Whether this process was started with one of those signals ignored.
pub fn is_ignored(signal: libc::c_int) -> bool {
    SIGNALS.iter().zip(&WAS_IGNORED).any(|it| *it.0 == signal && it.1.load(Ordering::Relaxed))
}

/// Runs before `main`, because Rust's start-up code ignores SIGPIPE and forgets how it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGNALS: extern "C" fn() = {
    extern "C" fn note() {
        for (signal, ignored) in SIGNALS.into_iter().zip(&WAS_IGNORED) {
            // SAFETY: all zeros is a valid `sigaction`, and a null new action changes nothing.
            let action = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &raw mut action);
                action
            };
            ignored.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
        }
    }
    note
};

/// Sets the signals as they were at the start. It is safe to call between a fork and an exec.
pub(super) fn restore_signals() {
    for (signal, ignored) in SIGNALS.into_iter().zip(&WAS_IGNORED) {
        let action = if ignored.load(Ordering::Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
        // SAFETY: neither action runs any code.
        unsafe { libc::signal(signal, action) };
    }
}
