//! What an executable or a library itself says about its symbols, without any search for other files.

use std::fs::File;
use std::ops::Range;

use object::elf;

use crate::elf::{Elf, Machine};
use crate::fde::FdeIndex;
use crate::mapping::Mapper;
use crate::symbols::ElfSymbolTable;
use crate::unwind_tables::UnwindTables;

/// An ELF file that a process has loaded. All addresses are as objdump prints them.
pub struct Program(Elf);

impl Program {
    pub fn open(mapper: &Mapper, file: &File) -> Option<Self> {
        mapper.map(file).and_then(Elf::parse).ok().map(Self)
    }

    pub fn machine(&self) -> Machine {
        self.0.machine()
    }

    /// The addresses of a symbol that it exports.
    pub fn export(&self, name: &str) -> Option<Range<u64>> {
        let table = ElfSymbolTable::loaded(&self.0)?;
        let wanted = [name.as_bytes(), b"\0"].concat();
        let is_wanted =
            |at: u32| table.strings.get(at as usize..).is_some_and(|it| it.starts_with(&wanted));
        let found = table.iter().find(|it| it.section.is_some() && is_wanted(it.name))?;
        Some(found.value..found.value.saturating_add(found.size))
    }

    /// Whether it was linked against glibc, and not against another C library such as musl.
    pub fn uses_glibc(&self) -> bool {
        let strings = ElfSymbolTable::loaded(&self.0).map(|table| table.strings);
        strings.is_some_and(|it| memchr::memmem::find(it, b"\0GLIBC_2.").is_some())
    }

    /// The addresses and raw names of all its functions, or if it is stripped of the exported ones.
    pub fn functions(&self) -> Vec<(Range<u64>, &[u8])> {
        let full = self.0.symbol_section(elf::SHT_SYMTAB);
        let full = full.and_then(|section| ElfSymbolTable::new(&self.0, section));
        let Some(table) = full.or_else(|| ElfSymbolTable::loaded(&self.0)) else {
            return Vec::new();
        };
        let functions = table.iter().filter(|it| it.kind == elf::STT_FUNC && it.section.is_some());
        functions
            .filter_map(|it| Some((it.value..it.value.checked_add(it.size)?, table.name(&it)?)))
            .collect()
    }

    /// For each address that has an unwind entry, all the code that the entry covers.
    pub fn unwind_ranges(&self, addresses: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
        let index = FdeIndex::new(UnwindTables::new(&self.0));
        addresses.into_iter().filter_map(|address| index.find(address)).collect()
    }

    /// What the file holds from an address to the end of its segment.
    pub fn bytes(&self, address: u64) -> &[u8] {
        self.0.bytes_from(address).unwrap_or_default()
    }

    /// The file offsets of these addresses.
    pub fn offsets(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let start = self.0.offset_of(addresses)?.0;
        Some(start..start + (addresses.end - addresses.start))
    }

    /// What a process adds to every address, if it has mapped code from this file offset there.
    pub fn load_bias(&self, mapping: Range<u64>, offset: u64) -> Option<u64> {
        let end = offset.saturating_add(mapping.end - mapping.start);
        let overlap =
            |it: &crate::Segment| it.file_end().min(end).saturating_sub(it.offset.max(offset));
        let segment = self.0.code_segments().max_by_key(overlap).filter(|it| overlap(it) > 0)?;
        let file_start = mapping.start.wrapping_sub(offset);
        Some(file_start.wrapping_add(segment.offset).wrapping_sub(segment.address))
    }
}
