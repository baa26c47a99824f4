//! The list of symbols that both file formats add to.

use std::ops::Range;

use perfpipe_binary::JitSymbol;

/// Every symbol that was ever read. Names are ranges of one string, to save an allocation each.
#[derive(Default)]
pub struct SymbolList {
    pub text: String,
    pub entries: Vec<SymbolEntry>,
}

pub struct SymbolEntry {
    pub name: Range<usize>,
    pub start: u64,
    pub size: u64,
}

impl SymbolList {
    /// Returns the new symbol's index.
    pub fn push(&mut self, entry: SymbolEntry) -> u32 {
        self.entries.push(entry);
        (self.entries.len() - 1) as u32
    }

    pub fn get(&self, index: u32) -> JitSymbol<'_> {
        let SymbolEntry { ref name, start, size } = self.entries[index as usize];
        JitSymbol { name: &self.text[name.clone()], start, size }
    }
}
