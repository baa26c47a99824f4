//! Loads the symbols of an executable or a library, from the best file that has them.

use super::debug_file::{debug_file, dwarf_files, mini_debug_info};
use super::elf_file::ElfFile;
use super::locator::Locator;
use crate::elf::Elf;
use crate::object_id::ObjectId;
use crate::object_names::{ObjectSymbols, OffsetBase};
use crate::symbols::{self, Folding, TableBuilder};

/// The object itself if it has what is wanted, or else a debug file that does.
pub fn file_with(
    locator: &Locator,
    id: &ObjectId,
    object: &ElfFile,
    wanted: &dyn Fn(&Elf) -> bool,
) -> Option<ElfFile> {
    match wanted(&object.elf) {
        true => Some(object.clone()),
        false => debug_file(locator, id, object, wanted),
    }
}

pub fn file_symbols(
    locator: &Locator,
    id: &ObjectId,
    object: ElfFile,
    with_dwarf: Option<ElfFile>,
) -> ObjectSymbols {
    let with_symtab = with_dwarf
        .clone()
        .filter(|file| file.elf.has_symtab())
        .or_else(|| file_with(locator, id, &object, &Elf::has_symtab));

    let mut table = TableBuilder::default();
    let is_stripped = match &with_symtab {
        Some(file) => {
            symbols::add_elf(&mut table, &file.elf);
            false
        }
        None => {
            // MiniDebugInfo leaves out what the dynamic table has, so the two are merged.
            symbols::add_elf(&mut table, &object.elf);
            let mini = mini_debug_info(&object.elf).filter(Elf::has_symtab);
            mini.map(|mini| symbols::add_elf(&mut table, &mini))
                .or_else(|| symbols::add_go(&mut table, &object.elf))
                .is_none()
        }
    };
    // Names must not depend on whether the caller wanted DWARF.
    let any_dwarf =
        || with_dwarf.clone().or_else(|| file_with(locator, id, &object, &Elf::has_dwarf));
    let with_symbols = with_symtab.unwrap_or_else(|| object.clone());
    let folding = Folding::new(with_symbols.elf, || Some(any_dwarf()?.elf));
    ObjectSymbols {
        dwarf: with_dwarf.map(|file| dwarf_files(locator, id, file)),
        base: OffsetBase::File(Box::new(object.elf)),
        symbols: table.finish().with_folding(folding),
        is_stripped,
    }
}
