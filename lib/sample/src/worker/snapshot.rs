//! What `/proc` says about a process that is older than its counters.

use perfpipe_counters::proc;
use perfpipe_perf::{Backing, Mmap, Mode};
use perfpipe_replay::{InitialState, Replay};
use procfs::process::Stat;

pub(crate) struct ProcessSnapshot {
    pid: i32,
    thread_names: Vec<(i32, String)>,
    /// The text of its `maps`.
    maps: String,
}

impl ProcessSnapshot {
    pub fn read(pid: i32) -> Self {
        let (threads, folder) = (proc::threads(pid), proc::folder(pid));
        let named = |&tid: &i32| Some((tid, proc::thread_name(pid, tid)?));
        let thread_names = threads.iter().filter_map(named).collect();
        // A leader that has exited has no maps, though its other threads run on.
        let mut lists =
            threads.iter().filter_map(|tid| proc::read(&format!("{folder}/task/{tid}/maps")));
        Self { pid, thread_names, maps: lists.find(|list| !list.is_empty()).unwrap_or_default() }
    }

    /// Gives the replay its names, its code and, with `data`, its other mappings.
    pub fn apply(&self, replay: &mut Replay, data: bool) {
        self.thread_names.iter().for_each(|(tid, name)| replay.name_thread(self.pid, *tid, name));
        let mappings = self.maps.lines().filter_map(|line| parse_mapping(self.pid, line));
        mappings.filter(|mmap| mmap.executable || data).for_each(|mmap| replay.map(&mmap));
    }
}

/// What a thread is doing, unless it has ended.
pub(super) fn thread_state(pid: i32, tid: i32) -> Option<InitialState> {
    let address = || {
        let call = proc::read(&format!("{}/task/{tid}/syscall", proc::folder(pid)))?;
        hex(call.split_whitespace().last()?.strip_prefix("0x")?).filter(|&address| address != 0)
    };
    match proc::parse::<Stat>(&format!("{}/task/{tid}/stat", proc::folder(pid)))?.state {
        'Z' | 'X' => None,
        'R' => Some(InitialState::Runnable),
        _ => Some(InitialState::Blocked(address())),
    }
}

/// The path stays as the kernel wrote it, as in a record of a mapping. `procfs` would take some
/// paths apart, and is slower on the maps of a whole system.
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

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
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
