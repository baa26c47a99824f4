//! Source lines and inlined functions, from DWARF.

mod sections;
mod split;
mod units;

use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;

use crate::demangle::Spelling;
use crate::elf::Elf;
use crate::names::SourceFrame;
use sections::{Sections, Slice};
use split::SplitFiles;
use units::Units;

/// The files that hold one object's DWARF.
pub struct DwarfFiles {
    /// For messages.
    pub name: String,
    pub main: Elf,
    /// The file that dwz made of what several objects have in common.
    pub supplement: Option<Elf>,
    pub split: SplitSearch,
}

/// Where to look for split DWARF, which is only opened for the units that are sampled.
#[derive(Default)]
pub struct SplitSearch {
    pub packages: Vec<PathBuf>,
    /// Folders that may hold `.dwo` files which have left the place where they were compiled.
    pub folders: Vec<PathBuf>,
    pub symfs: Option<PathBuf>,
}

pub struct DebugInfo {
    name: String,
    units: Units,
    split: SplitFiles,
    strings: Strings,
    has_warned: bool,
    /// Owns what the fields above borrow, and so comes last, to be dropped last.
    sections: Sections,
}

impl DebugInfo {
    pub fn new(files: DwarfFiles, spelling: Spelling) -> Self {
        let mut sections = Sections::default();
        let mut dwarf = sections.load(&files.main);
        if let Some(supplement) = &files.supplement {
            dwarf.set_sup(sections.load(supplement));
        }
        let is_unreadable = gimli::Section::reader(&dwarf.debug_info).is_empty();
        let mut info = Self {
            name: files.name,
            units: Units::new(dwarf),
            split: SplitFiles::new(files.split),
            strings: Strings { spelling, functions: HashMap::default(), files: HashMap::default() },
            has_warned: false,
            sections,
        };
        if is_unreadable {
            info.warn("it cannot be decompressed");
        }
        info
    }

    pub fn prepare(&mut self, addresses: impl Iterator<Item = u64>) {
        self.units.prepare(addresses);
    }

    /// Innermost first. Damage gives no frames rather than some, since a chain that is cut short
    /// would pass an inlined function's line for the real function's.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        self.try_frames(address).unwrap_or_else(|error| {
            self.warn(error);
            Vec::new()
        })
    }

    fn warn(&mut self, reason: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.has_warned, true) {
            log::warn!("{}: damaged debug info ({reason}); using the symbol table", self.name);
        }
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

/// Each distinct name is demangled and allocated once. The keys are the addresses and lengths of
/// the texts, which stay in place as long as the debug info does; that spares hashing them.
struct Strings {
    spelling: Spelling,
    functions: HashMap<(usize, usize), Arc<str>>,
    files: HashMap<(usize, usize), Arc<str>>,
}

impl Strings {
    fn function(&mut self, raw: Slice) -> Arc<str> {
        let key = (raw.as_ptr().addr(), raw.len());
        self.functions.entry(key).or_insert_with(|| self.spelling.spell(&raw)).clone()
    }

    fn file(&mut self, path: &str) -> Arc<str> {
        self.files.entry((path.as_ptr().addr(), path.len())).or_insert_with(|| path.into()).clone()
    }
}
