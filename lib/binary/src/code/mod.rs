//! An object's machine code, and all that a disassembler asks about it.
//!
//! Addresses are those that objdump prints, or for code that has no file those at which it ran.

mod exceptions;
mod functions;
mod image;
mod parts;
mod slots;

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;

use crate::demangle::Spelling;
use crate::dwarf::{DebugInfo, DwarfFiles, Variables};
use crate::elf::{Elf, FileOffset, Machine};
use crate::function::Function;
use crate::jit_object::{JitObject, SampledSymbol};
use crate::miss::Miss;
use crate::names::SourceFrame;
use crate::symbols::{Functions, Plt, SymbolTable, TableBuilder};
use crate::unwind::UnwindTables;
use parts::ColdParts;
use slots::Slots;

pub use exceptions::LandingPad;
pub(crate) use image::read_core;

/// The code of one object. Threads share it, and each reads debug info with its own [`Sources`].
pub struct ObjectCode {
    store: Store,
    symbols: SymbolTable,
    cold_parts: OnceLock<ColdParts>,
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

/// Where the bytes are.
pub(crate) enum Store {
    File(Box<Linked>),
    /// A copy of the running kernel's memory. Symbols and offsets count from its start.
    Memory {
        start: u64,
        bytes: Bytes,
        elf_machine: u16,
    },
    Jit(Box<dyn JitObject>),
}

/// An ELF file, with the tables that are read from it when they are first needed.
pub(crate) struct Linked {
    elf: Elf,
    /// For a kernel the address of `_text`, from which its offsets count.
    text: Option<u64>,
    entries: Functions,
    plt: OnceLock<Plt>,
    slots: OnceLock<Slots>,
}

impl Store {
    pub fn file(elf: Elf, text: Option<u64>) -> Self {
        let entries = Functions::new(UnwindTables::new(&elf));
        let (plt, slots) = (OnceLock::new(), OnceLock::new());
        Self::File(Box::new(Linked { elf, text, entries, plt, slots }))
    }
}

impl Linked {
    fn plt(&self) -> &Plt {
        self.plt.get_or_init(|| Plt::new(&self.elf))
    }

    fn slots(&self) -> &Slots {
        self.slots.get_or_init(|| Slots::new(&self.elf))
    }

    /// Without section headers, any address may hold code.
    fn may_be_code(&self, address: u64) -> bool {
        let sections = &self.elf.sections;
        sections.is_empty() || sections.iter().any(|it| it.is_code && it.range().contains(&address))
    }
}

impl ObjectCode {
    pub(crate) fn new(
        store: Store,
        symbols: SymbolTable,
        dwarf: Option<DwarfFiles>,
        built: Option<SystemTime>,
    ) -> Self {
        let (cold_parts, unpacked) = (OnceLock::new(), OnceLock::new());
        Self { store, symbols, cold_parts, dwarf, unpacked, built, owners: Vec::new() }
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
        match &self.store {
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
        match &self.store {
            Store::File(file) => Some(file),
            _ => None,
        }
    }

    /// The instruction set.
    pub fn machine(&self) -> Machine {
        Machine::of(object::elf::Machine(self.elf_machine()))
    }

    /// The instruction set, as in an ELF header's `e_machine`.
    pub fn elf_machine(&self) -> u16 {
        match &self.store {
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
        match &self.store {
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
        let bytes = match &self.store {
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
        Some(Spelling::Demangled.spell(file.slots().import(&file.elf, &self.symbols, slot)?))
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
        Sources { code: self, debug_info: files.cloned().map(DebugInfo::with_variables) }
    }
}

/// What the debug info says about an object's code. Without any, every answer is empty.
pub struct Sources<'a> {
    code: &'a ObjectCode,
    debug_info: Option<DebugInfo>,
}

impl Sources<'_> {
    /// The source functions at an address of `function`, innermost first.
    pub fn frames(&mut self, function: &Function, address: u64) -> Vec<SourceFrame> {
        let mut frames = self.debug_info.as_mut().map_or(Vec::new(), |info| info.frames(address));
        if let (Some(real), Some(name)) = (frames.last_mut(), &function.source_name) {
            real.function = Some(name.clone());
        }
        frames
    }

    /// The parameters and locals of a function, and of those that were inlined into it.
    pub fn variables(&mut self, function: &Function) -> Variables {
        let entries = self.code.linked().map(|file| &file.entries);
        let frame_addresses = || {
            let parts = function.parts.iter();
            parts.filter_map(|part| entries?.frame_addresses(part.start)).flatten().collect()
        };
        let info = self.debug_info.as_mut();
        info.and_then(|info| info.variables(function.entry(), &frame_addresses)).unwrap_or_default()
    }

    /// The names of the functions that were inlined into this one, at any depth.
    pub fn inlined(&mut self, function: &Function) -> Vec<Arc<str>> {
        self.debug_info.as_mut().and_then(|info| info.inlined(function.entry())).unwrap_or_default()
    }
}
