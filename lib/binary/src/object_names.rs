//! Combines an object's symbols, stubs, unwind entries and DWARF into one answer.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;

use crate::demangle::NameStyle;
use crate::dwarf::{DebugInfo, DwarfFiles, KnownFunction, SharedDwarf};
use crate::elf::{Elf, FileOffset};
use crate::fde::FdeIndex;
use crate::location::{Detail, Location, SourceFrame, Symbol};
use crate::raw_name::{FormattedName, RawName, name_in_file};
use crate::symbols::{Plt, SymbolTable};
use crate::unwind_tables::UnwindTables;

/// What a `dso_offset` is measured from.
pub enum OffsetBase {
    /// The start of this file.
    File(Box<Elf>),
    /// `_text` or `_stext`, at this address in vmlinux.
    Text(u64),
    /// The same base as the symbols' values. The link-time addresses are unknown.
    Symbols,
}

impl OffsetBase {
    fn address(&self, dso_offset: u64) -> Option<u64> {
        match self {
            Self::File(elf) => elf.address(FileOffset(dso_offset)),
            Self::Text(text) => text.checked_add(dso_offset),
            Self::Symbols => Some(dso_offset),
        }
    }
}

/// The symbols of an object, and the files that hold its debug info.
pub struct ObjectSymbols {
    pub base: OffsetBase,
    pub symbols: SymbolTable,
    pub is_stripped: bool,
    pub dwarf: Option<DwarfFiles>,
}

pub struct ObjectNames {
    base: OffsetBase,
    symbols: SymbolTable,
    is_stripped: bool,
    debug_info: Option<DebugInfo>,
    detail: Detail,
    style: NameStyle,
    plt: Option<Plt>,
    fdes: OnceCell<FdeIndex>,
    formatted: HashMap<Range<u64>, FormattedName>,
    last: Option<LastSymbol>,
}

/// The symbol that was found last. Addresses are looked up in order, so the next is mostly in it.
struct LastSymbol {
    /// The addresses that certainly have this symbol, unless they are in the PLT.
    valid: Range<u64>,
    range: Range<u64>,
    name: FormattedName,
}

impl ObjectNames {
    pub fn new(loaded: ObjectSymbols, detail: Detail) -> Self {
        let style = if detail.demangle { NameStyle::Demangled } else { NameStyle::Mangled };
        Self {
            plt: match &loaded.base {
                OffsetBase::File(elf) => Some(Plt::new(elf)),
                _ => None,
            },
            base: loaded.base,
            symbols: loaded.symbols,
            is_stripped: loaded.is_stripped,
            debug_info: loaded
                .dwarf
                .filter(|_| !detail.symbols_only)
                .map(|files| DebugInfo::new(SharedDwarf::for_lines(files), style)),
            detail,
            style,
            last: None,
            fdes: OnceCell::new(),
            formatted: HashMap::default(),
        }
    }

    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    pub fn prepare(&self, dso_offsets: &[u64]) {
        if let Some(debug_info) = &self.debug_info {
            debug_info.prepare(dso_offsets.iter().filter_map(|&offset| self.base.address(offset)));
        }
    }

    pub fn lookup(&mut self, dso_offset: u64) -> Location {
        let Some(address) = self.base.address(dso_offset) else {
            return Location::default();
        };
        let symbol = self.symbol(address).map(|LastSymbol { range, name, .. }| {
            let (offset, size) = (address - range.start, Some(range.end - range.start));
            Symbol { name: name.symbol.clone(), offset, size }
        });
        Location {
            address: Some(address).filter(|_| !matches!(self.base, OffsetBase::Symbols)),
            frames: self.frames(address),
            symbol,
        }
    }

    pub fn variable(&mut self, data_offset: u64) -> Option<Symbol> {
        let raw_name =
            |address| Some((address, self.symbols.find(address).filter(|it| it.is_sized)?));
        let (address, found) = match &self.base {
            OffsetBase::File(elf) => {
                let mut candidates =
                    elf.data_addresses(FileOffset(data_offset)).filter_map(raw_name);
                candidates.next().filter(|_| candidates.next().is_none())?
            }
            base => raw_name(base.address(data_offset)?)?,
        };
        let (Range { start, end }, style) = (found.range, self.style);
        let format = || RawName::Symbol(found.name).format(start, style);
        let name = self.formatted.entry(start..end).or_insert_with(format).symbol.clone();
        Some(Symbol { name, offset: address - start, size: Some(end - start) })
    }

    fn symbol(&mut self, address: u64) -> Option<&LastSymbol> {
        let is_in_plt = self.plt.as_ref().is_some_and(|plt| plt.contains(address));
        if !is_in_plt && self.last.as_ref().is_some_and(|last| last.valid.contains(&address)) {
            return self.last.as_ref();
        }
        let mut valid = address..address;
        let (range, raw_name) = match (self.symbols.find(address), &self.base, &self.plt) {
            (Some(found), ..) if found.is_sized && !is_in_plt => {
                valid.end = self.symbols.same_answer_until(address);
                (found.range, RawName::Symbol(found.name))
            }
            (_, OffsetBase::File(elf), Some(plt)) => match plt.find(elf, &self.symbols, address) {
                Some((range, name)) => (range, RawName::Stub(name)),
                None => {
                    let read = || FdeIndex::new(UnwindTables::new(elf));
                    name_in_file(&self.symbols, || self.fdes.get_or_init(read), address)?
                }
            },
            (found, ..) => found.map(|found| (found.range, RawName::Symbol(found.name)))?,
        };
        let style = self.style;
        let format = || raw_name.format_code(&range, &self.symbols, style);
        let name = self.formatted.entry(range.clone()).or_insert_with(format).clone();
        Some(self.last.insert(LastSymbol { valid, range, name }))
    }

    /// The address must be the one whose symbol was asked for last.
    fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let Some(debug_info) = &mut self.debug_info else {
            return Vec::new();
        };
        let symbol = self.last.as_ref().filter(|last| last.range.contains(&address));
        let known = symbol
            .map(|it| KnownFunction { range: Some(&it.range), name: it.name.function.as_ref() });
        let mut frames = debug_info.frames(address, known.unwrap_or_default());
        if !self.detail.inlines {
            frames.drain(..frames.len().saturating_sub(1));
        }
        if !self.detail.lines {
            frames.iter_mut().for_each(|frame| (frame.file, frame.line) = (None, None));
        }
        frames
    }
}
