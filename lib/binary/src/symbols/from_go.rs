//! Function names from the table that the Go runtime keeps for its own stack traces, and that
//! stripping therefore leaves in place.

use gimli::{EndianSlice, Reader};

use super::table::{Binding, StringTable, SymbolEntry, TableBuilder};
use crate::elf::Elf;
use crate::intervals::Span;

/// The layouts of Go 1.18 and of Go 1.20 and later, which agree in all that is read here.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// Adds the functions of a Go program. `None` if it is none, or its table cannot be read.
pub fn add_go(builder: &mut TableBuilder, elf: &Elf) -> Option<()> {
    let data = &elf
        .nonempty_section(".gopclntab")
        .or_else(|| elf.nonempty_section(".data.rel.ro.gopclntab"))?
        .data;
    let at = |offset: usize| Some(EndianSlice::new(data.get(offset..)?, elf.dwarf_endian()));
    let u32_at = |offset: usize| at(offset)?.read_u32().ok();
    let word_size = elf.address_size();
    let field = |index: usize| at(8 + index * usize::from(word_size))?.read_address(word_size).ok();
    let offset =
        |index: usize| usize::try_from(field(index)?).ok().filter(|&offset| offset < data.len());
    if !MAGICS.contains(&u32_at(0)?) {
        return None;
    }
    let (count, names, functions) = (offset(0)?, offset(3)?, offset(7)?);
    let text = match field(2)? {
        // Left to a relocation, or unused. Go's code starts the section unless a C linker
        // put its start-up code, which comes with `.init`, before it.
        0 if elf.section(".init").is_some() => return None,
        0 => elf.section(".text")?.address,
        text => text,
    };
    let strings = builder.add_strings(StringTable::Go(data.slice(names..)));
    // Pairs of a function's start and the offset of its record. One more start ends the last.
    for pair in (0..count).map(|index| functions + index * 8) {
        let start = text.checked_add(u32_at(pair)?.into())?;
        let end = text.checked_add(u32_at(pair + 8)?.into())?;
        let name = u32_at(functions.checked_add(u32_at(pair + 4)? as usize)?.checked_add(4)?)?;
        builder.add(Span {
            start,
            end,
            value: SymbolEntry { name, strings, binding: Binding::Global, is_sized: true },
        });
    }
    Some(())
}
