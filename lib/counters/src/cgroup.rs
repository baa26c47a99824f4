//! Control groups, in the hierarchy that has the `perf_event` controller.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::proc::{self, Mount};

/// A cgroup to sample, with those below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cgroup(pub(crate) PathBuf);

/// The controller is in version 2 unless a hierarchy of version 1 has taken it.
fn hierarchy() -> Option<Mount> {
    let mounts = proc::mounts();
    let has_it = |it: &&Mount| it.kind == "cgroup" && it.options.split(',').any(is_controller);
    mounts.iter().find(has_it).or(mounts.iter().find(|it| it.kind == "cgroup2")).cloned()
}

fn is_controller(name: &str) -> bool {
    name == "perf_event"
}

fn folders(top: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    WalkDir::new(top).into_iter().filter_entry(|entry| entry.file_type().is_dir()).flatten()
}

impl Cgroup {
    /// Takes a name as in `/proc/PID/cgroup`, or the path of the folder.
    pub fn find(name: &str) -> Result<Self> {
        let mount = hierarchy().context(
            "no cgroup hierarchy is mounted; run `sudo mount -t cgroup2 none /sys/fs/cgroup`",
        )?;
        let absolute = Path::new("/").join(name);
        let prefixes = [&mount.point, &mount.root, Path::new("/")];
        let within = prefixes.into_iter().filter_map(|start| absolute.strip_prefix(start).ok());
        let mut found = within.filter_map(|path| mount.point.join(path).canonicalize().ok());
        let found = found.find(|path| path.is_dir() && path.starts_with(&mount.point));
        found.map(Self).with_context(|| {
            format!(
                "there is no cgroup `{name}` in {}; /proc/PID/cgroup gives a process's",
                mount.point.display()
            )
        })
    }

    pub fn contains(&self, other: &Cgroup) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The cgroups that lie in none of the others.
    pub fn outermost(cgroups: &[Cgroup]) -> Vec<Cgroup> {
        let mut cgroups = cgroups.to_vec();
        cgroups.sort();
        cgroups.dedup_by(|later, earlier| earlier.contains(later));
        cgroups
    }

    pub fn threads(&self) -> Vec<i32> {
        let list = |folder: walkdir::DirEntry| {
            let read = |name| fs::read_to_string(folder.path().join(name));
            read("cgroup.threads").or_else(|_| read("tasks")).unwrap_or_default()
        };
        let lists: String = folders(&self.0).map(list).collect();
        lists.lines().filter_map(|line| line.parse().ok()).collect()
    }
}

/// Each cgroup's id, which is its folder's inode, and its name.
pub fn all() -> Vec<(u64, String)> {
    let Some(mount) = hierarchy() else { return Vec::new() };
    let describe = |folder: walkdir::DirEntry| {
        let below = folder.path().strip_prefix(&mount.point).ok()?;
        let name: PathBuf = mount.root.components().chain(below.components()).collect();
        Some((folder.metadata().ok()?.ino(), name.to_string_lossy().into_owned()))
    };
    folders(&mount.point).filter_map(describe).collect()
}

/// The name of the cgroup that a thread is in now.
pub fn of_thread(pid: i32, tid: i32) -> Option<String> {
    let list = fs::read_to_string(format!("{}/task/{tid}/cgroup", proc::folder(pid))).ok()?;
    let lines = || list.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let first = lines().find(|line| line.0.split(',').any(is_controller));
    Some(first.or(lines().find(|line| line.0.is_empty()))?.1.to_owned())
}
