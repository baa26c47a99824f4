//! Code that a process has copied to other memory at the same addresses, mostly to get huge pages.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

use perfpipe_binary::{Layout, Segment, escape_path, open_regular, without_deleted};
use perfpipe_counters::proc;
use perfpipe_perf::{Backing, Mmap};
use procfs::process::Stat;
use rustix::param::page_size;

use super::mapped_file::usual_paths;
use super::maps::{addresses, inode, is_deleted, is_same_file, overlapping};

/// At most this many bytes of a segment are compared, in evenly spaced pieces.
const COMPARED: u64 = 1 << 20;
const PIECE: u64 = 4 << 10;

/// How many of a process's files are opened, and how many copies are looked for.
const MAX_CANDIDATES: usize = 1024;

/// Whether the memory at these addresses has the code that the file has from `offset` on. `None`
/// if either cannot be read.
pub(super) fn has_same_code(
    memory: &File,
    addresses: Range<u64>,
    file: &File,
    offset: u64,
) -> Option<bool> {
    let (limit, mut is_any_compared) =
        (offset.checked_add(addresses.end - addresses.start)?, false);
    let [mut stored, mut loaded] = [[0; PIECE as usize]; 2];
    for segment in Layout::of(file).map_or_else(Vec::new, |layout| layout.code) {
        let (start, end) = (segment.offset.max(offset), segment.file_end().min(limit));
        let step = end.saturating_sub(start).div_ceil(COMPARED).max(1) * PIECE;
        for at in (start..end).step_by(step.try_into().ok()?) {
            let length = PIECE.min(end - at) as usize;
            file.read_exact_at(&mut stored[..length], at).ok()?;
            memory.read_exact_at(&mut loaded[..length], addresses.start + (at - offset)).ok()?;
            if stored[..length] != loaded[..length] {
                return Some(false);
            }
            is_any_compared = true;
        }
    }
    Some(is_any_compared)
}

/// Whether the file at `path` is the program, or a library that is loaded but lacks its code at
/// this offset. Equal bytes are not enough: after `dlclose`, they may be another library's.
pub(super) fn is_still_loaded(maps: &[Mmap], pid: i32, path: &str, offset: u64) -> bool {
    let is_own = |other: &str| without_deleted(other) == without_deleted(path);
    let own = || maps.iter().filter(|it| is_own(&it.path));
    let has_code = |it: &Mmap| it.executable && offset.wrapping_sub(it.offset) < it.length;
    program(pid).is_some_and(|it| is_own(&it)) || own().next().is_some() && !own().any(has_code)
}

/// The mappings of code that the process must have had where it has other executable memory now.
/// The segments that are left of an object tell where its code belongs.
pub(super) fn former_mappings(maps: &[Mmap], pid: i32) -> Vec<Mmap<'static>> {
    let is_suspect = |index: &usize| may_be_copy(maps, *index);
    let suspects = BTreeSet::from_iter((0..maps.len()).filter(is_suspect));
    if suspects.is_empty() {
        return Vec::new();
    }
    let files = (0..maps.len()).filter(|it| inode(&maps[*it]) != 0 || suspects.contains(it));
    let mut neighbours = BTreeSet::new();
    for pair in files.collect::<Vec<_>>().windows(2) {
        let is_boundary = pair.iter().filter(|it| suspects.contains(it)).count() == 1;
        if is_boundary && !is_same_file(&maps[pair[0]], &maps[pair[1]]) {
            neighbours.extend(pair.iter().filter(|it| !suspects.contains(it)));
        }
    }
    let neighbours = neighbours.into_iter().take(MAX_CANDIDATES);
    let libraries = neighbours.filter_map(|it: usize| object_around(maps, &maps[it]));
    let objects = loaded_program(maps, pid).into_iter().chain(libraries);
    objects.flat_map(|it| it.missing_code(maps)).take(MAX_CANDIDATES).collect()
}

/// Whether it is executable, and anonymous, deleted or without other segments beside it.
fn may_be_copy(maps: &[Mmap], index: usize) -> bool {
    let own = &maps[index];
    let mut beside = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|it| maps.get(it));
    own.executable
        && match inode(own) {
            0 => own.path.is_empty() || own.path.starts_with("[anon"),
            _ => is_deleted(own) || !beside.any(|it| is_same_file(it, own)),
        }
}

/// An ELF file at the place where a process has loaded it.
struct LoadedObject {
    /// Gives the path and the inode.
    file: Mmap<'static>,
    layout: Layout,
    /// What is added to the file's addresses.
    bias: u64,
}

impl LoadedObject {
    fn address_of(&self, segment: &Segment) -> u64 {
        self.bias.wrapping_add(segment.address)
    }

    /// Whether each segment starts in its own mapping, or in memory that may have replaced that.
    fn fits(&self, maps: &[Mmap]) -> bool {
        self.layout.segments.iter().all(|segment| {
            let address = self.address_of(segment);
            let is_code = self.layout.code.iter().any(|it| it.address == segment.address);
            overlapping(maps, address..address.saturating_add(1)).any(|it| {
                let is_own = is_same_file(it, &self.file);
                let offset = it.offset.wrapping_add(address - it.start);
                (it.executable || !is_code) && (!is_own || offset == segment.offset)
            })
        })
    }

    fn missing_code(&self, maps: &[Mmap]) -> Vec<Mmap<'static>> {
        let (mut missing, page) = (Vec::new(), page_size() as u64);
        for segment in &self.layout.code {
            let first = self.address_of(segment);
            let pages = first / page * page..(first.saturating_add(segment.size - 1) | (page - 1));
            let others = overlapping(maps, pages.clone()).take(MAX_CANDIDATES);
            for other in others.filter(|it| it.executable && !is_same_file(it, &self.file)) {
                let start = other.start.max(pages.start);
                let length = addresses(other).end.min(pages.end.saturating_add(1)) - start;
                let offset = segment.offset.wrapping_add(start.wrapping_sub(first));
                missing.push(Mmap { start, length, offset, executable: true, ..self.file.clone() });
            }
        }
        missing
    }
}

/// The object that this mapping is a segment of.
fn object_around(maps: &[Mmap], mapping: &Mmap) -> Option<LoadedObject> {
    let paths = usual_paths(&mapping.path, mapping.pid, &addresses(mapping));
    let mut files = paths.iter().filter_map(|path| open_regular(path).ok());
    let file = files.find(|it| it.metadata().is_ok_and(|it| it.ino() == inode(mapping)))?;
    let layout = Layout::of(&file)?;
    let file = Mmap { path: mapping.path.to_string().into(), ..mapping.clone() };
    let mut object = LoadedObject { file, layout, bias: 0 };
    // The offset does not tell which segment it is. Several can share a page of the file, and
    // glibc maps the gaps between them as if they continued the first.
    for segment in object.layout.segments.clone() {
        let shift = segment.address.wrapping_sub(segment.offset);
        object.bias = mapping.start.wrapping_sub(mapping.offset).wrapping_sub(shift);
        if object.fits(maps) {
            return Some(object);
        }
    }
    None
}

/// The program, which may have replaced every one of its segments.
fn loaded_program(maps: &[Mmap], pid: i32) -> Option<LoadedObject> {
    let folder = proc::live_folder(pid);
    let file = open_regular(format!("{folder}/exe").as_ref()).ok()?;
    let layout = Layout::of(&file)?;
    let start = proc::parse::<Stat>(&format!("{folder}/stat"))?.startcode;
    let bias = start.wrapping_sub(layout.code.first()?.address);
    let backing = Backing::Inode { inode: file.metadata().ok()?.ino(), generation: 0 };
    let file = Mmap { path: program(pid)?.into(), backing, ..maps.first()?.clone() };
    Some(LoadedObject { file, layout, bias })
}

fn program(pid: i32) -> Option<String> {
    let path = fs::read_link(format!("{}/exe", proc::live_folder(pid))).ok()?;
    Some(escape_path(path.as_os_str().as_bytes()).into_owned())
}
