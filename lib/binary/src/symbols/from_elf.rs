//! Chooses the ELF symbols that name code or data.

use object::{Endianness, elf};

use super::elf_table::{ElfSymbol, ElfSymbolTable};
use super::table::{Binding, StringTable, SymbolEntry, TableBuilder};
use crate::elf::Elf;
use crate::intervals::Span;

/// Adds the full symbol table of a linked file, or else its dynamic one.
pub fn add_elf(builder: &mut TableBuilder, elf: &Elf) {
    add_at_bases(builder, elf, |_| Some(0));
}

/// Adds the code of a `.ko`, at its distance from the load address.
///
/// The kernel lays out the code sections that outlive initialisation first, in the order of
/// their headers.
pub fn add_module(builder: &mut TableBuilder, elf: &Elf) {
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
    add_at_bases(builder, elf, |section| *bases.get(section)?);
}

fn add_at_bases(builder: &mut TableBuilder, elf: &Elf, base_of: impl Fn(usize) -> Option<u64>) {
    let section =
        elf.symbol_section(elf::SHT_SYMTAB).or_else(|| elf.symbol_section(elf::SHT_DYNSYM));
    let table = match section {
        Some(section) => ElfSymbolTable::new(elf, section),
        None if elf.sections.is_empty() => ElfSymbolTable::loaded(elf),
        None => None,
    };
    let Some(table) = table else { return };
    let strings = builder.add_strings(StringTable::Elf(elf.data.slice_ref(table.strings)));
    let span_of = |symbol: ElfSymbol| {
        let index = usize::from(symbol.section?);
        let (limit, is_code) = match elf.sections.get(index) {
            Some(section) => section.is_loaded.then(|| (section.range(), section.is_code))?,
            // Without sections, only its size says where a symbol ends.
            None => (elf.sections.is_empty() && symbol.size > 0).then_some((0..u64::MAX, false))?,
        };
        let mut start = symbol.value;
        match symbol.kind {
            // The lowest bit says that the function is Thumb code.
            elf::STT_FUNC | elf::STT_GNU_IFUNC if elf.architecture == elf::EM_ARM => start &= !1,
            elf::STT_FUNC | elf::STT_GNU_IFUNC => {}
            elf::STT_OBJECT if symbol.size > 0 => {}
            elf::STT_NOTYPE if is_code && !table.is_marker(&symbol) => {}
            _ => return None,
        }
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
        let value = SymbolEntry { name: symbol.name, strings, binding, is_sized: symbol.size > 0 };
        Some(Span { start: start.checked_add(base)?, end: end.checked_add(base)?, value })
    };
    builder.reserve(table.symbols.len() / size_of::<elf::Sym64<Endianness>>());
    table.iter().filter_map(span_of).for_each(|symbol| builder.add(symbol));
}
