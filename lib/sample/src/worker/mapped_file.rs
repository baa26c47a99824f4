//! Reaches the file behind a mapping, even if it has no path any more.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use perfpipe_binary::{
    FileId, LoadedFile, ObjectId, escape_path, identify, open_regular, unescape_path,
    without_deleted,
};
use perfpipe_counters::proc;
use perfpipe_perf::Mmap;

use super::maps::{addresses, inode, is_deleted, is_same_file, mappings};

/// How many of a process's descriptors are looked at.
const MAX_DESCRIPTORS: usize = 64 << 10;

/// How many mappings of one file are read from.
const MAX_MAPPINGS: usize = 256;

/// The places where a mapped file usually is. Each may hold another file by now.
pub(super) fn usual_paths(path: &str, pid: i32, mapping: &Range<u64>) -> [PathBuf; 4] {
    let folder = proc::live_folder(pid);
    // The first works for a deleted file but needs privilege; the last, for a deleted program
    // without.
    [
        format!("{folder}/map_files/{:x}-{:x}", mapping.start, mapping.end),
        format!("{folder}/root{path}"),
        path.to_owned(),
        format!("{folder}/exe"),
    ]
    .map(|path| unescape_path(&path))
}

/// The places that take longer to find: the file's new path if it was renamed, and the
/// descriptors that the process has of it.
pub(super) fn other_paths(path: &str, pid: i32, address: u64) -> Vec<PathBuf> {
    let folder = proc::live_folder(pid);
    let mapping = mappings(pid).into_iter().find(|it| addresses(it).contains(&address));
    let current = mapping.as_ref().map_or(path, |it| &it.path);
    // Unlike `stat`, reading the link cannot wait for the file system of an unrelated file.
    let is_of_file = |descriptor: &PathBuf| {
        let Ok(target) = fs::read_link(descriptor) else { return false };
        without_deleted(&escape_path(target.as_os_str().as_bytes())) == without_deleted(current)
    };
    let entries = fs::read_dir(format!("{folder}/fd")).into_iter().flatten().flatten();
    let descriptors = entries.take(MAX_DESCRIPTORS).map(|it| it.path()).filter(is_of_file);
    [unescape_path(&format!("{folder}/root{current}"))].into_iter().chain(descriptors).collect()
}

/// The first of the paths that has the file that was mapped, with its permanent identity. An
/// archive has none, and keeps `id`.
pub(super) fn open_as(paths: &[PathBuf], id: &ObjectId) -> Option<(File, ObjectId)> {
    paths.iter().find_map(|path| {
        let file = open_regular(path).ok()?;
        let found = match (&id.build_id, &id.file_id) {
            (None, Some(FileId::Inode { inode, before, .. })) => {
                file.metadata().ok().filter(|it| it.ino() == *inode && modified(it) <= *before)?;
                identify(&file).unwrap_or_else(|_| (None, id.file_id.clone()))
            }
            (None, Some(_)) => identify(&file).ok().filter(|found| found.1 == id.file_id)?,
            (None, None) => identify(&file).ok()?,
            (Some(_), _) => identify(&file).ok().filter(|found| found.0 == id.build_id)?,
        };
        Some((file, ObjectId { path: id.path.clone(), build_id: found.0, file_id: found.1 }))
    })
}

/// What the process has loaded of the deleted file at this address. A file that still has a path
/// may have been rewritten since it was sampled, and its mappings with it.
pub(super) fn in_memory(id: &ObjectId, pid: i32, address: u64) -> Option<LoadedFile> {
    let all = mappings(pid);
    let own = all.iter().find(|it| addresses(it).contains(&address)).filter(|it| is_deleted(it))?;
    let is_sampled_file = match (&id.build_id, &id.file_id) {
        (None, Some(FileId::Inode { inode: sampled, .. })) => inode(own) == *sampled,
        _ => without_deleted(&own.path) == without_deleted(&id.path),
    };
    let mut near: Vec<&Mmap> = all.iter().filter(|it| is_same_file(it, own)).collect();
    near.sort_by_key(|it| it.start.abs_diff(own.start));
    let mappings = near.iter().take(MAX_MAPPINGS).map(|it| (addresses(it), it.offset)).collect();
    Some(LoadedFile { memory: memory(pid).filter(|_| is_sampled_file)?, mappings })
}

/// Reading it neither stops the process nor waits for its `userfaultfd`.
pub(super) fn memory(pid: i32) -> Option<File> {
    File::open(format!("{}/mem", proc::live_folder(pid))).ok()
}

pub(super) fn modified(file: &Metadata) -> (i64, u32) {
    (file.mtime(), file.mtime_nsec() as u32)
}
