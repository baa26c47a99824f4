//! The settings that say where to look for files.

use std::path::{Path, PathBuf};

use super::debuginfod::Debuginfod;
use crate::cache::Cache;
use crate::files;

/// Where the user says to look.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Folders of objects and debug files: flat, mirroring paths, or with a `.build-id` tree.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of the sampled machine's root.
    pub symfs: Option<PathBuf>,
    /// A copy of the sampled kernel's `/proc/kallsyms`. It has no build id, so it is trusted.
    pub kallsyms: Option<PathBuf>,
    /// The sampled kernel's ELF file.
    pub vmlinux: Option<PathBuf>,
}

impl Search {
    /// Where a path of the sampled machine is on this one.
    pub fn local_path(&self, path: &Path) -> PathBuf {
        self.symfs.as_ref().map_or_else(|| path.to_owned(), |root| files::under(root, path))
    }
}

/// The caches and servers to search. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Stores {
    /// The folder of a [`Cache`].
    pub cache: Option<PathBuf>,
    /// perf's build-id cache.
    pub perf_cache: Option<PathBuf>,
    /// debuginfod's servers and cache.
    pub debuginfod: Option<Debuginfod>,
}

impl Stores {
    /// The stores that the environment names, and otherwise the usual ones.
    pub fn from_env() -> Self {
        Self {
            cache: Cache::default_dir(),
            perf_cache: files::env_dir("PERF_BUILDID_DIR")
                .or_else(|| Some(files::env_dir("HOME")?.join(".debug"))),
            debuginfod: Debuginfod::from_env(),
        }
    }
}
