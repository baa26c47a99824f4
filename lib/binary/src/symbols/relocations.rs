//! Reads the relocations that the dynamic linker applies.

use gimli::{EndianSlice, Reader};
use object::elf;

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
    /// The index of the symbol table's section.
    symbols: usize,
}

impl Relocation {
    pub fn all(elf: &Elf) -> impl Iterator<Item = Self> {
        let sections = elf.sections.iter();
        sections.flat_map(|section| (0..).map_while(|index| Self::read(elf, section, index)))
    }

    pub fn read(elf: &Elf, section: &SectionInfo, index: usize) -> Option<Self> {
        let words = match section.kind {
            elf::SHT_RELA if section.is_loaded => 3,
            elf::SHT_REL if section.is_loaded => 2,
            _ => return None,
        };
        let size = elf.address_size();
        let mut fields = EndianSlice::new(
            section.data.get(index.checked_mul(words * usize::from(size))?..)?,
            elf.dwarf_endian(),
        );
        let mut next = || fields.read_address(size).ok();
        let (slot, info) = (next()?, next()?);
        let addend = if words == 3 { Some(next()?) } else { None };
        let kind_bits = if elf.is_64 { 32 } else { 8 };
        let (symbol, kind) = ((info >> kind_bits) as u32, (info & ((1 << kind_bits) - 1)) as u32);
        Some(Self { slot, kind, addend, symbol, symbols: section.link })
    }

    fn table<'a>(&self, elf: &'a Elf) -> Option<ElfSymbolTable<'a>> {
        ElfSymbolTable::new(elf, elf.sections.get(self.symbols)?)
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
