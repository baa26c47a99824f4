//! The part of an object's DWARF that all its readers share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Once, PoisonError};

use addr2line::{Context, FrameIter, LookupContinuation, LookupResult};

use super::files::DwarfFiles;
use super::sections::Sections;
use super::slice::Slice;
use super::split::SplitFiles;
use super::units::Units;

/// The decompressed sections, and the units that have been parsed so far.
pub struct SharedDwarf {
    name: String,
    warning: Once,
    pub units: Units,
    /// The sections own what everything else borrows, so they come last, to be dropped last.
    split: Mutex<(SplitFiles, Sections)>,
}

impl SharedDwarf {
    /// Enough for lines and inlined functions.
    pub fn for_lines(files: DwarfFiles) -> Arc<Self> {
        Self::load(files, Sections::for_lines())
    }

    /// Also has the locations of variables.
    pub fn for_variables(files: DwarfFiles) -> Arc<Self> {
        Self::load(files, Sections::for_variables())
    }

    fn load(files: DwarfFiles, mut sections: Sections) -> Arc<Self> {
        let mut dwarf = sections.load(&files.main);
        if let Some(supplement) = &files.supplement {
            dwarf.set_sup(sections.load(supplement));
        }
        let is_unreadable = gimli::Section::reader(&dwarf.debug_info).is_empty();
        let shared = Self {
            name: files.name,
            warning: Once::new(),
            units: Units::new(dwarf),
            split: Mutex::new((SplitFiles::new(files.split), sections)),
        };
        if is_unreadable {
            shared.warn("it cannot be decompressed");
        }
        Arc::new(shared)
    }

    /// The frames at an address. This loads its split unit, if it has one.
    pub fn find_frames<'a>(
        &self,
        context: &'a Context<Slice>,
        address: u64,
    ) -> gimli::Result<FrameIter<'a, Slice>> {
        let mut lookup = context.find_frames(address);
        loop {
            match lookup {
                LookupResult::Output(frames) => return frames,
                LookupResult::Load { load, continuation } => {
                    let (split, sections) =
                        &mut *self.split.lock().unwrap_or_else(PoisonError::into_inner);
                    lookup = continuation.resume(split.load(&load, sections).map(Arc::new));
                }
            }
        }
    }

    /// addr2line panics if bytes that it has read once are not the same the second time.
    pub fn catch_panic<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(read));
        result.inspect_err(|_| self.warn("it contradicts itself")).ok()
    }

    /// Damage is reported once, however many readers meet it.
    pub fn warn(&self, reason: impl std::fmt::Display) {
        self.warning.call_once(|| {
            log::warn!("{}: damaged debug info ({reason}); using the symbol table", self.name);
        });
    }
}
