//! Finds what names an address in a file, and formats that name.

use std::ops::Range;
use std::sync::Arc;

use crate::demangle::{NameStyle, without_clone_suffix};
use crate::fde::FdeIndex;
use crate::symbols::{FOLDED, SymbolTable};

/// The names of one symbol, made when it is first sampled.
#[derive(Clone)]
pub struct FormattedName {
    pub symbol: Arc<str>,
    /// The source function, if the symbol tells it.
    pub function: Option<Arc<str>>,
}

/// The name of the code at an address, as the file stores it.
pub enum RawName<'a> {
    Symbol(&'a [u8]),
    Stub(&'a [u8]),
    Nameless,
}

impl RawName<'_> {
    /// Formats the name of code, with a mark if that stands for several functions.
    pub fn format_code(
        &self,
        code: &Range<u64>,
        symbols: &SymbolTable,
        style: NameStyle,
    ) -> FormattedName {
        let name = self.format(code.start, style);
        if !matches!(self, Self::Symbol(_)) || !symbols.is_folded(code) {
            return name;
        }
        let mark = |name: Arc<str>| format!("{name}{FOLDED}").into();
        FormattedName { symbol: mark(name.symbol), function: name.function.map(mark) }
    }

    pub fn format(&self, start: u64, style: NameStyle) -> FormattedName {
        match *self {
            // The file was truncated after its symbols were listed.
            Self::Symbol([0, ..]) => Self::Nameless.format(start, style),
            Self::Symbol(raw) => {
                let (symbol, base) = (style.format(raw), without_clone_suffix(raw));
                let function = if base == raw { symbol.clone() } else { style.format(base) };
                FormattedName { symbol, function: Some(function) }
            }
            Self::Stub(raw) => FormattedName {
                symbol: format!("{}@plt", style.format(raw)).into(),
                function: None,
            },
            Self::Nameless => {
                FormattedName { symbol: format!("sub_{start:x}").into(), function: None }
            }
        }
    }
}

/// The unwind entries are asked for only where no symbol with a size holds the address.
pub fn name_in_file<'a>(
    symbols: &'a SymbolTable,
    functions: impl FnOnce() -> &'a FdeIndex,
    address: u64,
) -> Option<(Range<u64>, RawName<'a>)> {
    let label = match symbols.find(address) {
        Some(found) if found.is_sized => return Some((found.range, RawName::Symbol(found.name))),
        label => label,
    };
    let functions = functions();
    // A symbol without a size must not extend over the stripped functions that follow it.
    match (label, functions.find(address)) {
        (Some(label), Some(entry)) if entry.start <= label.range.start => {
            Some((label.range.start..label.range.end.min(entry.end), RawName::Symbol(label.name)))
        }
        (_, Some(entry)) => Some((entry, RawName::Nameless)),
        (Some(label), None) if functions.find(label.range.start).is_none() => {
            Some((label.range, RawName::Symbol(label.name)))
        }
        (_, None) => None,
    }
}
