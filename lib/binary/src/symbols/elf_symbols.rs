//! Reads `.symtab` and `.dynsym`.

use object::read::elf::Sym;
use object::{Endianness, elf};

use super::{Binding, Entry, Strings, TableBuilder};
use crate::elf::{Elf, SectionInfo, c_string};
use crate::intervals::Span;

/// A symbol of either class.
pub(super) struct RawSymbol {
    pub name: u32,
    value: u64,
    size: u64,
    kind: elf::SymbolType,
    binding: elf::SymbolBind,
    section: Option<u16>,
}

impl RawSymbol {
    /// `None` for an import, and for an IFUNC, whose value is only that of its resolver.
    pub fn address(&self) -> Option<u64> {
        self.section.filter(|_| self.kind != elf::STT_GNU_IFUNC).map(|_| self.value)
    }
}

/// One symbol table and its strings.
pub(super) struct RawTable<'a> {
    elf: &'a Elf,
    symbols: &'a [u8],
    strings: &'a SectionInfo,
}

impl<'a> RawTable<'a> {
    pub fn new(elf: &'a Elf, section: &'a SectionInfo) -> Option<Self> {
        Some(Self { elf, symbols: &section.data, strings: elf.sections.get(section.link)? })
    }

    pub fn get(&self, index: usize) -> Option<RawSymbol> {
        match self.elf.is_64 {
            true => self.get_as::<elf::Sym64<Endianness>>(index),
            false => self.get_as::<elf::Sym32<Endianness>>(index),
        }
    }

    fn get_as<S: Sym<Endian = Endianness>>(&self, index: usize) -> Option<RawSymbol> {
        let bytes = self.symbols.get(index.checked_mul(size_of::<S>())?..)?;
        let (symbol, _) = object::pod::from_bytes::<S>(bytes).ok()?;
        let endian = self.elf.endian;
        Some(RawSymbol {
            name: symbol.st_name(endian),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            section: symbol.st_shndx(endian).index(),
        })
    }

    fn iter(&self) -> impl Iterator<Item = RawSymbol> {
        (1..).map_while(|index| self.get(index))
    }

    pub fn name(&self, symbol: &RawSymbol) -> Option<&'a [u8]> {
        c_string(self.strings.data.get(symbol.name as usize..)?)
    }

    /// Mapping symbols (`$x`, `$d`, `$t`) and the assembler's own labels name nothing.
    fn is_marker(&self, symbol: &RawSymbol) -> bool {
        self.name(symbol)
            .is_none_or(|name| name.is_empty() || name.starts_with(b"$") || name.starts_with(b".L"))
    }
}

/// The addresses and names of the full table's functions, or of some thousands of them that are
/// chosen by address.
pub(crate) fn function_names(elf: &Elf) -> impl Iterator<Item = (u64, &[u8])> {
    let table = elf.symbol_section(elf::SHT_SYMTAB).and_then(|it| RawTable::new(elf, it));
    let code = elf.section(".text").map_or(0, |text| text.size);
    // Odd, since functions start at round addresses.
    let step = code >> 20 | 1;
    table.into_iter().flat_map(move |table| {
        let is_chosen = |it: &RawSymbol| {
            it.kind == elf::STT_FUNC && it.section.is_some() && it.value.is_multiple_of(step)
        };
        let names =
            table.iter().filter(is_chosen).filter_map(|it| Some((it.value, table.name(&it)?)));
        names.collect::<Vec<_>>()
    })
}

impl TableBuilder {
    /// Adds the full symbol table of a linked file, or else its dynamic one.
    pub fn add_elf(&mut self, elf: &Elf) {
        self.add_placed(elf, |_| Some(0));
    }

    /// Adds the code of a `.ko`, at its distance from the load address.
    ///
    /// The kernel lays out the code sections that outlive initialisation first, in the order of
    /// their headers.
    pub fn add_module(&mut self, elf: &Elf) {
        let mut bases = vec![None; elf.sections.len()];
        let mut end = 0u64;
        for (section, base) in elf.sections.iter().zip(&mut bases) {
            if !section.is_loaded || !section.is_code || section.name.starts_with(b".init") {
                continue;
            }
            // The loader resizes these, which moves whatever follows by an unknown distance.
            if section.name.ends_with(b".plt") || section.name.ends_with(b".ftrace_trampoline") {
                break;
            }
            let Some(start) = end.checked_next_multiple_of(section.align.max(1)) else {
                break;
            };
            *base = Some(start);
            end = start.saturating_add(section.size);
        }
        self.add_placed(elf, |section| bases[section]);
    }

    fn add_placed(&mut self, elf: &Elf, base_of: impl Fn(usize) -> Option<u64>) {
        let section =
            elf.symbol_section(elf::SHT_SYMTAB).or_else(|| elf.symbol_section(elf::SHT_DYNSYM));
        let Some(table) = section.and_then(|section| RawTable::new(elf, section)) else {
            return;
        };
        let strings = self.add_strings(Strings::Elf(table.strings.data.clone()));
        let span_of = |symbol: RawSymbol| {
            let index = usize::from(symbol.section?);
            let section = elf.sections.get(index).filter(|section| section.is_loaded)?;
            let mut start = symbol.value;
            match symbol.kind {
                // The lowest bit says that the function is Thumb code.
                elf::STT_FUNC | elf::STT_GNU_IFUNC if elf.architecture == elf::EM_ARM => {
                    start &= !1
                }
                elf::STT_FUNC | elf::STT_GNU_IFUNC => {}
                elf::STT_OBJECT if symbol.size > 0 => {}
                elf::STT_NOTYPE if section.is_code && !table.is_marker(&symbol) => {}
                _ => return None,
            }
            let limit = section.range();
            let end = match symbol.size {
                0 => limit.end,
                size => start.saturating_add(size).min(limit.end),
            };
            let binding = match symbol.binding {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            };
            let base = base_of(index).filter(|_| limit.contains(&start))?;
            let value = Entry { name: symbol.name, strings, binding, is_sized: symbol.size > 0 };
            Some(Span { start: start.checked_add(base)?, end: end.checked_add(base)?, value })
        };
        self.spans.reserve(table.symbols.len() / size_of::<elf::Sym64<Endianness>>());
        self.spans.extend(table.iter().filter_map(span_of));
    }
}

/// The value of a symbol in the full symbol table.
pub fn address_of(elf: &Elf, name: &str) -> Option<u64> {
    let table = RawTable::new(elf, elf.symbol_section(elf::SHT_SYMTAB)?)?;
    let found = table.iter().find(|symbol| table.name(symbol) == Some(name.as_bytes()));
    found.map(|symbol| symbol.value)
}
