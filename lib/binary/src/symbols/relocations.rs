//! Reads the relocations that the dynamic linker applies.

use gimli::{EndianSlice, Reader};
use object::elf;

use super::dynamic::{dynamic_value, sized_table};
use super::elf_table::ElfSymbolTable;
use super::table::SymbolTable;
use crate::elf::{Elf, SectionInfo};

#[derive(Clone, Copy)]
pub struct Relocation {
    pub slot: u64,
    pub kind: u32,
    /// `None` where the slot itself holds it.
    pub addend: Option<u64>,
    symbol: u32,
    /// The index of the symbol table's section, if the file has sections.
    symbols: Option<usize>,
}

impl Relocation {
    pub fn all(elf: &Elf) -> impl Iterator<Item = Self> {
        let sections = elf.sections.iter();
        let listed =
            sections.flat_map(|section| (0..).map_while(|index| Self::read(elf, section, index)));
        let tables = [(elf::DT_RELA, elf::DT_RELASZ, 3), (elf::DT_REL, elf::DT_RELSZ, 2)];
        let loaded = tables
            .into_iter()
            .flat_map(|(start, size, words)| Self::loaded(elf, start, size, words));
        listed.chain(loaded).chain(Self::loaded_jump_slots(elf))
    }

    /// The PLT's relocations, if the file has no section headers.
    pub fn loaded_jump_slots(elf: &Elf) -> impl Iterator<Item = Self> {
        let has_addends = dynamic_value(elf, elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        Self::loaded(elf, elf::DT_JMPREL, elf::DT_PLTRELSZ, if has_addends { 3 } else { 2 })
    }

    fn loaded(
        elf: &Elf,
        start: elf::DynamicTag,
        size: elf::DynamicTag,
        words: usize,
    ) -> impl Iterator<Item = Self> {
        let table = sized_table(elf, start, size).filter(|_| elf.sections.is_empty());
        (0..).map_while(move |index| Self::parse(elf, table?, words, index))
    }

    pub fn read(elf: &Elf, section: &SectionInfo, index: usize) -> Option<Self> {
        let words = match section.kind {
            elf::SHT_RELA if section.is_loaded => 3,
            elf::SHT_REL if section.is_loaded => 2,
            _ => return None,
        };
        Some(Self { symbols: Some(section.link), ..Self::parse(elf, &section.data, words, index)? })
    }

    fn parse(elf: &Elf, table: &[u8], words: usize, index: usize) -> Option<Self> {
        let size = elf.address_size();
        let mut fields = EndianSlice::new(
            table.get(index.checked_mul(words * usize::from(size))?..)?,
            elf.dwarf_endian(),
        );
        let mut next = || fields.read_address(size).ok();
        let (slot, info) = (next()?, next()?);
        let addend = if words == 3 { Some(next()?) } else { None };
        let kind_bits = if elf.is_64 { 32 } else { 8 };
        let (symbol, kind) = ((info >> kind_bits) as u32, (info & ((1 << kind_bits) - 1)) as u32);
        Some(Self { slot, kind, addend, symbol, symbols: None })
    }

    fn table<'a>(&self, elf: &'a Elf) -> Option<ElfSymbolTable<'a>> {
        match self.symbols {
            Some(section) => ElfSymbolTable::new(elf, elf.sections.get(section)?),
            None => ElfSymbolTable::loaded_without_end(elf),
        }
    }

    /// The name of what a GOT slot is bound to.
    pub fn name<'a>(&self, elf: &'a Elf, symbols: &'a SymbolTable) -> Option<&'a [u8]> {
        if self.symbol != 0 {
            let table = self.table(elf)?;
            return table.name(&table.get(self.symbol as usize)?);
        }
        // An IFUNC of this object: the addend is its resolver, which bears its name.
        let resolver = self.addend.or_else(|| elf.stored_pointer(self.slot))?;
        let resolver = if elf.architecture == elf::EM_ARM { resolver & !1 } else { resolver };
        Some(symbols.find(resolver).filter(|found| found.range.start == resolver)?.name)
    }

    /// The address of the symbol, if this file defines it.
    pub fn own_value(&self, elf: &Elf) -> Option<u64> {
        self.table(elf)?.get(self.symbol as usize)?.address()
    }
}
