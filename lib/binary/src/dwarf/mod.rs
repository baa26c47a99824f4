//! Source lines, inlined functions and variables, from DWARF.

mod entries;
mod files;
mod sections;
mod slice;
mod split;
mod units;
mod variables;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};

use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;
use gimli::{UnitOffset, UnitRef};

use crate::demangle::NameStyle;
use crate::fde::FrameAddress;
use crate::intervals::Span;
use crate::location::SourceFrame;
use entries::OtherUnits;
use sections::Sections;
use slice::Slice;
use split::SplitFiles;
use units::Units;

pub use files::{DwarfFiles, SplitSearch};
pub use variables::{VariableLocation, Variables};

pub struct DebugInfo {
    name: String,
    units: Units,
    split: SplitFiles,
    strings: NameCache,
    others: OtherUnits,
    warning: Arc<Once>,
    /// Owns what the fields above borrow, and so comes last, to be dropped last.
    sections: Sections,
}

impl DebugInfo {
    pub fn new(files: DwarfFiles, style: NameStyle) -> Self {
        Self::load(files, style, Sections::for_lines())
    }

    pub fn with_variables(files: DwarfFiles) -> Self {
        Self::load(files, NameStyle::Demangled, Sections::for_variables())
    }

    fn load(files: DwarfFiles, style: NameStyle, mut sections: Sections) -> Self {
        let mut dwarf = sections.load(&files.main);
        if let Some(supplement) = &files.supplement {
            dwarf.set_sup(sections.load(supplement));
        }
        let is_unreadable = gimli::Section::reader(&dwarf.debug_info).is_empty();
        let info = Self {
            name: files.name,
            units: Units::new(dwarf),
            split: SplitFiles::new(files.split),
            strings: NameCache { style, functions: HashMap::default(), files: HashMap::default() },
            others: OtherUnits::default(),
            warning: files.warning,
            sections,
        };
        if is_unreadable {
            info.warn("it cannot be decompressed");
        }
        info
    }

    pub fn prepare(&mut self, addresses: impl Iterator<Item = u64>) {
        self.catch_panic(|info| info.units.prepare(addresses));
    }

    /// Innermost first. Damage gives no frames rather than some, since a truncated chain
    /// would report an inlined function's line as the real function's.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let frames = self.catch_panic(|info| info.try_frames(address));
        frames.and_then(|it| it.inspect_err(|error| self.warn(error)).ok()).unwrap_or_default()
    }

    /// The variables of the function at an address.
    pub fn variables(
        &mut self,
        address: u64,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Variables> {
        self.frames(address);
        self.catch_panic(|info| {
            let (unit, function) = function_at(&mut info.units, address)?;
            Variables::read(unit, function, &mut info.others, call_frames)
        })?
    }

    /// The names of the functions that were inlined into the one at an address.
    pub fn inlined(&mut self, address: u64) -> Option<Vec<Arc<str>>> {
        self.frames(address);
        self.catch_panic(|info| info.try_inlined(address))?
    }

    /// addr2line panics if bytes that it has read once are not the same the second time.
    fn catch_panic<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| read(self)));
        result.inspect_err(|_| self.warn("it contradicts itself")).ok()
    }

    fn try_inlined(&mut self, address: u64) -> Option<Vec<Arc<str>>> {
        let (unit, function) = function_at(&mut self.units, address)?;
        let mut names = Vec::new();
        entries::walk(unit, function, |entry, _| {
            if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                names.extend(self.others.name(unit, entry).map(|raw| self.strings.function(raw)));
            }
        })?;
        Some(names)
    }

    fn warn(&self, reason: impl std::fmt::Display) {
        self.warning.call_once(|| {
            log::warn!("{}: damaged debug info ({reason}); using the symbol table", self.name);
        });
    }

    fn try_frames(&mut self, address: u64) -> gimli::Result<Vec<SourceFrame>> {
        let mut frames = Vec::new();
        let Some(context) = self.units.context_for(address)? else {
            return Ok(frames);
        };
        let mut lookup = context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation
                        .resume(self.split.load(&load, &mut self.sections).map(Arc::new));
                }
            }
        };
        while let Some(frame) = found.next()? {
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                function: frame.function.map(|function| self.strings.function(function.name)),
                file: location
                    .and_then(|location| location.file)
                    .map(|file| self.strings.file(file)),
                line: location.and_then(|location| location.line).filter(|&line| line != 0),
            });
        }
        Ok(frames)
    }
}

/// The entry of the real function at an address. Its frames must have been looked up before,
/// which is what loads a split unit.
fn function_at(units: &mut Units, address: u64) -> Option<(UnitRef<'_, Slice>, UnitOffset)> {
    let context = units.context_for(address).ok()??;
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let real = std::iter::from_fn(|| frames.next().ok()?).last()?;
    Some((context.find_dwarf_and_unit(address).skip_all_loads()?, real.dw_die_offset?))
}

/// Each distinct name is demangled and allocated once. The keys are the addresses and lengths of
/// the texts, which stay in place as long as the debug info does; that spares hashing them.
struct NameCache {
    style: NameStyle,
    functions: HashMap<(usize, usize), Arc<str>>,
    files: HashMap<(usize, usize), Arc<str>>,
}

impl NameCache {
    fn function(&mut self, raw: Slice) -> Arc<str> {
        let key = (raw.as_ptr().addr(), raw.len());
        self.functions.entry(key).or_insert_with(|| self.style.format(&raw)).clone()
    }

    fn file(&mut self, path: &str) -> Arc<str> {
        self.files.entry((path.as_ptr().addr(), path.len())).or_insert_with(|| path.into()).clone()
    }
}
