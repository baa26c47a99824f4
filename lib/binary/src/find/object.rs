//! Finds the file that was mapped, whose program headers turn offsets into addresses.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::debuginfod::Artifact;
use super::{Finder, Located};
use crate::cache::Key;
use crate::elf::Elf;
use crate::id::{BuildId, FileId, ObjectId, ObjectKind, content_hash};
use crate::miss::Miss;
use crate::{files, kernel, vdso};

impl Finder {
    pub(super) fn object(&self, id: &ObjectId) -> Result<Located, Miss> {
        let build_id = id.checked_build_id();
        let mut miss = Miss::NotFound;
        if id.kind() == ObjectKind::Vdso {
            match own_vdso_if_sampled(id, build_id) {
                Some(elf) => {
                    return Ok(Located { elf, path: PathBuf::from(&id.path) });
                }
                None => miss = Miss::OtherKernel,
            }
        }
        for path in self.object_paths(id, build_id) {
            match self.open_object(&path, id) {
                Ok(object) => return Ok(object),
                Err(reason) if miss == Miss::NotFound => miss = reason,
                Err(_) => {}
            }
        }
        let fetched = build_id.and_then(|build_id| {
            self.debuginfod.as_ref()?.find(build_id, Artifact::Executable, &id.path)
        });
        fetched.filter(|file| !file.elf.is_debug_only()).ok_or(miss)
    }

    /// Every local place that may hold the object, the best first.
    pub(super) fn object_paths(&self, id: &ObjectId, build_id: Option<BuildId>) -> Vec<PathBuf> {
        let path = Some(Path::new(id.file_path())).filter(|path| path.is_absolute());
        let Some(key) = Key::object(id) else {
            return Vec::from_iter(path.map(|path| self.rooted(path)));
        };
        // The cache comes first because its copy cannot be rewritten while it is mapped.
        let mut paths = Vec::from_iter(self.cached(&key));
        if let Some(path) = path {
            paths.extend(self.rooted_and_own(path));
            for dir in &self.search.debug_dirs {
                paths.push(files::under(dir, path));
                paths.extend(path.file_name().map(|name| dir.join(name)));
            }
        }
        if let Some(build_id) = build_id {
            paths
                .extend(["elf", "vdso"].iter().filter_map(|name| self.perf_cached(build_id, name)));
            for dir in self.debug_dirs() {
                let entry = dir.join(build_id.tree_path());
                // What is filed as a debug file may be the whole object, never stripped.
                paths.extend([entry.clone(), entry.with_extension("debug")]);
            }
        }
        paths
    }

    pub(super) fn open_object(&self, path: &Path, id: &ObjectId) -> Result<Located, Miss> {
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Miss::NotFound,
            _ => Miss::Unreadable(error.to_string()),
        };
        let file = files::open_regular(path).map_err(unreadable)?;
        let elf = files::map(&file).and_then(Elf::parse).map_err(unreadable)?;
        let is_users_copy = self.search.symfs.is_some();
        let is_same = match (&id.build_id, &id.file_id) {
            (Some(_), _) => !id.is_other_build(elf.build_id.as_deref()),
            (None, Some(FileId::Content(hash))) => {
                elf.build_id.is_none() && content_hash(&file).map_err(unreadable)? == *hash
            }
            (None, Some(FileId::Inode { inode, generation, before })) => {
                is_users_copy || is_unchanged_inode(&file, *inode, *generation, *before)
            }
            (None, Some(FileId::Boot { .. } | FileId::Since(_))) => false,
            // Whatever is at the path of a deleted file came after it.
            (None, None) => is_users_copy || id.file_path() == id.path,
        };
        match is_same {
            false => Err(Miss::OtherBuild),
            true if elf.is_debug_only() => Err(Miss::NotFound),
            true => Ok(Located { elf, path: path.to_owned() }),
        }
    }
}

fn is_unchanged_inode(file: &File, inode: u64, generation: u64, before: i64) -> bool {
    let is_same_use = generation == 0
        || files::inode_generation(file).is_none_or(|actual| u64::from(actual) == generation);
    // Not the change time: perf's own cache alters that, by making a hard link.
    file.metadata()
        .is_ok_and(|metadata| inode != 0 && metadata.ino() == inode && metadata.mtime() <= before)
        && is_same_use
}

fn own_vdso_if_sampled(id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
    vdso::own_vdso().filter(|own| match build_id {
        Some(build_id) => build_id.matches(own.build_id.as_deref()),
        None => id.path == "[vdso]" && id.build_id.is_none() && kernel::check_boot(id).is_ok(),
    })
}
