//! Starts a command, but holds it before its exec until its counters are open.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use crate::Launched;
use crate::family::Family;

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

/// A forked child that waits. Dropping it ends the child.
pub(crate) struct Held {
    pub pid: i32,
    name: OsString,
    family: Family,
    go: Option<PipeWriter>,
    /// `Command::spawn` returns only after the exec, so it needs a thread of its own.
    spawner: Option<JoinHandle<io::Result<Child>>>,
}

impl Held {
    /// With `shares_stdout` the command keeps its standard output, and otherwise gets standard error
    /// for it.
    pub fn fork(program: &OsString, arguments: &[OsString], shares_stdout: bool) -> Result<Self> {
        // Some supervisors ignore SIGCHLD, and then the kernel drops a child's status and its id.
        if is_ignored(libc::SIGCHLD) {
            // SAFETY: this action runs no code.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        }
        let ((mut pid_reader, mut pid_writer), (mut go_reader, go)) = (io::pipe()?, io::pipe()?);
        let go_descriptor = go.as_raw_fd();
        let mut command = Command::new(program);
        command.args(arguments);
        if !shares_stdout {
            command.stdout(io::stderr());
        }
        let family = Family::adopting();
        let hold = move || {
            for (signal, ignored) in SIGNALS.into_iter().zip(&WAS_IGNORED) {
                let action =
                    if ignored.load(Ordering::Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
                // SAFETY: neither action runs any code.
                unsafe { libc::signal(signal, action) };
            }
            // SAFETY: this is the child's own copy, and nothing in the child uses it.
            unsafe { libc::close(go_descriptor) };
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            go_reader
                .read_exact(&mut [0])
                .map_err(|_| io::Error::from_raw_os_error(libc::ECANCELED))
        };
        // SAFETY: `hold` only makes system calls that are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(hold) };
        let spawner = Some(thread::spawn(move || command.spawn()));
        let mut held = Self { pid: 0, name: program.clone(), family, go: Some(go), spawner };
        let mut pid = [0; 4];
        if pid_reader.read_exact(&mut pid).is_err() {
            return Err(held
                .release()
                .err()
                .unwrap_or_else(|| anyhow!("the command ended before it began")));
        }
        held.pid = i32::from_ne_bytes(pid);
        Ok(held)
    }

    /// Lets the child exec.
    pub fn release(mut self) -> Result<Launched> {
        // If the child is gone already, the spawner tells why.
        let _ = self.go.take().map(|mut go| go.write_all(&[1]));
        let spawned = self.spawner.take().and_then(|spawner| spawner.join().ok());
        let name = self.name.display();
        match spawned.context("the command could not be started")? {
            Ok(child) => Ok(Launched::new(child.id() as i32, std::mem::take(&mut self.family))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(anyhow!("cannot run `{name}`: command not found; check its name and PATH"))
            }
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                Err(error).context(format!("cannot run `{name}`"))
            }
            Err(error) => {
                Err(anyhow!("cannot run `{name}`: {error}; check that it is an executable file"))
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.go = None;
        drop(self.spawner.take().map(JoinHandle::join));
    }
}
