//! An executable or a shared library, with the tables that are read from it on first use.

use std::sync::OnceLock;

use super::dynamic_relocations::DynamicRelocations;
use crate::elf::Elf;
use crate::fde::FdeIndex;
use crate::symbols::Plt;
use crate::unwind_tables::UnwindTables;

pub struct LinkedFile {
    pub elf: Elf,
    /// For a kernel, the address of `_text` or `_stext`, from which its offsets count.
    pub text: Option<u64>,
    pub fdes: FdeIndex,
    pub plt: Plt,
    relocations: OnceLock<DynamicRelocations>,
}

impl LinkedFile {
    pub fn new(elf: Elf, text: Option<u64>) -> Self {
        let fdes = FdeIndex::new(UnwindTables::new(&elf));
        Self { plt: Plt::new(&elf), elf, text, fdes, relocations: OnceLock::new() }
    }

    pub fn relocations(&self) -> &DynamicRelocations {
        self.relocations.get_or_init(|| DynamicRelocations::new(&self.elf))
    }

    /// Without section headers, any address may hold code.
    pub fn may_be_code(&self, address: u64) -> bool {
        let sections = &self.elf.sections;
        sections.is_empty() || sections.iter().any(|it| it.is_code && it.range().contains(&address))
    }
}
