//! Finds the file that was mapped, whose program headers turn offsets into addresses.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::debuginfod::Artifact;
use super::elf_file::ElfFile;
use super::history::{FileHistory, history_of};
use super::locator::Locator;
use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::file_id::FileId;
use crate::identify::content_hash;
use crate::member::{CodeOffset, Member, elf_at};
use crate::miss::Miss;
use crate::object_id::{ObjectId, ObjectKind};
use crate::path_text::unescape_path;
use crate::{files, kernel, vdso};

pub fn find_object(locator: &Locator, id: &ObjectId) -> Result<ElfFile, Miss> {
    let build_id = id.checked_build_id();
    let mut miss = Miss::NotFound;
    if id.kind() == ObjectKind::Vdso {
        match own_vdso_if_sampled(id, build_id) {
            Some(elf) => {
                return Ok(ElfFile { elf, path: PathBuf::from(&id.path) });
            }
            None => miss = Miss::OtherKernel,
        }
    }
    for path in locator.object_paths(id, build_id) {
        match open_object(locator, &path, id) {
            Ok(object) => return Ok(object),
            Err(reason) if miss == Miss::NotFound => miss = reason,
            Err(_) => {}
        }
    }
    let fetched = build_id.and_then(|build_id| {
        locator.debuginfod.as_ref()?.find(build_id, Artifact::Executable, &id.path)
    });
    fetched.filter(|file| !file.elf.is_debug_only()).ok_or(miss)
}

pub fn open_object(locator: &Locator, path: &Path, id: &ObjectId) -> Result<ElfFile, Miss> {
    let file = files::open_regular(path).map_err(unreadable)?;
    let data = locator.mapper.map(&file).map_err(unreadable)?;
    let open_at = |start: u64| {
        let elf = elf_at(data.clone(), start).map_err(unreadable)?;
        match is_same(locator, id, &file, start, &elf).map_err(unreadable)? {
            false => Err(Miss::OtherBuild),
            true if elf.is_debug_only() => Err(Miss::NotFound),
            true => Ok(ElfFile { elf, path: path.to_owned() }),
        }
    };
    // A copy of a member is a file of its own.
    match open_at(id.start()) {
        Err(_) if id.start() > 0 => open_at(0).map_err(|_| Miss::OtherBuild),
        opened => opened,
    }
}

/// The member that has code there, if the archive is still at its path.
pub fn find_member(locator: &Locator, archive: &ObjectId, code: CodeOffset) -> Option<Member> {
    let path = locator.search.local_path(&archive.file_path());
    let file = files::open_regular(&path).ok()?;
    Member::find(&file, archive, code).filter(|_| match archive.build_id {
        Some(_) => open_object(locator, &path, archive).is_ok(),
        None => is_unchanged(locator, archive, &file, None),
    })
}

/// Whether the ELF file at this offset of `file` is the object.
fn is_same(
    locator: &Locator,
    id: &ObjectId,
    file: &File,
    start: u64,
    elf: &Elf,
) -> io::Result<bool> {
    Ok(match (&id.build_id, &id.file_id) {
        (Some(_), _) | (None, Some(FileId::Image(_))) => {
            !id.is_other_build(elf.build_id.as_deref()) && !id.is_other_program(elf)
        }
        (None, Some(FileId::Content(hash))) => {
            elf.build_id.is_none() && content_hash(file, start, elf.data.len() as u64)? == *hash
        }
        (None, _) => is_unchanged(locator, id, file, elf.build_id.as_deref()),
    })
}

/// For an object whose identity says nothing about its content.
fn is_unchanged(locator: &Locator, id: &ObjectId, file: &File, build_id: Option<&str>) -> bool {
    let is_from_symfs = locator.search.symfs.is_some();
    match id.file_id {
        Some(FileId::Inode { inode, generation, before }) => {
            let is_as_before = |it: FileHistory| {
                let changed = (it.changed().as_secs() as i64, it.changed().subsec_nanos());
                it.is_inode(inode, generation) && changed <= before
            };
            let path = unescape_path(&id.path);
            is_from_symfs || history_of(locator, (file, &path), build_id).is_some_and(is_as_before)
        }
        Some(_) => false,
        // Whatever is at the path of a deleted file came after it.
        None => is_from_symfs || !id.is_deleted(),
    }
}

fn unreadable(error: io::Error) -> Miss {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Miss::NotFound,
        _ => Miss::Unreadable(error.to_string()),
    }
}

fn own_vdso_if_sampled(id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
    vdso::own_vdso().filter(|own| match build_id {
        Some(build_id) => build_id.matches(own.build_id.as_deref()),
        None => id.path == "[vdso]" && id.build_id.is_none() && kernel::check_boot(id).is_ok(),
    })
}
