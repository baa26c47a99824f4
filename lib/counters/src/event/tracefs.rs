//! Tracepoints, as tracefs lists them.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::Result;
use perfpipe_perf::generic::TRACEPOINT;

use super::code::EventCode;
use super::patterns::matches_glob;
use super::spec::EventSpec;
use super::unavailable::Unavailable;
use crate::proc;
use crate::proc::folder_entries;

pub(crate) struct Tracefs {
    pub root: PathBuf,
    /// Where tracefs is not mounted, a mount of it that belongs to no folder.
    _mount: Option<OwnedFd>,
}

pub(crate) fn path_of(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

fn mount_privately() -> io::Result<OwnedFd> {
    const CLOEXEC: libc::c_long = 1;
    const CREATE: libc::c_long = 6;
    const NONE: libc::c_long = 0;
    let checked = |it| if it < 0 { Err(io::Error::last_os_error()) } else { Ok(it as i32) };
    // SAFETY: the only pointer is to a string with a NUL, and each descriptor is new.
    unsafe {
        let opened = libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC);
        let context = OwnedFd::from_raw_fd(checked(opened)?);
        checked(libc::syscall(libc::SYS_fsconfig, opened, CREATE, NONE, NONE, NONE))?;
        let mount = checked(libc::syscall(libc::SYS_fsmount, opened, CLOEXEC, NONE))?;
        drop(context);
        Ok(OwnedFd::from_raw_fd(mount))
    }
}

fn unreadable(root: &Path) -> Unavailable {
    Unavailable(format!(
        "tracepoints are listed in {0}, which this user cannot read; run as root, or open it to \
         your group: `sudo mount -o remount,gid=$(id -g),mode=750 {0}`",
        root.display()
    ))
}

impl Tracefs {
    pub fn find() -> Result<Self, Unavailable> {
        let mut closed = None;
        for mount in proc::mounts() {
            let root = match mount.fs_type.as_str() {
                "tracefs" => mount.mount_point,
                "debugfs" => mount.mount_point.join("tracing"),
                _ => continue,
            };
            match fs::read_dir(root.join("events")) {
                Ok(_) => return Ok(Self { root, _mount: None }),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    closed = closed.or(Some(root));
                }
                Err(_) => {}
            }
        }
        if let Ok(mount) = mount_privately() {
            return Ok(Self { root: path_of(&mount), _mount: Some(mount) });
        }
        let absent = "tracepoints need tracefs, which is not mounted; run \
                      `sudo mount -t tracefs nodev /sys/kernel/tracing`";
        Err(closed.map_or(Unavailable(absent.to_owned()), |root| unreadable(&root)))
    }

    /// Each `subsystem:event` that the two patterns match.
    pub fn names(&self, subsystem: &str, event: &str) -> Vec<String> {
        let events = self.root.join("events");
        let mut names = Vec::new();
        // The tracers' own records are there too, and most cannot be opened.
        let is_wanted =
            |it: &String| matches_glob(subsystem, it) && (it != "ftrace" || it == subsystem);
        for subsystem in folder_entries(&events).into_iter().filter(is_wanted) {
            let folder = events.join(&subsystem);
            let is_wanted = |it: &String| matches_glob(event, it) && folder.join(it).is_dir();
            let found = folder_entries(&folder).into_iter().filter(is_wanted);
            names.extend(found.map(|event| format!("{subsystem}:{event}")));
        }
        names
    }

    /// The tracepoint with one of those names.
    pub fn event(&self, name: &str) -> Result<EventSpec> {
        let path = self.root.join("events").join(name.replacen(':', "/", 1)).join("format");
        let format = fs::read(path).map_err(|_| unreadable(&self.root))?;
        let format = String::from_utf8_lossy(&format).into_owned();
        let id = format.lines().find_map(|line| line.strip_prefix("ID:")?.trim().parse().ok());
        let id = id.ok_or_else(|| Unavailable(format!("tracefs gives `{name}` no id to open")))?;
        Ok(EventSpec {
            format: Some(format),
            ..EventSpec::new(name, EventCode::new((TRACEPOINT, id)))
        })
    }
}
