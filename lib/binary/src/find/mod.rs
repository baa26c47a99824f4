//! Finds the files that describe an object, and checks that each is of the build that ran.

mod code;
mod debug_file;
mod debuginfod;
mod history;
mod kernel;
mod object;

use std::io;
use std::path::{Path, PathBuf};

use crate::cache::{self, Cache, Key};
use crate::elf::{Elf, Segment};
use crate::files;
use crate::id::{BuildId, ObjectId, ObjectKind};
use crate::miss::Miss;
use crate::names::{Detail, Names};
use crate::object_names::{Origin, Parts};
use crate::symbols::TableBuilder;
use crate::unwind::{self, UnwindTables};
use debuginfod::Client;

pub use debuginfod::Debuginfod;
pub use history::FileHistory;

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

/// Opens objects by their identity.
pub struct Finder {
    search: Search,
    cache: Option<PathBuf>,
    perf_cache: Option<PathBuf>,
    debuginfod: Option<Client>,
    kernel_lists: kernel::Lists,
}

/// An ELF file, and where it was.
#[derive(Clone)]
struct Located {
    elf: Elf,
    path: PathBuf,
}

impl Located {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { elf: Elf::open(path)?, path: path.to_owned() })
    }

    fn open_build(path: &Path, build_id: BuildId) -> Option<Self> {
        Self::open(path).ok().filter(|file| build_id.matches(file.elf.build_id.as_deref()))
    }
}

impl Finder {
    /// Searches `search` and the stores of the environment. Nothing is read until it is needed.
    pub fn new(search: Search) -> Self {
        Self::with_stores(search, Stores::from_env())
    }

    /// Like [`new`](Self::new), but takes no stores from the environment.
    pub fn with_stores(search: Search, stores: Stores) -> Self {
        Self {
            search,
            cache: stores.cache,
            perf_cache: stores.perf_cache,
            debuginfod: stores.debuginfod.map(Client::new),
            kernel_lists: kernel::Lists::default(),
        }
    }

    /// Loads the symbols of an object, and its debug info if `detail` needs that. For JIT code, see
    /// `perfpipe_runtimes::names`.
    pub fn names(&self, id: &ObjectId, detail: Detail) -> Result<Names, Miss> {
        let parts = match id.kind() {
            ObjectKind::File | ObjectKind::Vdso => {
                let object = self.object(id)?;
                let with_dwarf =
                    detail.needs_dwarf().then(|| self.file_with(id, &object, &Elf::has_dwarf));
                self.parts_of(id, object, with_dwarf.flatten())
            }
            ObjectKind::Kernel => self.kernel_parts(id, detail)?,
            ObjectKind::Module => self.module_parts(id)?,
            ObjectKind::Other if id.path.starts_with("bpf_") => {
                return Ok(Names::program(&id.path));
            }
            ObjectKind::Jit | ObjectKind::Other => return Err(Miss::NoObject),
        };
        Ok(Names::object(parts, detail))
    }

    /// The file offset of the loaded segment that holds this one.
    pub fn segment_start(&self, id: &ObjectId, offset: u64) -> Option<u64> {
        let object = self.object(id).ok()?;
        let holds = |it: &&Segment| offset.checked_sub(it.offset).is_some_and(|at| at < it.size);
        object.elf.segments.iter().find(holds).map(|segment| segment.offset)
    }

    /// Maps the unwind tables of a file or the vdso. No symbols are read.
    pub fn unwind_tables(&self, id: &ObjectId) -> Result<UnwindTables, Miss> {
        if !matches!(id.kind(), ObjectKind::File | ObjectKind::Vdso) {
            return Err(Miss::NoObject);
        }
        let object = self.object(id)?;
        let mut tables = UnwindTables::new(&object.elf);
        if tables.debug_frame.is_none() && !tables.has_own_entries() {
            let has_frames = |elf: &Elf| elf.filled_section(".debug_frame").is_some();
            let debug = self.debug_file(id, &object, &has_frames);
            tables.debug_frame = debug.and_then(|debug| unwind::read(&debug.elf, ".debug_frame"));
        }
        Ok(tables)
    }

    /// The object itself if it has what is wanted, or else a debug file that has.
    fn file_with(
        &self,
        id: &ObjectId,
        object: &Located,
        wanted: &dyn Fn(&Elf) -> bool,
    ) -> Option<Located> {
        match wanted(&object.elf) {
            true => Some(object.clone()),
            false => self.debug_file(id, object, wanted),
        }
    }

    fn parts_of(&self, id: &ObjectId, object: Located, with_dwarf: Option<Located>) -> Parts {
        let with_symtab = with_dwarf
            .clone()
            .filter(|file| file.elf.has_symtab())
            .or_else(|| self.file_with(id, &object, &Elf::has_symtab));

        let mut symbols = TableBuilder::default();
        let is_stripped = match &with_symtab {
            Some(file) => {
                symbols.add_elf(&file.elf);
                false
            }
            None => {
                // MiniDebugInfo leaves out what the dynamic table has, so the two are merged.
                symbols.add_elf(&object.elf);
                let mini = debug_file::mini_debug_info(&object.elf).filter(Elf::has_symtab);
                mini.map(|mini| symbols.add_elf(&mini))
                    .or_else(|| symbols.add_go(&object.elf))
                    .is_none()
            }
        };
        Parts {
            dwarf: with_dwarf.map(|file| self.dwarf_files(id, file)),
            origin: Origin::File(Box::new(object.elf)),
            symbols: symbols.finish(),
            is_stripped,
        }
    }

    /// Where the user said to look.
    pub fn search(&self) -> &Search {
        &self.search
    }

    /// For files whose identity will be checked, which may as well be this machine's own.
    fn rooted_and_own(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let rooted = self.search.symfs.as_ref().map(|root| files::under(root, path));
        rooted.into_iter().chain([path.to_owned()])
    }

    /// The user's folders, then the system's.
    fn debug_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.search
            .debug_dirs
            .iter()
            .cloned()
            .chain(self.rooted_and_own(Path::new("/usr/lib/debug")))
    }

    fn cached(&self, key: &Key) -> Option<PathBuf> {
        cache::entry(self.cache.as_ref()?, key)
    }

    /// perf keeps a folder for each build id, with the files `elf`, `debug`, `vdso` or `kallsyms`.
    fn perf_cached(&self, build_id: BuildId, name: &str) -> Option<PathBuf> {
        Some(self.perf_cache.as_ref()?.join(build_id.tree_path()).join(name))
    }
}
