//! Function names from Go's own table.

use super::table::{Binding, StringTable, SymbolEntry, TableBuilder};
use crate::elf::Elf;
use crate::go::{GoFunction, GoTable};
use crate::intervals::Span;

/// Adds the functions of a Go program. `None` if it is none, or its table cannot be read.
pub fn add_go(builder: &mut TableBuilder, elf: &Elf) -> Option<()> {
    let table = GoTable::find(elf)?;
    let strings = builder.add_strings(StringTable::Go(table.names()));
    for GoFunction { range, name, .. } in table.functions() {
        let value = SymbolEntry { name, strings, binding: Binding::Global, is_sized: true };
        builder.add(Span { start: range.start, end: range.end, value });
    }
    Some(())
}
