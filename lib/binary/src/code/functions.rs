//! An object's functions, under the names that its frames get.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;

use super::cold_parts::ColdParts;
use super::linked_file::LinkedFile;
use super::source::CodeSource;
use crate::demangle::{NameStyle, without_clone_suffix};
use crate::function::Function;
use crate::location::Symbol;
use crate::raw_name::{FormattedName, RawName, name_in_file};
use crate::symbols::SymbolTable;

/// The demangled names of the symbols that one thread has looked up in one object.
#[derive(Default)]
pub struct SymbolNames {
    by_range: HashMap<Range<u64>, Arc<str>>,
    /// The last function that has no other symbol inside it. Most jumps stay in their function.
    last_function: Option<(Range<u64>, Arc<str>)>,
}

/// Finds functions by address, in the symbols, PLT stubs and unwind entries of some code.
pub struct FunctionIndex {
    pub source: CodeSource,
    pub symbols: SymbolTable,
    cold_parts: OnceLock<ColdParts>,
}

impl FunctionIndex {
    pub fn new(source: CodeSource, symbols: SymbolTable) -> Self {
        Self { source, symbols, cold_parts: OnceLock::new() }
    }

    /// What is added to a symbol's value to give its address.
    fn bias(&self) -> u64 {
        match self.source {
            CodeSource::Memory { start, .. } => start,
            _ => 0,
        }
    }

    fn raw_name(&self, address: u64) -> Option<(Range<u64>, RawName<'_>)> {
        let Some(file) = self.source.linked().filter(|file| file.may_be_code(address)) else {
            let bias = self.bias();
            let found = self.symbols.find(address.checked_sub(bias)?)?;
            let range = found.range.start + bias..found.range.end.saturating_add(bias);
            return Some((range, RawName::Symbol(found.name)));
        };
        match file.plt.find(&file.elf, &self.symbols, address) {
            Some((range, name)) => Some((range, RawName::Stub(name))),
            None => name_in_file(&self.symbols, || &file.fdes, address),
        }
    }

    fn format(&self, range: &Range<u64>, name: &RawName<'_>) -> FormattedName {
        match self.source.linked().is_some_and(|file| file.may_be_code(range.start)) {
            true => name.format_code(range, &self.symbols, NameStyle::Demangled),
            false => name.format(range.start, NameStyle::Demangled),
        }
    }

    pub fn symbol(&self, address: u64, names: &mut SymbolNames) -> Option<Symbol> {
        if let CodeSource::Jit(jit) = &self.source {
            let found = jit.symbol_at(address)?;
            let (offset, size) = (address - found.start, Some(found.size));
            return Some(Symbol { name: found.name.into(), offset, size });
        }
        let last = names.last_function.as_ref().filter(|(range, _)| range.contains(&address));
        let (range, name) = last.cloned().or_else(|| {
            let (range, raw_name) = self.raw_name(address)?;
            let format = || self.format(&range, &raw_name).symbol;
            let name = names.by_range.entry(range.clone()).or_insert_with(format).clone();
            if address != range.start && self.is_one_function(&range) {
                names.last_function = Some((range.clone(), name.clone()));
            }
            Some((range, name))
        })?;
        Some(Symbol { name, offset: address - range.start, size: Some(range.end - range.start) })
    }

    /// Whether a range is code in a file, and has the same symbol throughout.
    fn is_one_function(&self, range: &Range<u64>) -> bool {
        let is_code =
            |it: &LinkedFile| it.may_be_code(range.start) && !it.plt.contains(range.start);
        self.source.linked().is_some_and(is_code)
            && self.symbols.find(range.start).is_some_and(|it| it.is_sized && it.range == *range)
            && self.symbols.same_answer_until(range.start) == range.end
    }

    fn cold_parts(&self) -> &ColdParts {
        self.cold_parts.get_or_init(|| {
            let bytes = |value: u64| match &self.source {
                CodeSource::File(file) => file.elf.bytes_from(value),
                CodeSource::Memory { bytes, .. } => bytes.get(usize::try_from(value).ok()?..),
                CodeSource::Jit(_) => None,
            };
            ColdParts::new(&self.symbols, bytes)
        })
    }

    pub fn function_at(&self, address: u64) -> Option<Function> {
        let (cold, bias) = (self.cold_parts(), self.bias());
        let (mut range, mut raw_name) = self.raw_name(address)?;
        if let Some(parent) = cold.parent(range.start - bias) {
            (range, raw_name) = self.raw_name(parent.checked_add(bias)?)?;
        }
        let formatted = self.format(&range, &raw_name);
        let others = cold.of(range.start - bias).iter();
        let others = others.map(|it| it.start.saturating_add(bias)..it.end.saturating_add(bias));
        let parts: Vec<_> = [range].into_iter().chain(others).collect();
        parts.iter().any(|part| part.contains(&address)).then(|| Function {
            name: formatted.symbol,
            parts,
            source_name: formatted.function,
            generated: Bytes::new(),
        })
    }

    pub fn functions(&self) -> Vec<Function> {
        let mut starts: Vec<u64> =
            self.symbols.iter().map(|(start, _)| start.saturating_add(self.bias())).collect();
        if let Some(file) = self.source.linked() {
            // Some entries describe no one function: the PLT's covers all stubs, and a signal
            // trampoline's starts before its code.
            let is_whole = |entry: &Range<u64>| {
                self.raw_name(entry.end - 1).is_some_and(|(range, _)| range.start == entry.start)
            };
            let fdes = file.fdes.all().into_iter().filter(|entry| !entry.is_empty());
            starts.extend(fdes.filter(is_whole).map(|entry| entry.start));
            starts.extend(file.plt.starts(&file.elf));
            starts.retain(|&start| file.may_be_code(start));
        }
        starts.sort_unstable();
        starts.dedup();
        let mut functions: Vec<_> = starts.iter().filter_map(|&it| self.function_at(it)).collect();
        functions.sort_by_key(Function::entry);
        functions.dedup_by_key(|function| function.entry());
        functions
    }

    pub fn other_names(&self, function: &Function) -> Vec<Arc<str>> {
        let starts = function.parts.iter().map(|part| part.start.wrapping_sub(self.bias()));
        let names = starts.flat_map(|start| self.symbols.names_at(start)).flat_map(|raw| {
            let plain = NameStyle::Demangled.format(without_clone_suffix(raw));
            [NameStyle::Mangled.format(raw), plain]
        });
        names.filter(|name| *name != function.name).collect()
    }
}
