//! Running processes that are sampled without being named: descendants, or those of a user.

use std::ffi::CString;
use std::io;

use anyhow::{Context, Result};
use perfpipe_counters::proc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Others {
    /// Whether the descendants of the sampled processes are.
    pub subprocesses: bool,
    pub user: Option<u32>,
}

impl Others {
    /// The id of the user with this name or number.
    pub fn find_user(name: &str) -> Result<u32> {
        let by_name = CString::new(name).ok().and_then(|name| {
            // SAFETY: the name ends in a null. The entry is read at once, while the flags are parsed
            // and no other thread looks one up.
            unsafe { libc::getpwnam(name.as_ptr()).as_ref().map(|entry| entry.pw_uid) }
        });
        by_name.or(name.parse().ok()).context("there is no such user; `id -un` prints your name")
    }

    /// Those that go with the named processes now, and how many more this user may not sample.
    pub(crate) fn list(self, named: &[i32]) -> (Vec<i32>, usize) {
        let mut pids = if self.user.is_some() { proc::processes() } else { Vec::new() };
        pids.retain(|&pid| proc::user(pid) == self.user);
        if self.subprocesses {
            pids = proc::with_descendants([&pids, named].concat());
        }
        pids.sort_unstable();
        pids.dedup();
        let mut denied = 0;
        // Reading this link takes the permission that sampling does. A kernel thread has none.
        pids.retain(|&pid| {
            let program = std::fs::read_link(format!("{}/exe", proc::live_folder(pid)));
            denied += usize::from(
                program.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied),
            );
            program.is_ok() && pid as u32 != std::process::id()
        });
        (pids, denied)
    }

    /// Says what is left out, of all that belongs to the named processes.
    pub(crate) fn warn_of_the_rest(self, named: &[i32], sampled: &[i32]) {
        let is_missing =
            |child: &i32| !sampled.contains(child) && *child as u32 != std::process::id();
        let mut parents = named.iter().filter_map(|&task| proc::process_of(task));
        if !self.subprocesses
            && let Some(parent) = parents.find(|&pid| proc::children(pid).iter().any(is_missing))
        {
            log::warn!(
                "process {parent} has children already, which are sampled only with --subprocesses"
            );
        }
        match self.list(named).1 {
            0 => {}
            1 => log::warn!("1 process is left out, since only root may sample it"),
            denied => {
                log::warn!("{denied} processes are left out, since only root may sample them")
            }
        }
    }
}
