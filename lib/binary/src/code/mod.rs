//! An object's machine code, and all that a disassembler asks about it.
//!
//! Addresses are those that objdump prints, or for code that has no file those at which it ran.

mod cold_parts;
mod debug_reader;
mod dynamic_relocations;
mod functions;
mod linked_file;
mod lsda;
mod source;

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::demangle::NameStyle;
use crate::dwarf::{DebugInfo, DwarfFiles, SharedDwarf, TypeTable};
use crate::elf::{FileOffset, Machine};
use crate::function::Function;
use crate::jit_object::{JitObject, SampledSymbol};
use crate::location::Symbol;
use crate::miss::Miss;
use crate::symbols::{SymbolTable, TableBuilder};
use functions::FunctionIndex;
use linked_file::LinkedFile;

pub use debug_reader::DebugReader;
pub use functions::SymbolNames;
pub use lsda::LandingPad;
pub(crate) use source::CodeSource;

/// The code of one object. Threads share it, and each reads debug info with its own
/// [`DebugReader`].
pub struct ObjectCode {
    index: FunctionIndex,
    dwarf: Option<DwarfFiles>,
    loaded_dwarf: OnceLock<Arc<SharedDwarf>>,
    build_time: Option<SystemTime>,
    owners: Vec<FileOwner>,
}

/// The user and the group of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOwner {
    pub uid: u32,
    pub gid: u32,
}

impl ObjectCode {
    pub(crate) fn new(
        source: CodeSource,
        symbols: SymbolTable,
        dwarf: Option<DwarfFiles>,
        build_time: Option<SystemTime>,
    ) -> Self {
        let index = FunctionIndex::new(source, symbols);
        Self { index, dwarf, loaded_dwarf: OnceLock::new(), build_time, owners: Vec::new() }
    }

    /// The code that a runtime generated. `None` if the runtime gave only names.
    pub fn jit(object: Box<dyn JitObject>) -> Option<Self> {
        object.elf_machine()?;
        Some(Self::new(CodeSource::Jit(object), TableBuilder::default().finish(), None, None))
    }

    /// The function that a sample fell in. In a file the address is enough to tell. A runtime
    /// reuses addresses, so there the frame's symbol must match exactly one function.
    pub fn sampled_function(
        &self,
        address: u64,
        sampled: SampledSymbol<'_>,
    ) -> Result<Function, Miss> {
        match &self.index.source {
            CodeSource::Jit(jit) => jit.function_at(address, sampled),
            _ => self.function_at(address).ok_or(Miss::NoSymbol),
        }
    }

    pub(crate) fn owned_by(self, owners: Vec<FileOwner>) -> Self {
        Self { owners, ..self }
    }

    /// The owners of the object and of its debug file. They can make the debug info name any file
    /// as a source file.
    pub fn owners(&self) -> &[FileOwner] {
        &self.owners
    }

    /// Whether its file has a section of this name.
    pub fn has_section(&self, name: &str) -> bool {
        self.linked().is_some_and(|file| file.elf.section(name).is_some())
    }

    fn linked(&self) -> Option<&LinkedFile> {
        self.index.source.linked()
    }

    /// The function or variable that holds an address. A `.cold` part has its own name here.
    /// `names` must be used with this object only.
    pub fn symbol(&self, address: u64, names: &mut SymbolNames) -> Option<Symbol> {
        self.index.symbol(address, names)
    }

    /// The function that holds an address, in its main part or in a `.cold` one.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        self.index.function_at(address)
    }

    /// Every function that has a symbol, a PLT stub or an unwind entry, in address order.
    pub fn functions(&self) -> Vec<Function> {
        self.index.functions()
    }

    /// The names of a function's aliases and `.cold` parts, both mangled and demangled.
    pub fn other_names(&self, function: &Function) -> Vec<Arc<str>> {
        self.index.other_names(function)
    }

    /// The instruction set.
    pub fn machine(&self) -> Machine {
        Machine::of(object::elf::Machine(self.elf_machine()))
    }

    /// The instruction set, as in an ELF header's `e_machine`.
    pub fn elf_machine(&self) -> u16 {
        match &self.index.source {
            CodeSource::File(file) => file.elf.architecture.0,
            CodeSource::Memory { elf_machine, .. } => *elf_machine,
            CodeSource::Jit(jit) => jit.elf_machine().unwrap_or_default(),
        }
    }

    /// The build id of the file, in lower-case hex.
    pub fn build_id(&self) -> Option<&str> {
        self.linked()?.elf.build_id.as_deref()
    }

    /// When the oldest known copy of the file was written.
    pub fn build_time(&self) -> Option<SystemTime> {
        self.build_time
    }

    /// The address that a frame's `dso_offset` stands for.
    pub fn address(&self, dso_offset: u64) -> Option<u64> {
        match &self.index.source {
            CodeSource::File(file) => match file.text {
                Some(text) => text.checked_add(dso_offset),
                None => file.elf.address(FileOffset(dso_offset)),
            },
            CodeSource::Memory { start, .. } => start.checked_add(dso_offset),
            CodeSource::Jit(_) => Some(dso_offset),
        }
    }

    /// Where a linked file holds the byte at an address.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        Some(self.linked()?.elf.offset_of(&(address..address.checked_add(1)?))?.0)
    }

    /// The bytes from an address to the end of its segment; empty if there are none. A runtime
    /// reuses addresses, so for JIT code `function` decides which bytes are meant.
    pub fn bytes<'a>(&'a self, function: &'a Function, address: u64) -> &'a [u8] {
        let from = |start: u64, bytes: &'a [u8]| {
            bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)
        };
        let bytes = match &self.index.source {
            CodeSource::File(file) => file.elf.bytes_from(address),
            CodeSource::Memory { start, bytes, .. } => from(*start, bytes),
            CodeSource::Jit(_) => from(function.entry(), &function.generated),
        };
        bytes.unwrap_or_default()
    }

    /// The pointer at an address, once the file is relocated. `None` if it leads elsewhere.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        let file = self.linked()?;
        file.relocations().pointer(&file.elf, address)
    }

    /// The name that the dynamic linker binds a GOT slot to.
    pub fn import(&self, slot: u64) -> Option<Arc<str>> {
        let file = self.linked()?;
        Some(NameStyle::Demangled.format(file.relocations().import(
            &file.elf,
            &self.index.symbols,
            slot,
        )?))
    }

    /// The address of `_GLOBAL_OFFSET_TABLE_`.
    pub fn global_offset_table(&self) -> Option<u64> {
        self.linked()?.elf.global_offset_table()
    }

    /// Where exceptions go in a function.
    pub fn landing_pads(&self, function: &Function) -> Vec<LandingPad> {
        let Some(file) = self.linked() else { return Vec::new() };
        let pads = function.parts.iter().filter_map(|part| {
            let (start, table) = file.fdes.exception_table(part.start)?;
            lsda::landing_pads(&file.elf, start, table)
        });
        pads.flatten().collect()
    }

    /// The first call decompresses it.
    fn dwarf(&self) -> Option<&Arc<SharedDwarf>> {
        let files = self.dwarf.as_ref()?;
        Some(self.loaded_dwarf.get_or_init(|| SharedDwarf::for_variables(files.clone())))
    }

    /// A reader of the debug info.
    pub fn debug_reader(&self) -> DebugReader<'_> {
        let debug_info = self.dwarf().map(|it| DebugInfo::new(it.clone(), NameStyle::Demangled));
        DebugReader { fdes: self.linked().map(|file| &file.fdes), debug_info }
    }

    /// A reader of the types in the debug info.
    pub fn types(&self) -> TypeTable<'_> {
        TypeTable::new(self.dwarf().map(|it| &**it))
    }
}
