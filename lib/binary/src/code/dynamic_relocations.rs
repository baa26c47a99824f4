//! What the dynamic linker writes into an x86 file's pointers.

use object::elf;

use crate::elf::Elf;
use crate::symbols::{Relocation, SymbolTable};

/// The kinds of relocation that matter here. All but the last have one number in both ABIs.
const ABSOLUTE: u32 = 1;
const GLOBAL_DATA: u32 = 6;
const JUMP_SLOT: u32 = 7;
const RELATIVE: u32 = 8;

fn indirect_function(elf: &Elf) -> u32 {
    if elf.architecture == elf::EM_386 { 42 } else { 37 }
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
        match relocation.kind {
            RELATIVE => addend(),
            ABSOLUTE => Some(relocation.own_value(elf)?.wrapping_add(addend()?)),
            GLOBAL_DATA | JUMP_SLOT => relocation.own_value(elf),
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
        let kinds = [GLOBAL_DATA, JUMP_SLOT, indirect_function(elf)];
        self.at(slot).filter(|it| kinds.contains(&it.kind))?.name(elf, symbols)
    }
}
