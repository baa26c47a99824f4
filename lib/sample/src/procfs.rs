//! What `/proc` and `/sys` say about the machine, and about tasks that are already running.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use perfpipe_perf::{Backing, Mmap, Mode};
use perfpipe_replay::InitialState;
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

use crate::parse_cpus;

/// A `kernel.*` setting.
pub(crate) fn setting<T: FromStr>(name: &str) -> Option<T> {
    read(&format!("/proc/sys/kernel/{name}"))?.trim().parse().ok()
}

pub(crate) fn online_cpus() -> Result<Vec<u32>> {
    const LIST: &str = "/sys/devices/system/cpu/online";
    parse_cpus(&read(LIST).with_context(|| format!("cannot read {LIST}; mount sysfs"))?)
}

fn read(path: &str) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether `/proc` numbers processes as this one does. That of an outer PID namespace has strangers
/// under the same ids.
pub(crate) fn is_ours() -> bool {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let Some(status) = read("/proc/self/status") else { return false };
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        ids.is_none_or(|ids| ids.split_whitespace().count() == 1)
    });
    *IS_OURS
}

/// The folder of a task. It is one that does not exist unless [`is_ours`].
pub(crate) fn folder(task: i32) -> String {
    format!("/proc/{}", if is_ours() { task } else { -1 })
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn processes() -> Vec<i32> {
    if is_ours() { numbered_entries("/proc") } else { Vec::new() }
}

pub(crate) fn threads(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("{}/task", folder(pid)))
}

/// The last word of a line of `/proc/TASK/status`.
pub(crate) fn status(task: i32, field: &str) -> Option<i32> {
    let status = read(&format!("{}/status", folder(task)))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.split_whitespace().last()?.parse().ok()
}

/// The process that a thread belongs to.
pub(crate) fn process_of(tid: i32) -> Option<i32> {
    status(tid, "Tgid")
}

/// The children of a process's threads.
pub(crate) fn children(pid: i32) -> Vec<i32> {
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
pub(crate) fn with_descendants(mut pids: Vec<i32>) -> Vec<i32> {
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
pub(crate) fn children_time(pid: i32) -> u64 {
    let ticks = stat(pid, [16, 17]).map_or(0, |[user, kernel]| user + kernel);
    ticks * (1_000_000_000 / clock_ticks_per_second())
}

pub(crate) fn owner(task: i32) -> Option<u32> {
    fs::metadata(folder(task)).ok().map(|metadata| metadata.uid())
}

/// A Unix time that is a little before the process began.
pub(crate) fn start_time(pid: i32) -> Option<i64> {
    /// The seconds that two clocks and a file's time can each be rounded by.
    const SLACK: i64 = 3;
    let [ticks] = stat(pid, [22])?;
    static BOOT: LazyLock<i64> = LazyLock::new(|| {
        clock_gettime(ClockId::Realtime).tv_sec - clock_gettime(ClockId::Boottime).tv_sec
    });
    Some(*BOOT + (ticks / clock_ticks_per_second()) as i64 - SLACK)
}

pub(crate) fn thread_name(pid: i32, tid: i32) -> Option<String> {
    let name = read(&format!("{}/task/{tid}/comm", folder(pid)))?;
    Some(name.strip_suffix('\n').unwrap_or(&name).to_owned())
}

/// What a thread is doing, unless it has ended.
pub(crate) fn thread_state(pid: i32, tid: i32) -> Option<InitialState> {
    let address = || {
        let call = read(&format!("{}/task/{tid}/syscall", folder(pid)))?;
        hex(call.split_whitespace().last()?.strip_prefix("0x")?).filter(|&address| address != 0)
    };
    match read(&format!("{}/task/{tid}/stat", folder(pid)))?.rsplit_once(") ")?.1.chars().next()? {
        'Z' | 'X' => None,
        'R' => Some(InitialState::Runnable),
        _ => Some(InitialState::Blocked(address())),
    }
}

#[derive(Clone)]
pub(crate) struct Mount {
    /// The folder of the file system that is seen at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub options: String,
}

pub(crate) fn mounts() -> Vec<Mount> {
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
pub(crate) fn libc_folder() -> Option<PathBuf> {
    let list = read("/proc/self/maps")?;
    let mut mappings = list.lines().filter_map(|line| parse_mapping(0, line));
    Some(Path::new(&*mappings.find(|it| it.path.contains("/libc.so"))?.path).parent()?.to_owned())
}

/// Gives `visit` each mapping of the process.
pub(crate) fn mappings(pid: i32, mut visit: impl FnMut(&Mmap)) {
    // A leader that has exited has no maps, though its other threads run on.
    let lists = threads(pid)
        .into_iter()
        .filter_map(|tid| read(&format!("{}/task/{tid}/maps", folder(pid))));
    let list = lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default();
    list.lines().filter_map(|line| parse_mapping(pid, line)).for_each(|mmap| visit(&mmap));
}

fn parse_mapping(pid: i32, line: &str) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let executable = fields.next()?.contains('x');
    let (start, end, offset) = (hex(start)?, hex(end)?, hex(fields.next()?)?);
    let backing = Backing::Inode { inode: fields.nth(1)?.parse().ok()?, generation: 0 };
    let path = fields.next().unwrap_or_default().trim_start().into();
    let length = end.checked_sub(start)?;
    Some(Mmap { mode: Mode::User, pid, start, length, offset, executable, path, backing, time: 0 })
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Each symbol's address, and the rest of its line from the name on.
fn kernel_symbols() -> impl Iterator<Item = (u64, String)> {
    let lines =
        File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| {
        let (address, rest) = line.split_once(' ')?;
        Some((hex(address)?, rest.get(2..)?.to_owned()))
    })
}

/// The length of the kernel's code, which starts at `text`.
pub(crate) fn kernel_text_size(text: u64) -> Option<u64> {
    // Root can have it at once. Listing symbols as far as `_etext` takes tens of milliseconds.
    let listed = || {
        let memory = read("/proc/iomem")?;
        let range = memory.lines().find_map(|line| line.trim().strip_suffix(" : Kernel code"))?;
        let (first, last) = range.split_once('-')?;
        Some(hex(last)?.checked_sub(hex(first)?).filter(|&size| size > 0)? + 1)
    };
    let listed = if cfg!(target_arch = "x86_64") { listed() } else { None };
    listed.or_else(|| kernel_symbols().find(|(_, name)| name == "_etext")?.0.checked_sub(text))
}

/// BPF programs and trampolines. The list has no sizes, so each reaches to the next symbol.
pub(crate) fn generated_kernel_code() -> Vec<(Range<u64>, String)> {
    const LARGEST: u64 = 1 << 20;
    let mut symbols: Vec<_> = kernel_symbols().filter(|(_, name)| name.ends_with(']')).collect();
    symbols.sort_unstable();
    let generated = symbols.iter().enumerate().filter_map(|(index, (start, line))| {
        let (name, owner) = line.split_once('\t')?;
        let next = symbols.get(index + 1).map_or(u64::MAX, |next| next.0);
        let range = *start..next.min(start.saturating_add(LARGEST));
        (*start != 0 && (owner == "[bpf]" || owner.starts_with("[__builtin__")))
            .then(|| (range, name.to_owned()))
    });
    generated.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_spaces_in_its_path() {
        let mmap =
            parse_mapping(7, "1000-3000 r-xp 00002000 fe:00 42     /my app (deleted)").unwrap();
        assert_eq!((mmap.start, mmap.length, mmap.offset), (0x1000, 0x2000, 0x2000));
        assert_eq!(mmap.path, "/my app (deleted)");
        assert_eq!(parse_mapping(7, "1000-3000 rwxp 00000000 00:00 0 ").unwrap().path, "");
        assert!(!parse_mapping(7, "1000-3000 rw-p 00000000 00:00 0 ").unwrap().executable);
    }
}
