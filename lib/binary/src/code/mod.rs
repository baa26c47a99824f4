//! An object's machine code, and all that a disassembler asks about it.
//!
//! Addresses are those that objdump prints, or for code that has no file those at which it ran.

mod debug_reader;
mod exceptions;
mod functions;
mod linked_file;
mod parts;
mod slots;
mod source;

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::demangle::Spelling;
use crate::dwarf::{DebugInfo, DwarfFiles};
use crate::elf::{FileOffset, Machine};
use crate::function::Function;
use crate::jit_object::{JitObject, SampledSymbol};
use crate::location::Symbol;
use crate::miss::Miss;
use crate::symbols::{SymbolTable, TableBuilder};
use functions::FunctionIndex;
use linked_file::Linked;

pub use debug_reader::Sources;
pub use exceptions::LandingPad;
pub(crate) use source::Store;

/// The code of one object. Threads share it, and each reads debug info with its own [`Sources`].
pub struct ObjectCode {
    index: FunctionIndex,
    dwarf: Option<DwarfFiles>,
    unpacked: OnceLock<DwarfFiles>,
    built: Option<SystemTime>,
    owners: Vec<Owner>,
}

/// The user and the group of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl ObjectCode {
    pub(crate) fn new(
        store: Store,
        symbols: SymbolTable,
        dwarf: Option<DwarfFiles>,
        built: Option<SystemTime>,
    ) -> Self {
        let index = FunctionIndex::new(store, symbols);
        Self { index, dwarf, unpacked: OnceLock::new(), built, owners: Vec::new() }
    }

    /// The code that a runtime generated. `None` if the runtime gave only names.
    pub fn jit(object: Box<dyn JitObject>) -> Option<Self> {
        object.elf_machine()?;
        Some(Self::new(Store::Jit(object), TableBuilder::default().finish(), None, None))
    }

    /// The function that a sample fell in. In a file the address is enough to tell. A runtime
    /// reuses addresses, so there the frame's symbol must match exactly one function.
    pub fn sampled_function(
        &self,
        address: u64,
        sampled: SampledSymbol<'_>,
    ) -> Result<Function, Miss> {
        match &self.index.store {
            Store::Jit(jit) => jit.function_at(address, sampled),
            _ => self.function_at(address).ok_or(Miss::NoSymbol),
        }
    }

    pub(crate) fn owned_by(self, owners: Vec<Owner>) -> Self {
        Self { owners, ..self }
    }

    /// Those of the object and its debug file, who can make it name any file as its source.
    pub fn owners(&self) -> &[Owner] {
        &self.owners
    }

    /// Whether its file has a section of this name.
    pub fn has_section(&self, name: &str) -> bool {
        self.linked().is_some_and(|file| file.elf.section(name).is_some())
    }

    fn linked(&self) -> Option<&Linked> {
        self.index.store.linked()
    }

    /// The function or variable that holds an address. A `.cold` part has its own name here.
    pub fn symbol(&self, address: u64) -> Option<Symbol> {
        self.index.symbol(address)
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
        match &self.index.store {
            Store::File(file) => file.elf.architecture.0,
            Store::Memory { elf_machine, .. } => *elf_machine,
            Store::Jit(jit) => jit.elf_machine().unwrap_or_default(),
        }
    }

    /// The build id of the file, in lower-case hex.
    pub fn build_id(&self) -> Option<&str> {
        self.linked()?.elf.build_id.as_deref()
    }

    /// When the oldest known copy of the file was written.
    pub fn built(&self) -> Option<SystemTime> {
        self.built
    }

    /// The address that a frame's `dso_offset` stands for.
    pub fn address(&self, dso_offset: u64) -> Option<u64> {
        match &self.index.store {
            Store::File(file) => match file.text {
                Some(text) => text.checked_add(dso_offset),
                None => file.elf.address(FileOffset(dso_offset)),
            },
            Store::Memory { start, .. } => start.checked_add(dso_offset),
            Store::Jit(_) => Some(dso_offset),
        }
    }

    /// Where a linked file holds the byte at an address.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        Some(self.linked()?.elf.offset_of(&(address..address.checked_add(1)?))?.0)
    }

    /// The bytes from an address to the end of its segment; empty if there are none. Generated
    /// code takes turns at an address, so there only `function` tells which bytes are meant.
    pub fn bytes<'a>(&'a self, function: &'a Function, address: u64) -> &'a [u8] {
        let from = |start: u64, bytes: &'a [u8]| {
            bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)
        };
        let bytes = match &self.index.store {
            Store::File(file) => file.elf.bytes_from(address),
            Store::Memory { start, bytes, .. } => from(*start, bytes),
            Store::Jit(_) => from(function.entry(), &function.generated),
        };
        bytes.unwrap_or_default()
    }

    /// The pointer at an address, once the file is relocated. `None` if it leads elsewhere.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        let file = self.linked()?;
        file.slots().pointer(&file.elf, address)
    }

    /// The name that the dynamic linker binds a GOT slot to.
    pub fn import(&self, slot: u64) -> Option<Arc<str>> {
        let file = self.linked()?;
        Some(Spelling::Demangled.spell(file.slots().import(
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
            let (start, table) = file.entries.exception_table(part.start)?;
            exceptions::landing_pads(&file.elf, start, table)
        });
        pads.flatten().collect()
    }

    /// A reader of the debug info. The first one decompresses it for all.
    pub fn sources(&self) -> Sources<'_> {
        let files = self.dwarf.as_ref().map(|files| self.unpacked.get_or_init(|| files.unpacked()));
        let entries = self.linked().map(|file| &file.entries);
        Sources { entries, debug_info: files.cloned().map(DebugInfo::with_variables) }
    }
}
