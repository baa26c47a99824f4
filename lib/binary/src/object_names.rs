//! Combines an object's symbols, stubs, unwind entries and DWARF into one answer.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::demangle::Spelling;
use crate::dwarf::{DebugInfo, DwarfFiles};
use crate::elf::{Elf, FileOffset};
use crate::fde::FdeIndex;
use crate::location::{Detail, Location, SourceFrame, Symbol};
use crate::raw_name::{Holder, Spelled, holder_in_file};
use crate::symbols::{Plt, SymbolTable};
use crate::unwind::UnwindTables;

/// What a `dso_offset` is measured from.
pub enum Origin {
    /// The start of this file.
    File(Box<Elf>),
    /// `_text`, at this address in vmlinux.
    Text(u64),
    /// The same point as the symbols, whose addresses as linked are unknown.
    Symbols,
}

impl Origin {
    fn address(&self, dso_offset: u64) -> Option<u64> {
        match self {
            Self::File(elf) => elf.address(FileOffset(dso_offset)),
            Self::Text(text) => text.checked_add(dso_offset),
            Self::Symbols => Some(dso_offset),
        }
    }
}

/// What the finder found.
pub struct Parts {
    pub origin: Origin,
    pub symbols: SymbolTable,
    pub is_stripped: bool,
    pub dwarf: Option<DwarfFiles>,
}

pub struct ObjectNames {
    origin: Origin,
    symbols: SymbolTable,
    is_stripped: bool,
    debug_info: Option<DebugInfo>,
    detail: Detail,
    spelling: Spelling,
    plt: Option<Plt>,
    functions: OnceCell<FdeIndex>,
    spelled: HashMap<Range<u64>, Spelled>,
}

impl ObjectNames {
    pub fn new(parts: Parts, detail: Detail) -> Self {
        let spelling = if detail.demangle { Spelling::Demangled } else { Spelling::Mangled };
        Self {
            origin: parts.origin,
            symbols: parts.symbols,
            is_stripped: parts.is_stripped,
            debug_info: parts.dwarf.map(|files| DebugInfo::new(files, spelling)),
            detail,
            spelling,
            plt: None,
            functions: OnceCell::new(),
            spelled: HashMap::default(),
        }
    }

    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    pub fn prepare(&mut self, dso_offsets: &[u64]) {
        if let Some(debug_info) = &mut self.debug_info {
            debug_info
                .prepare(dso_offsets.iter().filter_map(|&offset| self.origin.address(offset)));
        }
    }

    pub fn lookup(&mut self, dso_offset: u64) -> Location {
        let Some(address) = self.origin.address(dso_offset) else {
            return Location::default();
        };
        let (symbol, function) = match self.symbol(address) {
            Some((range, spelled)) => {
                let (offset, size) = (address - range.start, Some(range.end - range.start));
                (Some(Symbol { name: spelled.symbol, offset, size }), spelled.function)
            }
            None => (None, None),
        };
        Location {
            address: Some(address).filter(|_| !matches!(self.origin, Origin::Symbols)),
            symbol,
            frames: self.frames(address, function),
        }
    }

    pub fn variable(&mut self, data_offset: u64) -> Option<Symbol> {
        let holder =
            |address| Some((address, self.symbols.find(address).filter(|it| it.is_sized)?));
        let (address, found) = match &self.origin {
            Origin::File(elf) => {
                let mut holders = elf.data_addresses(FileOffset(data_offset)).filter_map(holder);
                holders.next().filter(|_| holders.next().is_none())?
            }
            origin => holder(origin.address(data_offset)?)?,
        };
        let (Range { start, end }, spelling) = (found.range, self.spelling);
        let spell = || Holder::Symbol(found.name).spell(start, spelling);
        let name = self.spelled.entry(start..end).or_insert_with(spell).symbol.clone();
        Some(Symbol { name, offset: address - start, size: Some(end - start) })
    }

    fn symbol(&mut self, address: u64) -> Option<(Range<u64>, Spelled)> {
        let (range, holder) = match &self.origin {
            Origin::File(elf) => {
                let stub = Plt::section_at(elf, address).and_then(|_| {
                    self.plt.get_or_insert_with(|| Plt::new(elf)).find(elf, &self.symbols, address)
                });
                match stub {
                    Some((range, name)) => (range, Holder::Stub(name)),
                    None => {
                        let read = || FdeIndex::new(UnwindTables::new(elf));
                        holder_in_file(&self.symbols, || self.functions.get_or_init(read), address)?
                    }
                }
            }
            Origin::Text(_) | Origin::Symbols => {
                let found = self.symbols.find(address)?;
                (found.range, Holder::Symbol(found.name))
            }
        };
        let spelling = self.spelling;
        let spell = || holder.spell(range.start, spelling);
        let spelled = self.spelled.entry(range.clone()).or_insert_with(spell);
        Some((range, spelled.clone()))
    }

    fn frames(&mut self, address: u64, function: Option<Arc<str>>) -> Vec<SourceFrame> {
        let Some(debug_info) = &mut self.debug_info else {
            return Vec::new();
        };
        let mut frames = debug_info.frames(address);
        // DWARF may have an internal alias (`__GI___libc_malloc`), a name without its scope, or
        // none at all for assembly. The symbol is the same function, and better spelled.
        if let (Some(real), Some(_)) = (frames.last_mut(), &function) {
            real.function = function;
        }
        if !self.detail.inlines {
            frames.drain(..frames.len().saturating_sub(1));
        }
        if !self.detail.lines {
            frames.iter_mut().for_each(|frame| (frame.file, frame.line) = (None, None));
        }
        frames
    }
}
