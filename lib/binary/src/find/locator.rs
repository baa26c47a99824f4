//! The places where a file may be: the user's folders, the system's, the caches and debuginfod.

use std::path::{Path, PathBuf};

use super::debuginfod::{Artifact, DebuginfodClient};
use super::elf_file::ElfFile;
use super::search::{Search, Stores};
use crate::build_id::BuildId;
use crate::cache::{self, CacheKey};
use crate::file_id::FileId;
use crate::files;
use crate::mapping::Mapper;
use crate::object_id::ObjectId;

pub struct Locator {
    pub search: Search,
    pub debuginfod: Option<DebuginfodClient>,
    pub mapper: Mapper,
    cache: Option<PathBuf>,
    perf_cache: Option<PathBuf>,
}

impl Locator {
    pub fn new(search: Search, stores: Stores) -> Self {
        let Stores { cache, perf_cache, debuginfod } = stores;
        let mapper = Mapper::default();
        let debuginfod = debuginfod.map(|settings| DebuginfodClient::new(settings, mapper.clone()));
        Self { search, debuginfod, mapper, cache, perf_cache }
    }

    /// Every local place that may hold the object, the best first.
    pub fn object_paths(&self, id: &ObjectId, build_id: Option<BuildId>) -> Vec<PathBuf> {
        let path = id.file_path();
        let path = Some(&*path).filter(|path| path.is_absolute());
        let Some(key) = CacheKey::object(id) else {
            return Vec::from_iter(path.map(|path| self.search.local_path(path)));
        };
        // The cache comes first because its copy cannot be rewritten while it is mapped. But with
        // nothing more than a build id to check, the file itself is the likelier to have run.
        let is_own_first = id.build_id.is_some() && id.file_id.is_none();
        let is_replaced = id.build_id.is_some() && matches!(id.file_id, Some(FileId::Inode { .. }));
        let own = || path.into_iter().flat_map(|path| self.symfs_and_host_paths(path));
        let mut paths = Vec::from_iter(own().filter(|_| is_own_first));
        paths.extend(
            CacheKey::with_fingerprint(id).iter().chain([&key]).filter_map(|key| self.cached(key)),
        );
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
                // What is filed as a debug file may be the unstripped object.
                paths.extend([entry.clone(), entry.with_extension("debug")]);
            }
            paths.extend(CacheKey::image(id).and_then(|key| self.cached(&key)));
        }
        paths
    }

    pub fn fetch_debug_file(&self, build_id: BuildId, name: &str) -> Option<ElfFile> {
        self.debuginfod.as_ref()?.find(build_id, Artifact::DebugInfo, name)
    }

    pub fn debug_paths_by_id(&self, build_id: BuildId) -> impl Iterator<Item = PathBuf> {
        let entry = format!("{}.debug", build_id.tree_path());
        self.debug_dirs()
            .map(move |dir| dir.join(&entry))
            .chain(self.perf_cached(build_id, "debug"))
    }

    /// For files whose identity will be checked, which may as well be this machine's own.
    pub fn symfs_and_host_paths(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let rooted = self.search.symfs.as_ref().map(|root| files::under(root, path));
        rooted.into_iter().chain([path.to_owned()])
    }

    /// The user's folders, then the system's.
    pub fn debug_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.search
            .debug_dirs
            .iter()
            .cloned()
            .chain(self.symfs_and_host_paths(Path::new("/usr/lib/debug")))
    }

    pub fn cached(&self, key: &CacheKey) -> Option<PathBuf> {
        cache::entry(self.cache.as_ref()?, key)
    }

    /// perf keeps a folder for each build id, with the files `elf`, `debug`, `vdso` or `kallsyms`.
    pub fn perf_cached(&self, build_id: BuildId, name: &str) -> Option<PathBuf> {
        Some(self.perf_cache.as_ref()?.join(build_id.tree_path()).join(name))
    }

    /// perf's hard link to a file. The folder of the build id leads to that of only one of its paths.
    pub fn perf_link(&self, path: &Path, build_id: BuildId) -> Option<PathBuf> {
        let folder = self.perf_cache.as_ref()?.join(path.strip_prefix("/").ok()?);
        let own = Some(folder.join(build_id.to_string()).join("elf")).filter(|it| it.exists());
        own.or_else(|| self.perf_cached(build_id, "elf"))
    }
}
