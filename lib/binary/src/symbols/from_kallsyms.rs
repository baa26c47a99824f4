//! Turns a kallsyms list into symbols at their distance from `_text` or from a load address.

use bytes::Bytes;

use super::table::{Binding, StringTable, SymbolEntry, TableBuilder};
use crate::intervals::Span;
use crate::kallsyms::{self, KallsymsLine};

/// Modules are loaded on a boundary of this size, and the last symbol stretches to the next one.
const PAGE: u64 = 4096;

/// Why a list gave no symbols.
#[derive(Clone, Copy, Debug)]
pub enum KallsymsError {
    /// Its addresses are all zero.
    Hidden,
    /// It does not list the object.
    Absent,
}

/// Adds the kernel proper. Modules and BPF programs lie elsewhere in each boot.
pub fn add_kernel_list(
    builder: &mut TableBuilder,
    text: &Bytes,
    origin: &str,
) -> Result<(), KallsymsError> {
    match kallsyms::origin_address(text, origin).ok_or(KallsymsError::Absent)? {
        0 => Err(KallsymsError::Hidden),
        origin => add_lines(builder, text, kallsyms::kernel_lines(text), origin),
    }
}

/// Adds a module from a whole list, which does not state the load address: code comes first
/// in a module, so it is the page of the first function.
pub fn add_module_from_list(
    builder: &mut TableBuilder,
    text: &Bytes,
    name: &str,
) -> Result<(), KallsymsError> {
    let code = || {
        kallsyms::lines(text).filter(|line| line.module == Some(name.as_bytes()) && line.is_code())
    };
    match code().map(|line| line.address).min().ok_or(KallsymsError::Absent)? {
        0 => Err(KallsymsError::Hidden),
        first => add_lines(builder, text, code(), first - first % PAGE),
    }
}

/// Adds a list that [`kallsyms::module_list`] made.
pub fn add_module_list(builder: &mut TableBuilder, text: &Bytes) -> Result<(), KallsymsError> {
    add_lines(builder, text, kallsyms::lines(text), 0)
}

fn add_lines<'a>(
    builder: &mut TableBuilder,
    text: &Bytes,
    lines: impl Iterator<Item = KallsymsLine<'a>>,
    origin: u64,
) -> Result<(), KallsymsError> {
    let strings = builder.add_strings(StringTable::Kallsyms(text.clone()));
    let span_of = |line: KallsymsLine| {
        let start = line.address.checked_sub(origin)?;
        if matches!(line.kind, b'a' | b'A') || line.name.starts_with(b"$") {
            return None;
        }
        // Markers and data name no code, but end the function before them.
        let names_code = line.is_code() && !matches!(line.name, b"_etext" | b"_einittext");
        let name = u32::try_from(line.name.as_ptr().addr() - text.as_ptr().addr()).ok()?;
        let binding = match line.kind {
            b'w' | b'W' => Binding::Weak,
            _ => Binding::Global,
        };
        let end = if names_code { u64::MAX } else { start };
        Some(Span { start, end, value: SymbolEntry { name, strings, binding, is_sized: false } })
    };
    // Few lines are shorter than this, and room that is never used costs no memory.
    let mut added = Vec::with_capacity((text.len() / 32).min(1 << 20));
    added.extend(lines.filter_map(span_of));
    let last = added.iter().map(|span| span.start).max().ok_or(KallsymsError::Absent)?;
    let end = (origin.wrapping_add(last) | (PAGE - 1)).wrapping_sub(origin).saturating_add(1);
    added.iter_mut().for_each(|span| span.end = span.end.min(end));
    builder.add_labels(added);
    Ok(())
}
