//! The part of an object's DWARF that all its readers share, and the search for an address in it.

use std::ops::Range;
use std::sync::{Arc, Mutex, Once, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

use super::entries::Entry;
use super::files::DwarfFiles;
use super::lines::Sequence;
use super::outline::Subprogram;
use super::sections::Sections;
use super::split::SplitFiles;
use super::unit::Unit;
use super::units::Units;

/// How many functions with the same code are compared for each address.
const MAX_FOLDED: usize = 256;

/// The decompressed sections, and the units that have been parsed so far.
pub struct SharedDwarf {
    name: String,
    warning: Once,
    pub units: Units,
    /// The sections own what everything else borrows, so they come last, to be dropped last.
    split: Mutex<(SplitFiles, Sections)>,
}

/// What describes an address. It has a sequence, a function or both.
pub struct Description<'a> {
    /// The unit that has the line table and the files.
    pub unit: &'a Unit,
    pub sequence: Option<&'a Sequence>,
    /// The unit that has the function: the same, or its split unit.
    pub entries: &'a Unit,
    pub function: Option<&'a Subprogram>,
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
            units: Units::new(dwarf, &files.main),
            split: Mutex::new((SplitFiles::new(files.split), sections)),
        };
        if is_unreadable {
            shared.warn("it cannot be decompressed");
        } else if let Some(error) = shared.units.damage {
            shared.warn(error);
        }
        Arc::new(shared)
    }

    /// Parses the units and functions that hold these addresses, on all cores.
    pub fn prepare(&self, addresses: impl Iterator<Item = u64>) {
        const MIN_UNITS: usize = 8;

        let mut wanted = HashMap::<_, Vec<u64>>::default();
        for address in addresses {
            if let Some(unit) = self.units.at(address).next().filter(|&it| self.units.is_new(it)) {
                wanted.entry(unit).or_default().push(address);
            }
        }
        if wanted.len() < MIN_UNITS {
            return;
        }
        wanted.into_par_iter().for_each(|(unit, addresses)| {
            for address in addresses {
                if let Ok(Some(found)) = self.describe_in(unit, address, None) {
                    found.function.map(|it| it.calls(found.entries.get()));
                }
            }
        });
    }

    /// `symbol` is the range of the symbol that holds the address.
    pub fn describe(
        &self,
        address: u64,
        symbol: Option<&Range<u64>>,
    ) -> gimli::Result<Option<Description<'_>>> {
        let mut units = self.units.at(address);
        units.find_map(|unit| self.describe_in(unit, address, symbol).transpose()).transpose()
    }

    fn describe_in(
        &self,
        unit: usize,
        address: u64,
        symbol: Option<&Range<u64>>,
    ) -> gimli::Result<Option<Description<'_>>> {
        let unit = self.units.get(unit)?;
        let entries = unit.with_entries(|| {
            let (split, sections) = &mut *self.split.lock().unwrap_or_else(PoisonError::into_inner);
            split.load(unit.get(), sections)
        });
        let lines = unit.lines()?;
        let sequence = lines.sequence_at(address);
        // gold relocates a discarded function to its offset in its section, which may be in code.
        let is_live = |range: &Range<u64>| {
            range.end > lines.discarded_end
                || sequence.is_some() && symbol.is_none_or(|it| it.start == range.start)
        };
        let mut functions = entries.outline()?.functions_at(address).filter(|it| is_live(&it.0));
        // gold leaves all folded functions in place. The one to take is the one that has the lines.
        let rank = |(range, function): &(Range<u64>, &Subprogram)| {
            let line = Entry::new(&self.units, entries, function.offset)
                .and_then(|it| it.origins().find_map(|it| it.number(gimli::DW_AT_decl_line)));
            let distance = line.zip(sequence).map(|(line, it)| line.abs_diff(it.first.line.into()));
            (Some(range) != symbol, address - range.start, distance.unwrap_or(u64::MAX))
        };
        let function = match (functions.next(), functions.next()) {
            (Some(first), Some(second)) => {
                [first, second].into_iter().chain(functions).take(MAX_FOLDED).min_by_key(rank)
            }
            (only, _) => only,
        };
        let function = function.map(|(_, function)| function);
        let is_described = sequence.is_some() || function.is_some();
        Ok(is_described.then_some(Description { unit, sequence, entries, function }))
    }

    /// Damage is reported once, however many readers meet it.
    pub fn warn(&self, reason: impl std::fmt::Display) {
        self.warning.call_once(|| {
            log::warn!("{}: damaged debug info ({reason}); using the symbol table", self.name);
        });
    }
}
