//! Defines uprobes as tracepoints for as long as sampling lasts.
//!
//! The kernel's `uprobe` PMU needs no definition, but cannot be inherited: it looks for the path in
//! the memory of the process that forks, and makes the fork fail.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use rustix::process::geteuid;
use rustix::time::{ClockId, clock_gettime};

use crate::event::spec::{EventSpec, Group};
use crate::event::tracefs::{Tracefs, path_of};
use crate::event::uprobe::Uprobe;
use crate::proc;

const PREFIX: &str = "perfpipe_";

/// Dropping it removes the definitions, which the kernel allows once their counters are closed.
pub struct UprobeDefinitions {
    tracefs: Tracefs,
    defined: Vec<String>,
}

impl UprobeDefinitions {
    /// Gives each uprobe its `config`. Without any, there is nothing to keep.
    pub fn define(groups: &mut [Group]) -> Result<Option<Self>> {
        let events = groups.iter_mut().flat_map(|group| &mut group.members);
        let mut probes = None;
        for event in events.filter(|event| event.uprobe.is_some()) {
            let name = event.name();
            let refusal = |error: io::Error| match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    anyhow!("the uprobe {name} needs root; run with sudo")
                }
                io::ErrorKind::NotFound | io::ErrorKind::Unsupported => {
                    anyhow!("{name} needs a kernel with uprobe events, and tracefs mounted")
                }
                _ => anyhow!("the kernel cannot put a probe at {name}: {error}"),
            };
            let mut all = probes.take().map_or_else(Self::open, Ok).map_err(refusal)?;
            all.add(event).map_err(refusal)?;
            probes = Some(all);
        }
        Ok(probes)
    }

    fn open() -> io::Result<Self> {
        let unavailable = if geteuid().is_root() {
            io::ErrorKind::NotFound
        } else {
            io::ErrorKind::PermissionDenied
        };
        let probes =
            Self { tracefs: Tracefs::find().map_err(|_| unavailable)?, defined: Vec::new() };
        probes.remove_abandoned()?;
        Ok(probes)
    }

    /// Those of a psample that was killed. One that is in use cannot be removed.
    fn remove_abandoned(&self) -> io::Result<()> {
        let list = fs::read(self.tracefs.root.join("uprobe_events"))?;
        for line in String::from_utf8_lossy(&list).lines() {
            let name = line.split([':', ' ']).nth(1).unwrap_or_default();
            let owner = name.strip_prefix(PREFIX).and_then(|rest| rest.split(['_', '/']).next());
            if proc::is_own_namespace()
                && owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists())
            {
                let _ = self.command(&format!("-:{name}"));
            }
        }
        Ok(())
    }

    pub fn add(&mut self, event: &mut EventSpec) -> io::Result<()> {
        let Some(Uprobe { path, offsets, on_return }) = &event.uprobe else { return Ok(()) };
        // Containers share the list, and may share a process id.
        let (pid, time) = (std::process::id(), clock_gettime(ClockId::Monotonic));
        let name = format!("{PREFIX}{pid}_{:x}{:08x}/probe", time.tv_sec, time.tv_nsec);
        // The list cannot hold a path with a space.
        let file = File::open(path)?;
        let (kind, path) = (if *on_return { 'r' } else { 'p' }, path_of(&file));
        let fields = match (event.entry_of, cfg!(target_arch = "aarch64")) {
            (None, _) => "",
            (Some(_), false) => " sp=$stack:u64 caller=$stack0:u64",
            (Some(_), true) => " sp=$stack:u64 caller=%x30:u64",
        };
        self.defined.push(name.clone());
        for offset in offsets {
            self.command(&format!("{kind}:{name} {}:{offset:#x}{fields}", path.display()))?;
        }
        let defined = self.tracefs.event(&name.replace('/', ":"));
        event.code = defined.map_err(io::Error::other)?.code;
        Ok(())
    }

    fn command(&self, line: &str) -> io::Result<()> {
        // Opened in any other way, the list is emptied of everyone's probes.
        let mut list =
            OpenOptions::new().append(true).open(self.tracefs.root.join("uprobe_events"))?;
        list.write_all(format!("{line}\n").as_bytes())
    }
}

impl Drop for UprobeDefinitions {
    fn drop(&mut self) {
        for name in &self.defined {
            let _ = self.command(&format!("-:{name}"));
        }
    }
}
