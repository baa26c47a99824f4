//! What `/proc` and `/sys` say about the machine, and about tasks that are already running.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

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

/// Whether `/proc` numbers processes as this one does. That of an outer PID namespace has other
/// processes under the same ids.
pub fn is_own_namespace() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let Some(status) = read("/proc/self/status") else { return false };
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        ids.is_none_or(|ids| ids.split_whitespace().count() == 1)
    });
    *IS_OURS
}

/// The folder of a task. It is one that does not exist unless [`is_own_namespace`].
pub fn folder(task: i32) -> String {
    format!("/proc/{}", if is_own_namespace() { task } else { -1 })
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

/// The last word of a line of `/proc/TASK/status`.
pub fn status(task: i32, field: &str) -> Option<i32> {
    let status = read(&format!("{}/status", folder(task)))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.split_whitespace().last()?.parse().ok()
}

/// The process that a thread belongs to.
pub fn process_of(tid: i32) -> Option<i32> {
    status(tid, "Tgid")
}

/// The children of a process's threads.
pub fn children(pid: i32) -> Vec<i32> {
    static ARE_LISTED: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*ARE_LISTED {
        return processes().into_iter().filter(|&it| status(it, "PPid") == Some(pid)).collect();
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

/// A field of `/proc/PID/stat`, by its number in proc(5). The second is the name, which may hold
/// anything.
fn stat<const N: usize>(pid: i32, fields: [usize; N]) -> Option<[u64; N]> {
    let stat = read(&format!("{}/stat", folder(pid)))?;
    let words: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let numbers = fields.iter().map(|field| words.get(field - 3)?.parse().ok());
    numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()
}

/// The CPU time of the children that a process has waited for, in nanoseconds and rounded down.
pub fn children_time(pid: i32) -> u64 {
    let ticks = stat(pid, [16, 17]).map_or(0, |[user, kernel]| user + kernel);
    ticks * (1_000_000_000 / clock_ticks_per_second())
}

pub fn owner(task: i32) -> Option<u32> {
    fs::metadata(folder(task)).ok().map(|metadata| metadata.uid())
}

/// A Unix time that is a little before the process began.
pub fn start_time(pid: i32) -> Option<i64> {
    /// The seconds that two clocks and a file's time can each be rounded by.
    const SLACK: i64 = 3;
    let [ticks] = stat(pid, [22])?;
    static BOOT: LazyLock<i64> = LazyLock::new(|| {
        clock_gettime(ClockId::Realtime).tv_sec - clock_gettime(ClockId::Boottime).tv_sec
    });
    Some(*BOOT + (ticks / clock_ticks_per_second()) as i64 - SLACK)
}

pub fn thread_name(pid: i32, tid: i32) -> Option<String> {
    let name = read(&format!("{}/task/{tid}/comm", folder(pid)))?;
    Some(name.strip_suffix('\n').unwrap_or(&name).to_owned())
}

#[derive(Clone)]
pub struct Mount {
    /// The folder of the file system that is seen at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub options: String,
}

pub fn mounts() -> Vec<Mount> {
    let parse = |line: &str| {
        let (place, source) = line.split_once(" - ")?;
        let mut paths = place.split(' ').skip(3).map(|path| path.replace("\\040", " ").into());
        let mut words = source.split(' ').map(str::to_owned);
        let (root, point) = (paths.next()?, paths.next()?);
        Some(Mount { root, point, kind: words.next()?, options: words.nth(1)? })
    };
    read("/proc/self/mountinfo").unwrap_or_default().lines().filter_map(parse).collect()
}

/// Where this machine keeps its libraries.
pub fn libc_folder() -> Option<PathBuf> {
    let list = read("/proc/self/maps")?;
    let mut paths = list.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    Some(Path::new(paths.find(|path| path.contains("/libc.so"))?).parent()?.to_owned())
}
