//! Control groups, in the hierarchy that has the `perf_event` controller.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::ProcessCGroups;
use procfs::process::MountInfo;
use walkdir::WalkDir;

use crate::proc;

const CONTROLLER: &str = "perf_event";

/// A cgroup to sample, with those below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cgroup(pub(crate) PathBuf);

/// The controller is in version 2 unless a hierarchy of version 1 has taken it.
fn hierarchy() -> Option<MountInfo> {
    let mounts = proc::mounts();
    let has_it =
        |it: &&MountInfo| it.fs_type == "cgroup" && it.super_options.contains_key(CONTROLLER);
    mounts.iter().find(has_it).or(mounts.iter().find(|it| it.fs_type == "cgroup2")).cloned()
}

fn name_in(mount: &MountInfo, below: &Path) -> String {
    let name: PathBuf = Path::new(&mount.root).components().chain(below.components()).collect();
    name.to_string_lossy().into_owned()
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
        let prefixes = [&mount.mount_point, Path::new(&mount.root), Path::new("/")];
        let within = prefixes.into_iter().filter_map(|start| absolute.strip_prefix(start).ok());
        let mut found = within.filter_map(|path| mount.mount_point.join(path).canonicalize().ok());
        let found = found.find(|path| path.is_dir() && path.starts_with(&mount.mount_point));
        found.map(Self).with_context(|| {
            format!(
                "there is no cgroup `{name}` in {}; /proc/PID/cgroup gives a process's",
                mount.mount_point.display()
            )
        })
    }

    /// As in `/proc/PID/cgroup`.
    pub fn name(&self) -> String {
        let name = hierarchy()
            .and_then(|mount| Some(name_in(&mount, self.0.strip_prefix(&mount.mount_point).ok()?)));
        name.unwrap_or_else(|| self.0.to_string_lossy().into_owned())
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
        let below = folder.path().strip_prefix(&mount.mount_point).ok()?;
        Some((folder.metadata().ok()?.ino(), name_in(&mount, below)))
    };
    folders(&mount.mount_point).filter_map(describe).collect()
}

/// The name of the cgroup that a thread is in now.
pub fn of_thread(pid: i32, tid: i32) -> Option<String> {
    let ProcessCGroups(all) = proc::parse(&format!("{}/task/{tid}/cgroup", proc::folder(pid)))?;
    let version_1 = all.iter().find(|it| it.controllers.iter().any(|name| name == CONTROLLER));
    Some(version_1.or(all.iter().find(|it| it.controllers.is_empty()))?.pathname.clone())
}
