//! ELF files that start inside another file, as the libraries in an APK do.
//!
//! The archive's format does not matter. A member can only be mapped if it is uncompressed and
//! starts on a page, so its header is found by looking at the start of each page.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use crate::elf::{Elf, Segment};
use crate::identify::identify_elf;
use crate::mapping::Mapper;
use crate::object_id::ObjectId;

/// The smallest size of a page.
const PAGE: u64 = 4 << 10;

/// How far a header is looked for. Runtimes map sparse files of terabytes as code.
const MAX_PAGES: usize = 64 << 10;

/// How far it is looked for within the file's own code.
const PAGES_IN_CODE: usize = 256;

/// An object, and the part of a file that holds it.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: ObjectId,
    pub offsets: Range<u64>,
}

/// Where a file was executed.
#[derive(Clone, Copy, Debug)]
pub struct CodeOffset {
    /// The offset at which the mapping starts.
    pub mapped: u64,
    pub sampled: u64,
}

impl Member {
    /// The member of `file` that has code there. `archive` is the identity of the file itself.
    pub fn find(file: &File, archive: &ObjectId, code: CodeOffset) -> Option<Self> {
        let start = member_start(file, code, code.pages(MAX_PAGES))?;
        let elf = elf_at(Mapper::default().map(file).ok()?, start).ok()?;
        let (build_id, file_id) = identify_elf(&elf, file, start).ok()?;
        let id = ObjectId { path: archive.member_path(start), build_id, file_id };
        Some(Self { id, offsets: start..start + elf.data.len() as u64 })
    }
}

impl CodeOffset {
    /// The starts of the pages where the header may be, up to `limit` on each side of the mapping's.
    pub(crate) fn pages(self, limit: usize) -> impl Iterator<Item = u64> {
        // A loader maps each segment by itself, but a program may also map the whole archive.
        let before = (0..=self.mapped / PAGE).rev().take(limit);
        let inside = (self.mapped / PAGE + 1..=self.sampled / PAGE).rev().take(limit);
        before.chain(inside).map(|page| page * PAGE)
    }
}

/// The first of `starts` where an ELF file begins that has code there, other than `file` itself.
pub(crate) fn member_start(
    file: &impl FileExt,
    code: CodeOffset,
    starts: impl Iterator<Item = u64>,
) -> Option<u64> {
    let code_segment = |start: u64| {
        let page = code.sampled.checked_sub(start)? / PAGE;
        let pages = |it: &Segment| it.offset / PAGE..it.file_end().div_ceil(PAGE);
        headers_at(file, start)?.code_segments().find(|it| pages(it).contains(&page))
    };
    // BOLT moves a file's program headers to its end.
    let has_late_headers = headers_at(file, 0).is_some_and(|elf| elf.segments.is_empty());
    let limit = match code_segment(0) {
        None if !has_late_headers => usize::MAX,
        // Mostly a program that has mapped a part of its code again, as node does.
        Some(segment) if code.mapped > segment.offset => PAGES_IN_CODE,
        _ => 0,
    };
    starts.take(limit).filter(|&start| start > 0).find(|&start| code_segment(start).is_some())
}

/// The first page of an ELF file, which has its program headers.
pub(crate) fn headers_at(file: &impl FileExt, start: u64) -> Option<Elf> {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, start).ok().filter(|()| magic == object::elf::ELFMAG)?;
    let mut page = vec![0; PAGE as usize];
    let length = file.read_at(&mut page, start).ok()?;
    Elf::parse(Bytes::from(page).slice(..length)).ok()
}

/// The ELF file at this offset. A member ends with the last part that its headers describe.
pub(crate) fn elf_at(mut data: Bytes, start: u64) -> io::Result<Elf> {
    if start > 0 {
        data = data.slice(start.min(data.len() as u64) as usize..);
        data.truncate(Elf::parse(data.clone())?.size.try_into().unwrap_or(usize::MAX));
    }
    Elf::parse(data)
}
