//! What `/proc` and `/sys` say about the machine, and about tasks that are already running.
//!
//! The `procfs` crate parses the files, but they are read here: it refuses a file that is not
//! UTF-8, as one with the name of a thread or a path can be.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use procfs::FromRead;
use procfs::process::{MountInfo, Stat, Status};
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

/// A `kernel.*` setting.
pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    read(&format!("/proc/sys/kernel/{name}"))?.trim().parse().ok()
}

/// The text of a file. Bytes that are not UTF-8, as a path or a thread's name can have, are
/// replaced.
pub fn read(path: &str) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn parse<T: FromRead>(path: &str) -> Option<T> {
    T::from_read(read(path)?.as_bytes()).ok()
}

/// This process's status, which the `/proc` of an outer PID namespace has too.
pub(crate) fn own_status() -> Option<Status> {
    parse("/proc/self/status")
}

/// Whether `/proc` numbers processes as this one does. That of an outer PID namespace has other
/// processes under the same ids.
pub fn is_own_namespace() -> bool {
    static IS_OURS: LazyLock<bool> =
        LazyLock::new(|| own_status().is_some_and(|it| it.nspid.is_none_or(|ids| ids.len() == 1)));
    *IS_OURS
}

/// The folder of a task. It is one that does not exist unless [`is_own_namespace`].
pub fn folder(task: i32) -> String {
    format!("/proc/{}", if is_own_namespace() { task } else { -1 })
}

/// The folder that leads to a process's files and memory. That of a main thread that has exited
/// leads nowhere, though other threads run on.
pub fn live_folder(pid: i32) -> String {
    let is_live = |folder: &String| fs::read_link(format!("{folder}/root")).is_ok();
    let own = folder(pid);
    let has_exited = || stat(pid).is_some_and(|it| it.state == 'Z');
    if is_live(&own) || !has_exited() {
        return own;
    }
    threads(pid).into_iter().map(folder).find(is_live).unwrap_or(own)
}

/// Whether a thread has yet to exit.
pub fn is_running(tid: i32) -> bool {
    stat(tid).is_some_and(|it| it.state != 'Z')
}

/// The names in a folder, in order.
pub(crate) fn folder_entries(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn processes() -> Vec<i32> {
    if is_own_namespace() { numbered_entries("/proc") } else { Vec::new() }
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("{}/task", folder(pid)))
}

fn status(task: i32) -> Option<Status> {
    parse(&format!("{}/status", folder(task)))
}

fn stat(pid: i32) -> Option<Stat> {
    parse(&format!("{}/stat", folder(pid)))
}

/// The id that a process has in its own PID namespace.
pub fn innermost_pid(pid: i32) -> Option<i32> {
    status(pid)?.nspid?.pop()
}

/// The process that a thread belongs to.
pub fn process_of(tid: i32) -> Option<i32> {
    Some(status(tid)?.tgid)
}

pub fn parent(pid: i32) -> Option<i32> {
    Some(stat(pid)?.ppid)
}

/// A file that the kernel copies from a process's memory. It must come from one `read`: after an
/// exec or the exit the next one gives nothing, which looks like the end of the file.
fn read_at_once(pid: i32, name: &str) -> Option<Vec<u8>> {
    let file = fs::File::open(format!("{}/{name}", live_folder(pid))).ok()?;
    let mut bytes = vec![0; 4096];
    loop {
        let length = file.read_at(&mut bytes, 0).ok().filter(|&length| length > 0)?;
        if length < bytes.len() {
            bytes.truncate(length);
            return Some(bytes);
        }
        bytes.resize(8 * length, 0);
    }
}

/// A process's arguments, joined by spaces. `None` during an exec, and after the exit.
pub fn command_line(pid: i32) -> Option<String> {
    let arguments = read_at_once(pid, "cmdline")?;
    let line = String::from_utf8_lossy(&arguments).trim_end_matches('\0').replace('\0', " ");
    Some(line).filter(|line| !line.is_empty())
}

/// The variables that a process started with, each with a NUL after it.
pub fn environment(pid: i32) -> Option<Vec<u8>> {
    read_at_once(pid, "environ")
}

/// The real user of a process, which a setuid program does not change.
pub fn user(pid: i32) -> Option<u32> {
    Some(status(pid)?.ruid)
}

/// The children of a process's threads.
pub fn children(pid: i32) -> Vec<i32> {
    static ARE_LISTED: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*ARE_LISTED {
        return processes()
            .into_iter()
            .filter(|&it| stat(it).is_some_and(|it| it.ppid == pid))
            .collect();
    }
    let list = |tid| read(&format!("{}/task/{tid}/children", folder(pid)));
    let lists: String = threads(pid).into_iter().filter_map(list).collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// These processes, their children, and so on. A parent comes before its children.
pub fn with_descendants(mut pids: Vec<i32>) -> Vec<i32> {
    let mut next = 0;
    while let Some(&parent) = pids.get(next) {
        pids.extend(children(parent));
        next += 1;
    }
    pids
}

/// The CPU time of the children that a process has waited for, in nanoseconds and rounded down.
pub fn children_time(pid: i32) -> u64 {
    let ticks = stat(pid).map_or(0, |it| (it.cutime + it.cstime) as u64);
    ticks * (1_000_000_000 / clock_ticks_per_second())
}

/// The user that a process runs as.
pub fn owner(pid: i32) -> Option<u32> {
    fs::metadata(live_folder(pid)).ok().map(|metadata| metadata.uid())
}

/// When a process began, in clock ticks since the machine did.
pub fn start_ticks(pid: i32) -> Option<u64> {
    Some(stat(pid)?.starttime)
}

/// A Unix time that is a little before the process began.
pub fn start_time(pid: i32) -> Option<i64> {
    /// The seconds that two clocks and a file's time can each be rounded by.
    const SLACK: i64 = 3;
    let ticks = start_ticks(pid)?;
    static BOOT: LazyLock<i64> = LazyLock::new(|| {
        clock_gettime(ClockId::Realtime).tv_sec - clock_gettime(ClockId::Boottime).tv_sec
    });
    Some(*BOOT + (ticks / clock_ticks_per_second()) as i64 - SLACK)
}

pub fn thread_name(pid: i32, tid: i32) -> Option<String> {
    let name = read(&format!("{}/task/{tid}/comm", folder(pid)))?;
    Some(name.strip_suffix('\n').unwrap_or(&name).to_owned())
}

pub(crate) fn mounts() -> Vec<MountInfo> {
    let parse = |line: &str| {
        let mount = MountInfo::from_line(line).ok()?;
        let unescape = |path: &str| path.replace("\\040", " ");
        let mount_point = unescape(mount.mount_point.to_str()?).into();
        Some(MountInfo { root: unescape(&mount.root), mount_point, ..mount })
    };
    read("/proc/self/mountinfo").unwrap_or_default().lines().filter_map(parse).collect()
}

/// Where this machine keeps its libraries.
pub(crate) fn libc_folder() -> Option<PathBuf> {
    let list = read("/proc/self/maps")?;
    let mut paths = list.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    Some(Path::new(paths.find(|path| path.contains("/libc.so"))?).parent()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_whose_name_is_not_utf8_is_read() {
        if !is_own_namespace() {
            return;
        }
        let read_self = || {
            fs::write("/proc/thread-self/comm", b"a\xff) R: (b").unwrap();
            let link = fs::read_link("/proc/thread-self").unwrap();
            let tid = link.file_name().unwrap().to_str().unwrap().parse().unwrap();
            let pid = process_of(tid).unwrap();
            (pid, thread_name(pid, tid).unwrap(), stat(tid).unwrap().state)
        };
        let found = std::thread::spawn(read_self).join().unwrap();
        assert_eq!(found, (std::process::id() as i32, "a\u{fffd}) R: (b".to_owned(), 'R'));
    }

    #[test]
    fn a_process_that_exits_while_it_is_read_gives_all_or_nothing() {
        if !is_own_namespace() {
            return;
        }
        let word = "x".repeat(50_000);
        let (line, variables) = (format!("/bin/true {word}"), format!("A={word}\0").into_bytes());
        let (own_line, own_variables) = {
            let own = std::process::id() as i32;
            (command_line(own).unwrap(), environment(own).unwrap())
        };
        let mut readings = 0;
        for _ in 0..200 {
            let mut command = std::process::Command::new("/bin/true");
            let mut child = command.arg(&word).env_clear().env("A", &word).spawn().unwrap();
            let pid = child.id() as i32;
            while child.try_wait().unwrap().is_none() {
                if let Some(found) = command_line(pid).filter(|it| *it != own_line) {
                    assert!(found == line, "{} bytes of arguments", found.len());
                    readings += 1;
                }
                if let Some(found) = environment(pid).filter(|it| *it != own_variables) {
                    assert!(found == variables, "{} bytes of variables", found.len());
                }
            }
        }
        assert!(readings > 0);
    }
}
