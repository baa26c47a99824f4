//! The runtime's documented diagnostics protocol, over the socket that every .NET process has.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use perfpipe_counters::proc;
use rustix::net::sockopt::{Timeout, set_socket_timeout, socket_peercred};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with};

use crate::leftovers::Folder;

const MAGIC: &[u8] = b"DOTNET_IPC_V1\0";

/// A command is a set and an id.
const ENABLE_PERF_MAP: [u8; 2] = [4, 5];
const DISABLE_PERF_MAP: [u8; 2] = [4, 6];
const OK: [u8; 2] = [0xff, 0];

/// The answer comes once the earlier methods are listed. Samples queue up meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

pub enum PerfMap {
    Off,
    /// Only the jitdump has the methods that were compiled ahead of time.
    WithJitdump,
}

pub struct Channel {
    pid: i32,
    folder: Folder,
    name: String,
}

impl Channel {
    /// `own` is the id that the process has in its own namespace.
    pub fn find(pid: i32, own: i32) -> Option<Self> {
        let root = proc::live_folder(pid);
        let variables = proc::environment(pid).unwrap_or_default();
        let chosen = variables.split(|&it| it == 0).find_map(|it| it.strip_prefix(b"TMPDIR="));
        let folder = OsStr::from_bytes(chosen.filter(|it| !it.is_empty()).unwrap_or(b"/tmp"));
        let base = if folder.as_bytes().starts_with(b"/") { "root" } else { "cwd" };
        let folder = Folder::open(format!("{root}/{base}/{}/", folder.display()))?;
        // The time at which the process began tells its socket from those of earlier ones.
        let name = format!("dotnet-diagnostic-{own}-{}-socket", proc::start_ticks(pid)?);
        Path::new(&folder.path(&name)).exists().then_some(Self { pid, folder, name })
    }

    pub fn set_perf_map(&self, state: PerfMap) -> io::Result<()> {
        match state {
            PerfMap::Off => self.request(DISABLE_PERF_MAP, &[]),
            PerfMap::WithJitdump => self.request(ENABLE_PERF_MAP, &1u32.to_le_bytes()),
        }
    }

    fn request(&self, command: [u8; 2], payload: &[u8]) -> io::Result<()> {
        let socket =
            socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        for kind in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, kind, Some(PATIENCE))?;
        }
        connect(&socket, &SocketAddrUnix::new(self.folder.path(&self.name))?)?;
        // Anyone can put a socket, or a link to one, in that folder.
        if socket_peercred(&socket)?.pid.as_raw_pid() != self.pid {
            return Err(io::Error::other("its diagnostics socket is another process's"));
        }
        let size = (MAGIC.len() + 6 + payload.len()) as u16;
        let mut stream = UnixStream::from(socket);
        stream.write_all(&[MAGIC, &size.to_le_bytes(), &command, &[0, 0], payload].concat())?;
        let mut answer = [0; 24];
        stream.read_exact(&mut answer)?;
        match answer[16..18] == OK && answer[20..] == [0; 4] {
            true => Ok(()),
            false => Err(io::Error::other("it is older than .NET 8, or has refused")),
        }
    }
}
