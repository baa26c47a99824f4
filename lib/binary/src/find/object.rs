//! Finds the file that was mapped, whose program headers turn offsets into addresses.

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
use crate::miss::Miss;
use crate::object_id::{ObjectId, ObjectKind};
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
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Miss::NotFound,
        _ => Miss::Unreadable(error.to_string()),
    };
    let file = files::open_regular(path).map_err(unreadable)?;
    let elf = locator.mapper.map(&file).and_then(Elf::parse).map_err(unreadable)?;
    let is_from_symfs = locator.search.symfs.is_some();
    let is_same = match (&id.build_id, &id.file_id) {
        (Some(_), _) => !id.is_other_build(elf.build_id.as_deref()) && !id.is_other_program(&elf),
        (None, Some(FileId::Content(hash))) => {
            elf.build_id.is_none() && content_hash(&file).map_err(unreadable)? == *hash
        }
        (None, Some(FileId::Inode { inode, generation, before })) => {
            let is_unchanged = |it: FileHistory| {
                let changed = (it.changed().as_secs() as i64, it.changed().subsec_nanos());
                it.is_inode(*inode, *generation) && changed <= *before
            };
            is_from_symfs || history_of(locator, &file, &elf).is_some_and(is_unchanged)
        }
        (None, Some(FileId::Elf(_) | FileId::Boot { .. } | FileId::Since(..))) => false,
        // Whatever is at the path of a deleted file came after it.
        (None, None) => is_from_symfs || id.file_text() == id.path,
    };
    match is_same {
        false => Err(Miss::OtherBuild),
        true if elf.is_debug_only() => Err(Miss::NotFound),
        true => Ok(ElfFile { elf, path: path.to_owned() }),
    }
}

fn own_vdso_if_sampled(id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
    vdso::own_vdso().filter(|own| match build_id {
        Some(build_id) => build_id.matches(own.build_id.as_deref()),
        None => id.path == "[vdso]" && id.build_id.is_none() && kernel::check_boot(id).is_ok(),
    })
}
