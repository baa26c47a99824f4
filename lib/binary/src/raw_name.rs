//! Finds what names an address in a file, and formats that name.

use std::ops::Range;
use std::sync::Arc;

use crate::demangle::{Spelling, without_clone_suffix};
use crate::fde::FdeIndex;
use crate::symbols::SymbolTable;

/// The names of one symbol, made when it is first sampled.
#[derive(Clone)]
pub struct Spelled {
    pub symbol: Arc<str>,
    /// The source function, if the symbol tells it.
    pub function: Option<Arc<str>>,
}

/// What holds an address.
pub enum Holder<'a> {
    Symbol(&'a [u8]),
    Stub(&'a [u8]),
    Nameless,
}

impl Holder<'_> {
    pub fn spell(&self, start: u64, spelling: Spelling) -> Spelled {
        match *self {
            // The file was cut short after its symbols were listed.
            Self::Symbol([0, ..]) => Self::Nameless.spell(start, spelling),
            Self::Symbol(raw) => {
                let (symbol, base) = (spelling.spell(raw), without_clone_suffix(raw));
                let function = if base == raw { symbol.clone() } else { spelling.spell(base) };
                Spelled { symbol, function: Some(function) }
            }
            Self::Stub(raw) => {
                Spelled { symbol: format!("{}@plt", spelling.spell(raw)).into(), function: None }
            }
            Self::Nameless => Spelled { symbol: format!("sub_{start:x}").into(), function: None },
        }
    }
}

/// The unwind entries are asked for only where no symbol with a size holds the address.
pub fn holder_in_file<'a>(
    symbols: &'a SymbolTable,
    functions: impl FnOnce() -> &'a FdeIndex,
    address: u64,
) -> Option<(Range<u64>, Holder<'a>)> {
    let label = match symbols.find(address) {
        Some(found) if found.is_sized => return Some((found.range, Holder::Symbol(found.name))),
        label => label,
    };
    let functions = functions();
    // A symbol without a size must not swallow the stripped functions that follow it.
    match (label, functions.find(address)) {
        (Some(label), Some(entry)) if entry.start <= label.range.start => {
            Some((label.range.start..label.range.end.min(entry.end), Holder::Symbol(label.name)))
        }
        (_, Some(entry)) => Some((entry, Holder::Nameless)),
        (Some(label), None) if functions.find(label.range.start).is_none() => {
            Some((label.range, Holder::Symbol(label.name)))
        }
        (_, None) => None,
    }
}
