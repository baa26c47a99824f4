//! What the dynamic linker writes into a file's pointers.

use object::elf;

use crate::elf::Elf;
use crate::symbols::{Relocation, SymbolTable};

/// The numbers of the kinds of relocation that matter here.
struct Kinds {
    absolute: u32,
    /// For data, and for a function.
    got_slots: [u32; 2],
    relative: u32,
    indirect_function: u32,
}

fn kinds(elf: &Elf) -> Kinds {
    const X86_64: Kinds =
        Kinds { absolute: 1, got_slots: [6, 7], relative: 8, indirect_function: 37 };
    match elf.architecture {
        elf::EM_AARCH64 => Kinds {
            absolute: 257,
            got_slots: [1025, 1026],
            relative: 1027,
            indirect_function: 1032,
        },
        elf::EM_386 => Kinds { indirect_function: 42, ..X86_64 },
        _ => X86_64,
    }
}

/// The relocations, in the order of their slots.
pub struct DynamicRelocations(Vec<Relocation>);

impl DynamicRelocations {
    pub fn new(elf: &Elf) -> Self {
        let mut relocations: Vec<_> = Relocation::all(elf).collect();
        relocations.sort_by_key(|relocation| relocation.slot);
        Self(relocations)
    }

    fn at(&self, slot: u64) -> Option<&Relocation> {
        // Most questions are about code, which lies before all the slots.
        self.0.first().filter(|first| first.slot <= slot)?;
        Some(&self.0[self.0.binary_search_by_key(&slot, |relocation| relocation.slot).ok()?])
    }

    pub fn pointer(&self, elf: &Elf, slot: u64) -> Option<u64> {
        let stored = || elf.stored_pointer(slot);
        let Some(relocation) = self.at(slot) else { return stored() };
        let addend = || relocation.addend.or_else(stored);
        let kinds = kinds(elf);
        match relocation.kind {
            it if it == kinds.relative => addend(),
            it if it == kinds.absolute => Some(relocation.own_value(elf)?.wrapping_add(addend()?)),
            it if kinds.got_slots.contains(&it) => relocation.own_value(elf),
            _ => None,
        }
    }

    /// Only GOT slots count. The program may change a variable that starts out pointing at an
    /// import.
    pub fn import<'a>(
        &self,
        elf: &'a Elf,
        symbols: &'a SymbolTable,
        slot: u64,
    ) -> Option<&'a [u8]> {
        let Kinds { got_slots: [data, function], indirect_function, .. } = kinds(elf);
        self.at(slot)
            .filter(|it| [data, function, indirect_function].contains(&it.kind))?
            .name(elf, symbols)
    }
}
