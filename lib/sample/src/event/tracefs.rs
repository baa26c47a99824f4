//! Tracepoints, as tracefs lists them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::list::{entries, matches};
use super::{Code, EventSpec, Lacking, TRACEPOINT};
use crate::procfs;

pub(crate) struct Tracefs(pub PathBuf);

fn unreadable(root: &Path) -> Lacking {
    Lacking(format!(
        "tracepoints are listed in {0}, which this user cannot read; run as root, or open it to \
         your group: `sudo mount -o remount,gid=$(id -g),mode=750 {0}`",
        root.display()
    ))
}

impl Tracefs {
    pub fn find() -> Result<Self, Lacking> {
        let mut closed = None;
        for mount in procfs::mounts() {
            let root = match mount.kind.as_str() {
                "tracefs" => mount.point,
                "debugfs" => mount.point.join("tracing"),
                _ => continue,
            };
            match fs::read_dir(root.join("events")) {
                Ok(_) => return Ok(Self(root)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    closed = closed.or(Some(root));
                }
                Err(_) => {}
            }
        }
        let absent = "tracepoints need tracefs, which is not mounted; run \
                      `sudo mount -t tracefs nodev /sys/kernel/tracing`";
        Err(closed.map_or(Lacking(absent.to_owned()), |root| unreadable(&root)))
    }

    /// Each `subsystem:event` that the two patterns match.
    pub fn names(&self, subsystem: &str, event: &str) -> Vec<String> {
        let events = self.0.join("events");
        let mut names = Vec::new();
        // The tracers' own records are there too, and most cannot be opened.
        let is_wanted = |it: &String| matches(subsystem, it) && (it != "ftrace" || it == subsystem);
        for subsystem in entries(&events).into_iter().filter(is_wanted) {
            let folder = events.join(&subsystem);
            let is_wanted = |it: &String| matches(event, it) && folder.join(it).is_dir();
            let found = entries(&folder).into_iter().filter(is_wanted);
            names.extend(found.map(|event| format!("{subsystem}:{event}")));
        }
        names
    }

    /// The tracepoint with one of those names.
    pub fn event(&self, name: &str) -> Result<EventSpec> {
        let path = self.0.join("events").join(name.replacen(':', "/", 1)).join("format");
        let format = fs::read(path).map_err(|_| unreadable(&self.0))?;
        let format = String::from_utf8_lossy(&format).into_owned();
        let id = format.lines().find_map(|line| line.strip_prefix("ID:")?.trim().parse().ok());
        let id = id.ok_or_else(|| Lacking(format!("tracefs gives `{name}` no id to open")))?;
        Ok(EventSpec { format: Some(format), ..EventSpec::new(name, Code::new((TRACEPOINT, id))) })
    }
}
