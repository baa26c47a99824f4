//! Names for generated code, from the perf maps and jitdump files that runtimes write.

mod dump;
mod perf_map;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use dump::Dumps;
use perf_map::PerfMaps;

use crate::{FileId, Machine};

/// One piece of generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JitSymbol<'a> {
    /// As the runtime wrote it.
    pub name: &'a str,
    /// The address of its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
}

/// One process's JIT symbols.
#[derive(Default)]
pub struct JitCode {
    symbols: Symbols,
    maps: PerfMaps,
    dumps: Dumps,
    has_other_clock: bool,
}

impl JitCode {
    /// Remembers a perf map. [`refresh`](Self::refresh) reads it.
    pub fn add_perf_map(&mut self, file: File) {
        self.maps.add(file);
    }

    /// Remembers a jitdump file. [`refresh`](Self::refresh) reads it.
    pub fn add_jitdump(&mut self, file: File) {
        self.dumps.add(file);
    }

    /// Says that samples are not timed by `CLOCK_MONOTONIC`, as a jitdump is.
    pub fn ignore_times(&mut self) {
        self.has_other_clock = true;
    }

    /// Reads the whole lines and records that were appended since the last call, and tells
    /// whether any answer may have changed.
    pub fn refresh(&mut self) -> bool {
        self.maps.refresh(&mut self.symbols) | self.dumps.refresh(&mut self.symbols)
    }

    /// Whether answers depend on time.
    pub fn has_jitdump(&self) -> bool {
        !self.dumps.is_empty()
    }

    /// The index of the symbol that held `address` at `time`, in `CLOCK_MONOTONIC` nanoseconds.
    ///
    /// A perf map has no times, so there the last line that covers the address wins. An index
    /// stays valid, and keeps its meaning, across refreshes.
    pub fn find(&self, address: u64, time: u64) -> Option<u32> {
        if self.has_other_clock || !self.dumps.have_clock_times() {
            return self.find_untimed(address);
        }
        self.dumps.find(address, time).or_else(|| self.maps.find(address))
    }

    /// Like [`find`](Self::find) without a time: a jitdump answers only if it has one name there.
    pub(crate) fn find_untimed(&self, address: u64) -> Option<u32> {
        let mut listed = self.dumps.ever_at(address);
        let Some(last) = listed.next() else { return self.maps.find(address) };
        let key = |index| (self.symbol(index).name, self.symbol(index).start);
        listed.all(|other| key(other) == key(last)).then_some(last)
    }

    /// Every symbol that a jitdump ever had at an address.
    pub(crate) fn dumped_at(&self, address: u64) -> impl Iterator<Item = u32> {
        self.dumps.ever_at(address)
    }

    /// The bytes of a symbol, if a jitdump has them.
    pub(crate) fn code(&self, index: u32) -> Option<Bytes> {
        self.dumps.code(index, self.symbol(index).size)
    }

    /// The instruction set that the jitdump states.
    pub(crate) fn machine(&self) -> Option<Machine> {
        self.dumps.machine()
    }

    /// The symbol with an index that [`find`](Self::find) returned.
    pub fn symbol(&self, index: u32) -> JitSymbol<'_> {
        let entry = &self.symbols.entries[index as usize];
        JitSymbol {
            name: &self.symbols.text[entry.name.clone()],
            start: entry.start,
            size: entry.size,
        }
    }
}

/// Every symbol that was ever read. Names are ranges of one text, to spare an allocation each.
#[derive(Default)]
struct Symbols {
    text: String,
    entries: Vec<Entry>,
}

struct Entry {
    name: Range<usize>,
    start: u64,
    size: u64,
}

impl Symbols {
    fn push(&mut self, entry: Entry) -> u32 {
        self.entries.push(entry);
        (self.entries.len() - 1) as u32
    }
}

/// Whether the path is that of a jitdump, as `jit-PID.dump` is.
pub fn is_dump(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("jit-") && name.ends_with(".dump")
}

/// Whether the perf map was last written outside the life of the process that has this identity.
pub fn is_stale(map: &File, id: Option<&FileId>) -> bool {
    let Some(&FileId::Since(start, end)) = id else { return false };
    map.metadata().is_ok_and(|it| !(start..=end.unwrap_or(i64::MAX)).contains(&it.mtime()))
}

/// Opens a perf map or jitdump file, which lies where anyone can write.
///
/// Only a regular file is opened, and one that belongs to neither root, the current user nor
/// `process_uid` is refused with `PermissionDenied`.
pub fn open_trusted(path: &Path, process_uid: Option<u32>) -> io::Result<File> {
    let check = |owner: u32| {
        if owner == 0 || owner == rustix::process::geteuid().as_raw() || Some(owner) == process_uid
        {
            return Ok(());
        }
        let reason =
            format!("it belongs to user {owner}, who is neither root nor the process's user");
        Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
    };
    // A stranger's link to a trusted file is still the stranger's choice of names.
    check(path.symlink_metadata()?.uid())?;
    let file = crate::files::open_regular(path)?;
    check(file.metadata()?.uid())?;
    Ok(file)
}
