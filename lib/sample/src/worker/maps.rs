//! The mappings that `/proc` lists for a process.

use std::fs;
use std::ops::Range;

use perfpipe_binary::{escape_path, without_deleted};
use perfpipe_counters::proc;
use perfpipe_perf::{Backing, Mmap, Mode};

/// In address order. There are none if the process has gone, or is another user's.
pub(super) fn mappings(pid: i32) -> Vec<Mmap<'static>> {
    let list = fs::read(format!("{}/maps", proc::live_folder(pid))).unwrap_or_default();
    escape_path(&list).split('\n').filter_map(|line| parse_mapping(pid, line)).collect()
}

/// The path comes out as in a record of a mapping. `procfs` would take some paths apart, and is
/// slower on the maps of a whole system.
fn parse_mapping(pid: i32, line: &str) -> Option<Mmap<'static>> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let executable = fields.next()?.contains('x');
    let (start, end, offset) = (hex(start)?, hex(end)?, hex(fields.next()?)?);
    let backing = Backing::Inode { inode: fields.nth(1)?.parse().ok()?, generation: 0 };
    let path = fields.next().unwrap_or_default().trim_start().replace(r"\012", "\n").into();
    let length = end.checked_sub(start)?;
    Some(Mmap { mode: Mode::User, pid, start, length, offset, executable, path, backing, time: 0 })
}

pub(super) fn addresses(mapping: &Mmap) -> Range<u64> {
    mapping.start..mapping.start + mapping.length
}

/// 0 for anonymous memory.
pub(super) fn inode(mapping: &Mmap) -> u64 {
    if let Backing::Inode { inode, .. } = mapping.backing { inode } else { 0 }
}

pub(super) fn is_same_file(a: &Mmap, b: &Mmap) -> bool {
    inode(a) == inode(b) && a.path == b.path
}

pub(super) fn is_deleted(mapping: &Mmap) -> bool {
    without_deleted(&mapping.path) != mapping.path
}

pub(super) fn overlapping<'a>(
    maps: &'a [Mmap<'a>],
    range: Range<u64>,
) -> impl Iterator<Item = &'a Mmap<'a>> {
    let first = maps.partition_point(|it| addresses(it).end <= range.start);
    let all = maps[first..].iter().take_while(move |it| it.start < range.end);
    // A list that changed while it was read may be out of order.
    all.filter(move |it| addresses(it).end > range.start)
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_white_space_in_its_path() {
        let mmap =
            parse_mapping(7, r"1000-3000 r-xp 00002000 fe:00 42   /my\012 app (deleted)").unwrap();
        assert_eq!((mmap.start, mmap.length, mmap.offset), (0x1000, 0x2000, 0x2000));
        assert_eq!(mmap.path, "/my\n app (deleted)");
        assert_eq!(parse_mapping(7, "1000-3000 rwxp 00000000 00:00 0 ").unwrap().path, "");
        assert!(!parse_mapping(7, "1000-3000 rw-p 00000000 00:00 0 ").unwrap().executable);
    }
}
