//! How the files of a recording are known: by what perf wrote down about them.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
use perfpipe_binary::{
    CodeOffset, FileHistory, FileId, Finder, Member, ObjectId, ObjectKind, UnwindTables,
    unescape_path,
};
use perfpipe_perf::{Backing, Metadata, Mmap};
use perfpipe_runtimes::jit;
use rustix::process::{Pid, test_kill_process};

use super::wall_clock::{FileDates, WallClock};
use crate::host::{Host, KERNEL};

const CLOCK_MONOTONIC: i32 = 1;

/// The seconds by which the date of a perf map may lie outside its process's life.
const SLACK: i64 = 2;

pub(super) struct RecordedHost {
    finder: Finder,
    build_ids: HashMap<String, String>,
    /// The inode and generation that each of those paths was first mapped from, until another was.
    inodes: HashMap<String, Option<(u64, u64)>>,
    kernel: Option<(String, String)>,
    release: String,
    /// The address of the kernel's `_text` or `_stext`, which tells one boot from another.
    text: u64,
    clock: WallClock,
    /// The history of the file that is at each mapped path now.
    histories: HashMap<String, Option<FileHistory>>,
    /// When the processes began, of those that did so during the recording.
    starts: HashMap<i32, u64>,
    /// Whether perf ran a command, and ended with it.
    is_of_command: bool,
    is_monotonic: bool,
    has_warned_of_clock: bool,
}

impl RecordedHost {
    pub fn new(metadata: &Metadata, finder: Finder, dates: Option<FileDates>) -> Self {
        let mut attrs = metadata.events.list.iter().map(|event| &event.attr);
        Self {
            finder,
            build_ids: metadata.build_ids.clone(),
            inodes: HashMap::default(),
            kernel: metadata.kernel.clone(),
            release: metadata.release.clone().unwrap_or_default(),
            text: 0,
            clock: WallClock::new(metadata, dates),
            histories: HashMap::default(),
            starts: HashMap::default(),
            is_of_command: attrs.clone().any(|attr| attr.enable_on_exec),
            is_monotonic: attrs.any(|attr| attr.clockid == Some(CLOCK_MONOTONIC)),
            has_warned_of_clock: false,
        }
    }

    /// The identity of a file that is known by its inode, and perhaps by the build id that perf
    /// found at its path when it ended.
    fn identify_file(&mut self, id: &mut ObjectId, (inode, generation): (u64, u64), time: u64) {
        let (mapped, ended) = (self.clock.latest(time), self.clock.ended());
        let history = self.histories.entry(id.path.clone());
        let now = history.or_insert_with(|| self.finder.history(&unescape_path(&id.path))).as_ref();
        let is_same = now.is_some_and(|now| now.is_inode(inode, generation));
        let by_inode = |inode| {
            let before = if self.clock.is_over() {
                (ended.as_secs() as i64, ended.subsec_nanos())
            } else {
                (i64::MAX, 0)
            };
            Some(FileId::Inode { inode, generation, before })
        };
        if id.build_id.is_none() {
            let is_rewritten = is_same && now.is_some_and(|now| now.changed() > mapped);
            id.file_id = by_inode(if is_rewritten { 0 } else { inode });
            return;
        }
        let Some(now) = now.filter(|now| inode != 0 && !id.is_other_build(now.build_id.as_deref()))
        else {
            return self.warn_if_replaced(&id.path, inode, generation);
        };
        let (changed, since) = match is_same {
            true => (if now.is_linked { now.modified } else { now.touched }, mapped),
            false => (now.touched, self.clock.earliest(time)),
        };
        if changed > ended {
            id.file_id = by_inode(0);
        } else if changed > since && (is_same || self.clock.is_this_machine) {
            // The build id is that of what took the file's place.
            (id.build_id, id.file_id) = (None, by_inode(0));
        }
    }

    /// perf notes one build id for a path, which cannot be right for two files.
    fn warn_if_replaced(&mut self, path: &str, inode: u64, generation: u64) {
        let first = self.inodes.entry(path.to_owned()).or_insert(Some((inode, generation)));
        // Mappings that perf read from `/proc` have no generation.
        let differs = |&mut (old, age): &mut (u64, u64)| {
            old != inode || age.min(generation) != 0 && age != generation
        };
        if inode != 0 && first.take_if(differs).is_some() {
            log::warn!(
                "{path} was more than one file during the recording, but has one build id, so \
                 some of its names may be wrong; record with `perf record --buildid-mmap`"
            );
        }
    }
}

impl Host for RecordedHost {
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId {
        if path.starts_with(KERNEL) {
            self.text = mmap.offset;
        }
        let build_id = match &mmap.backing {
            Backing::BuildId(build_id) if !build_id.is_empty() => Some(build_id),
            _ if path.starts_with(KERNEL) => self.kernel.as_ref().map(|(_, build_id)| build_id),
            _ => self.build_ids.get(path),
        };
        let mut id = ObjectId { path: path.to_owned(), build_id: build_id.cloned(), file_id: None };
        if id.kind() == ObjectKind::File {
            match mmap.backing {
                Backing::Inode { inode, generation } => {
                    self.identify_file(&mut id, (inode, generation), mmap.time)
                }
                _ if id.build_id.is_none() => self.identify_file(&mut id, (0, 0), mmap.time),
                _ => {}
            }
            return id;
        }
        id.file_id = match (id.kind(), &mmap.backing) {
            _ if build_id.is_some() => None,
            // A 32-bit process has a vdso of its own.
            (ObjectKind::Vdso, _) if mmap.start >> 32 == 0 => None,
            (ObjectKind::Kernel | ObjectKind::Module | ObjectKind::Vdso, _) if self.text != 0 => {
                Some(FileId::Boot { release: self.release.clone(), text: self.text })
            }
            _ => None,
        };
        id
    }

    fn find_member(
        &mut self,
        archive: &ObjectId,
        _pid: i32,
        _mapping: Range<u64>,
        code: CodeOffset,
    ) -> Option<Member> {
        // The build id of a program says nothing about what is appended to it.
        let history = self.histories.get(&archive.path).and_then(Option::as_ref);
        let is_newer = history.is_some_and(|it| it.modified > self.clock.ended());
        if archive.build_id.is_some() && self.clock.is_over() && is_newer {
            return None;
        }
        self.finder.member(archive, code)
    }

    fn note_start(&mut self, pid: i32, time: u64) {
        self.starts.insert(pid, time);
    }

    fn retain_processes(&mut self, is_known: &dyn Fn(i32) -> bool) {
        self.starts.retain(|&pid, _| is_known(pid));
    }

    fn has_monotonic_clock(&self) -> bool {
        self.is_monotonic
    }

    fn kernel_name(&self) -> &'static str {
        match &self.kernel {
            Some((path, _)) if path.contains("vmlinux") => "[kernel.vmlinux]",
            _ => KERNEL,
        }
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables> {
        self.finder.unwind_tables(id).ok()
    }

    /// When a perf map can have been last written, if it belongs to this process.
    fn lifetime_of(&self, pid: i32) -> Option<FileId> {
        let seconds = |date: Duration| date.as_secs() as i64;
        let Some(&start) = self.starts.get(&pid) else {
            return self.clock.boot().map(|boot| FileId::Since(seconds(boot) - SLACK, None));
        };
        let is_gone = Pid::from_raw(pid.max(0))
            .is_some_and(|it| test_kill_process(it) == Err(rustix::io::Errno::SRCH));
        let has_ended =
            self.is_of_command && self.clock.is_over() && self.clock.is_this_machine && is_gone;
        let end = has_ended.then(|| seconds(self.clock.ended()) + SLACK);
        Some(FileId::Since(seconds(self.clock.earliest(start)) - SLACK, end))
    }

    fn open_perf_map(&mut self, pid: i32) -> Option<File> {
        jit::open_trusted(Path::new(&format!("/tmp/perf-{pid}.map")), None)
            .ok()
            .filter(|map| !jit::is_stale(map, self.lifetime_of(pid).as_ref()))
    }

    fn open_jitdump(&mut self, _pid: i32, path: &str) -> Option<File> {
        let dump = jit::open_trusted(&unescape_path(path), None).ok()?;
        if !self.is_monotonic && !std::mem::replace(&mut self.has_warned_of_clock, true) {
            log::warn!(
                "the samples are on another clock than {path}, so an address that held several \
                 functions gets no name; record with `perf record -k mono`"
            );
        }
        Some(dump)
    }
}
