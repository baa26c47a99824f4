//! Starts a command, but suspends it before its exec until its counters are open.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::signals::{is_ignored, restore_signals};
use super::tree::{Launched, ProcessTree};
use crate::config::CommandStdio;

/// A forked child that waits. Dropping it ends the child.
pub(crate) struct SuspendedChild {
    pub pid: i32,
    name: OsString,
    tree: ProcessTree,
    go: Option<PipeWriter>,
    /// `Command::spawn` returns only after the exec, so it needs a thread of its own.
    spawner: Option<JoinHandle<io::Result<Child>>>,
}

impl SuspendedChild {
    pub fn fork(
        program: &OsString,
        arguments: &[OsString],
        variables: Vec<(&OsStr, OsString)>,
        stdio: CommandStdio,
    ) -> Result<Self> {
        // Some supervisors ignore SIGCHLD, and then the kernel drops a child's status and its id.
        if is_ignored(libc::SIGCHLD) {
            // SAFETY: this action runs no code.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        }
        let ((mut pid_reader, mut pid_writer), (mut go_reader, go)) = (io::pipe()?, io::pipe()?);
        let go_descriptor = go.as_raw_fd();
        let mut command = Command::new(program);
        command.args(arguments).envs(variables);
        if stdio == CommandStdio::StdoutToStderr {
            command.stdout(io::stderr());
        }
        let tree = ProcessTree::adopting();
        let suspend = move || {
            restore_signals();
            // SAFETY: this is the child's own copy, and nothing in the child uses it.
            unsafe { libc::close(go_descriptor) };
            pid_writer.write_all(&std::process::id().to_ne_bytes())?;
            go_reader
                .read_exact(&mut [0])
                .map_err(|_| io::Error::from_raw_os_error(libc::ECANCELED))
        };
        // SAFETY: `suspend` only makes system calls that are safe after a fork, and allocates
        // nothing.
        unsafe { command.pre_exec(suspend) };
        let spawner = Some(thread::Builder::new().spawn(move || command.spawn())?);
        let mut suspended = Self { pid: 0, name: program.clone(), tree, go: Some(go), spawner };
        let mut pid = [0; 4];
        if pid_reader.read_exact(&mut pid).is_err() {
            return Err(suspended
                .release()
                .err()
                .unwrap_or_else(|| anyhow!("the command ended before it began")));
        }
        suspended.pid = i32::from_ne_bytes(pid);
        Ok(suspended)
    }

    /// Lets the child exec.
    pub fn release(mut self) -> Result<Launched> {
        // If the child is gone already, the spawner tells why.
        let _ = self.go.take().map(|mut go| go.write_all(&[1]));
        let spawned = self.spawner.take().and_then(|spawner| spawner.join().ok());
        let name = self.name.display();
        match spawned.context("the command could not be started")? {
            Ok(child) => Ok(Launched::new(child.id() as i32, std::mem::take(&mut self.tree))),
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

impl Drop for SuspendedChild {
    fn drop(&mut self) {
        self.go = None;
        drop(self.spawner.take().map(JoinHandle::join));
    }
}
