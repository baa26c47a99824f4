//! Finds the files that describe an object, and checks that each is of the build that ran.

mod code;
mod debug_file;
mod debuginfod;
mod elf_file;
mod file_symbols;
mod history;
mod kernel;
mod kernel_lists;
mod locator;
mod module;
mod object;
mod search;

use std::io;
use std::path::Path;

use crate::code::ObjectCode;
use crate::elf::{Elf, Segment};
use crate::files;
use crate::location::Detail;
use crate::member::{CodeOffset, Member};
use crate::miss::Miss;
use crate::names::Names;
use crate::object_id::{ObjectId, ObjectKind};
use crate::unwind_tables::{self, UnwindTables};
use debug_file::debug_file;
use file_symbols::{file_symbols, file_with};
use kernel_lists::KernelLists;
use locator::Locator;
use object::find_object;

pub use debuginfod::Debuginfod;
pub use history::FileHistory;
pub use search::{Search, Stores};

/// Opens objects by their identity. When it is dropped, it warns if one of their files was
/// truncated while it was read.
pub struct Finder {
    locator: Locator,
    kernel_lists: KernelLists,
}

impl Drop for Finder {
    fn drop(&mut self) {
        self.locator.mapper.warn_if_shrunk();
    }
}

impl Finder {
    /// Searches `search` and the stores of the environment. Nothing is read until it is needed.
    pub fn new(search: Search) -> Self {
        Self::with_stores(search, Stores::from_env())
    }

    /// Like [`new`](Self::new), but takes no stores from the environment.
    pub fn with_stores(search: Search, stores: Stores) -> Self {
        Self { locator: Locator::new(search, stores), kernel_lists: KernelLists::default() }
    }

    /// What maps its files. A finder that is dropped warns by itself if one of them shrank.
    pub fn mapper(&self) -> &crate::Mapper {
        &self.locator.mapper
    }

    /// Loads the symbols of an object, and its debug info if `detail` needs that. For JIT code, see
    /// `perfpipe_runtimes::names`.
    pub fn names(&self, id: &ObjectId, detail: Detail) -> Result<Names, Miss> {
        let loaded = match id.kind() {
            ObjectKind::File | ObjectKind::Vdso => {
                let object = find_object(&self.locator, id)?;
                let with_dwarf = detail
                    .needs_dwarf()
                    .then(|| file_with(&self.locator, id, &object, &Elf::has_dwarf));
                file_symbols(&self.locator, id, object, with_dwarf.flatten())
            }
            ObjectKind::Kernel => {
                kernel::kernel_symbols(&self.locator, &self.kernel_lists, id, detail)?
            }
            ObjectKind::Module => module::module_symbols(&self.locator, &self.kernel_lists, id)?,
            ObjectKind::Other if id.path.starts_with("bpf_") => {
                return Ok(Names::bpf_program(&id.path));
            }
            ObjectKind::Jit | ObjectKind::Other => return Err(Miss::NoObject),
        };
        Ok(Names::object(loaded, detail))
    }

    /// Loads the symbols of an object and maps its code. Debug info is found, but not yet read.
    /// For JIT code, see `perfpipe_runtimes::code`.
    pub fn code(&self, id: &ObjectId) -> Result<ObjectCode, Miss> {
        match id.kind() {
            ObjectKind::File | ObjectKind::Vdso => {
                Ok(code::file_code(&self.locator, id, find_object(&self.locator, id)?))
            }
            ObjectKind::Kernel => code::kernel_code(&self.locator, &self.kernel_lists, id),
            ObjectKind::Module => code::module_code(&self.kernel_lists, id),
            ObjectKind::Jit | ObjectKind::Other => Err(Miss::NoObject),
        }
    }

    /// The code of whatever executable or library is at a path.
    pub fn code_at(&self, path: &Path) -> io::Result<ObjectCode> {
        code::code_at(&self.locator, path)
    }

    /// The history of the file that is at this path.
    pub fn history(&self, path: &Path) -> Option<FileHistory> {
        let file = files::open_regular(path).ok()?;
        let elf = self.locator.mapper.map(&file).and_then(Elf::parse).ok();
        history::history_of(&self.locator, (&file, path), elf.and_then(|it| it.build_id).as_deref())
    }

    /// The ELF file inside `archive` that has code at this offset.
    pub fn member(&self, archive: &ObjectId, code: CodeOffset) -> Option<Member> {
        object::find_member(&self.locator, archive, code)
    }

    /// The file offset of the loaded segment that holds this one.
    pub fn segment_start(&self, id: &ObjectId, offset: u64) -> Option<u64> {
        let object = find_object(&self.locator, id).ok()?;
        let holds = |it: &&Segment| it.holds(offset);
        object.elf.segments.iter().find(holds).map(|segment| segment.offset)
    }

    /// Maps the unwind tables of a file or the vdso. No symbols are read.
    pub fn unwind_tables(&self, id: &ObjectId) -> Result<UnwindTables, Miss> {
        if !matches!(id.kind(), ObjectKind::File | ObjectKind::Vdso) {
            return Err(Miss::NoObject);
        }
        let object = find_object(&self.locator, id)?;
        let mut tables = UnwindTables::new(&object.elf);
        if tables.debug_frame.is_none() && !tables.has_own_entries() {
            let has_frames = |elf: &Elf| elf.nonempty_section(".debug_frame").is_some();
            let debug = debug_file(&self.locator, id, &object, &has_frames);
            tables.debug_frame =
                debug.and_then(|debug| unwind_tables::read_section(&debug.elf, ".debug_frame"));
        }
        Ok(tables)
    }

    /// Where the user said to look.
    pub fn search(&self) -> &Search {
        &self.locator.search
    }
}
