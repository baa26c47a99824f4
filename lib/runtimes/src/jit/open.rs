//! Opens a JIT's files, if they can be trusted and belong to the sampled process.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfpipe_binary::{
    FileId, Miss, Names, ObjectCode, ObjectId, Search, is_jitdump, open_regular,
};

use super::code::JitCode;

pub fn open_names(search: &Search, id: &ObjectId) -> Result<Names, Miss> {
    Ok(Names::jit(Box::new(read(search, id)?)))
}

/// Only a jitdump has the bytes of the code.
pub fn open_code(search: &Search, id: &ObjectId) -> Result<ObjectCode, Miss> {
    if !is_jitdump(&id.path) {
        return Err(Miss::NoJitDump);
    }
    let dump = read(search, id).map_err(|miss| match miss {
        Miss::NoJitMap => Miss::NoJitDump,
        other => other,
    })?;
    ObjectCode::jit(Box::new(dump)).ok_or(Miss::NotInJitDump)
}

fn read(search: &Search, id: &ObjectId) -> Result<JitCode, Miss> {
    let path = search.local_path(&id.file_path());
    let file = open_trusted(&path, None).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Miss::NoJitMap,
        io::ErrorKind::PermissionDenied => Miss::UntrustedJitMap,
        _ => Miss::Unreadable(error.to_string()),
    })?;
    if is_stale(&file, id.file_id.as_ref()) {
        return Err(Miss::NoJitMap);
    }
    let mut code = JitCode::default();
    match is_jitdump(&id.path) {
        true => code.add_jitdump(file),
        false => code.add_perf_map(file),
    }
    code.refresh();
    Ok(code)
}

/// Whether the perf map was last written outside the life of the process that has this identity.
pub fn is_stale(map: &File, id: Option<&FileId>) -> bool {
    let Some(&FileId::Since(start, end)) = id else { return false };
    map.metadata().is_ok_and(|it| !(start..=end.unwrap_or(i64::MAX)).contains(&it.mtime()))
}

/// Opens a perf map or jitdump file, which is in a folder that anyone can write to.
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
    // Whoever owns a link chooses the file that it leads to, so the link is checked too.
    check(path.symlink_metadata()?.uid())?;
    let file = open_regular(path)?;
    check(file.metadata()?.uid())?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_stale_unless_it_was_written_while_the_process_lived() {
        let map = tempfile::tempfile().unwrap();
        map.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(100)).unwrap();
        let lives = [(100, None), (50, Some(100)), (101, None), (50, Some(99))];
        let stale = lives.map(|(start, end)| is_stale(&map, Some(&FileId::Since(start, end))));
        assert_eq!(stale, [false, false, true, true]);
        assert!(!is_stale(&map, None));
    }
}
