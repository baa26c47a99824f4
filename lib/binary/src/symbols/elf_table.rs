//! Reads the entries of `.symtab` and `.dynsym`.

use object::read::elf::Sym;
use object::{Endianness, elf};

use super::dynamic::{open_table, sized_table, symbols_size};
use crate::elf::{Elf, SectionInfo, c_string};

/// A symbol of either class.
pub struct ElfSymbol {
    pub name: u32,
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub section: Option<u16>,
}

impl ElfSymbol {
    /// `None` for an import, and for an IFUNC, whose value is only that of its resolver.
    pub fn address(&self) -> Option<u64> {
        self.section.filter(|_| self.kind != elf::STT_GNU_IFUNC).map(|_| self.value)
    }
}

/// One symbol table and its strings.
pub struct ElfSymbolTable<'a> {
    elf: &'a Elf,
    pub symbols: &'a [u8],
    pub strings: &'a [u8],
}

impl<'a> ElfSymbolTable<'a> {
    pub fn new(elf: &'a Elf, section: &'a SectionInfo) -> Option<Self> {
        Some(Self { elf, symbols: &section.data, strings: &elf.sections.get(section.link)?.data })
    }

    /// The dynamic table, found without section headers.
    pub fn loaded(elf: &'a Elf) -> Option<Self> {
        let table = Self::loaded_without_end(elf)?;
        Some(Self { symbols: table.symbols.get(..symbols_size(elf)?)?, ..table })
    }

    /// The same for [`Self::get`] alone. Where nothing is exported, the table's size is unknown.
    pub fn loaded_without_end(elf: &'a Elf) -> Option<Self> {
        let strings = sized_table(elf, elf::DT_STRTAB, elf::DT_STRSZ)?;
        Some(Self { elf, symbols: open_table(elf, elf::DT_SYMTAB)?, strings })
    }

    pub fn get(&self, index: usize) -> Option<ElfSymbol> {
        match self.elf.is_64 {
            true => self.get_as::<elf::Sym64<Endianness>>(index),
            false => self.get_as::<elf::Sym32<Endianness>>(index),
        }
    }

    fn get_as<S: Sym<Endian = Endianness>>(&self, index: usize) -> Option<ElfSymbol> {
        let bytes = self.symbols.get(index.checked_mul(size_of::<S>())?..)?;
        let (symbol, _) = object::pod::from_bytes::<S>(bytes).ok()?;
        let endian = self.elf.endian;
        Some(ElfSymbol {
            name: symbol.st_name(endian),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            section: symbol.st_shndx(endian).index(),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = ElfSymbol> {
        (1..).map_while(|index| self.get(index))
    }

    pub fn name(&self, symbol: &ElfSymbol) -> Option<&'a [u8]> {
        c_string(self.strings.get(symbol.name as usize..)?)
    }

    /// Mapping symbols (`$x`, `$d`, `$t`) and the assembler's own labels name nothing.
    pub fn is_marker(&self, symbol: &ElfSymbol) -> bool {
        self.name(symbol)
            .is_none_or(|name| name.is_empty() || name.starts_with(b"$") || name.starts_with(b".L"))
    }
}

/// The addresses and names of the full table's functions, or of some thousands of them that are
/// chosen by address.
pub fn function_names(elf: &Elf) -> impl Iterator<Item = (u64, &[u8])> {
    let table = elf.symbol_section(elf::SHT_SYMTAB).and_then(|it| ElfSymbolTable::new(elf, it));
    let code = elf.section(".text").map_or(0, |text| text.size);
    // Odd, since functions start at round addresses.
    let step = code >> 20 | 1;
    table.into_iter().flat_map(move |table| {
        let is_chosen = |it: &ElfSymbol| {
            it.kind == elf::STT_FUNC && it.section.is_some() && it.value.is_multiple_of(step)
        };
        let names =
            table.iter().filter(is_chosen).filter_map(|it| Some((it.value, table.name(&it)?)));
        names.collect::<Vec<_>>()
    })
}

/// The value of a symbol in the full symbol table.
pub fn address_of(elf: &Elf, name: &str) -> Option<u64> {
    let table = ElfSymbolTable::new(elf, elf.symbol_section(elf::SHT_SYMTAB)?)?;
    let found = table.iter().find(|symbol| table.name(symbol) == Some(name.as_bytes()));
    found.map(|symbol| symbol.value)
}
