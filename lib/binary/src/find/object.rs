//! Finds the file that was mapped, whose program headers turn offsets into addresses.

use std::io;
use std::path::{Path, PathBuf};

use super::debuginfod::Artifact;
use super::{FileHistory, Finder, Located};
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
            return Vec::from_iter(path.map(|path| self.search.local_path(path)));
        };
        // The cache comes first because its copy cannot be rewritten while it is mapped. But with
        // nothing more than a build id to check, the file itself is the likelier to have run.
        let is_own_first = id.build_id.is_some() && id.file_id.is_none();
        let is_replaced = id.build_id.is_some() && matches!(id.file_id, Some(FileId::Inode { .. }));
        let own = || path.into_iter().flat_map(|path| self.rooted_and_own(path));
        let mut paths = Vec::from_iter(own().filter(|_| is_own_first));
        paths.extend(Key::namesake(id).iter().chain([&key]).filter_map(|key| self.cached(key)));
        paths.extend(build_id.filter(|_| is_replaced).and_then(|it| self.perf_cached(it, "elf")));
        paths.extend(own().filter(|_| !is_own_first));
        if let Some(path) = path {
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
            (Some(_), _) => {
                !id.is_other_build(elf.build_id.as_deref()) && !id.is_other_program(&elf)
            }
            (None, Some(FileId::Content(hash))) => {
                elf.build_id.is_none() && content_hash(&file).map_err(unreadable)? == *hash
            }
            (None, Some(FileId::Inode { inode, generation, before })) => {
                let is_unchanged = |it: FileHistory| {
                    let changed = (it.changed().as_secs() as i64, it.changed().subsec_nanos());
                    it.is_inode(*inode, *generation) && changed <= *before
                };
                is_users_copy || self.history_of(&file, &elf).is_some_and(is_unchanged)
            }
            (None, Some(FileId::Elf(_) | FileId::Boot { .. } | FileId::Since(..))) => false,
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

fn own_vdso_if_sampled(id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
    vdso::own_vdso().filter(|own| match build_id {
        Some(build_id) => build_id.matches(own.build_id.as_deref()),
        None => id.path == "[vdso]" && id.build_id.is_none() && kernel::check_boot(id).is_ok(),
    })
}
