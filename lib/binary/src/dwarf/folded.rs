//! Asks the line tables which functions start at an address.
//!
//! lld and mold relocate the entries of a folded function to 0, like those of discarded code. But
//! they keep its line sequence at the address of the code, as gold does, so that breakpoints work.
//! An alias has no sequence of its own. Entries would be worse evidence: they take longer to read,
//! and an assembler writes one for every alias.

use std::ffi::OsString;
use std::ops::Range;

use super::lines::file_path;
use super::sections::Sections;
use super::units::Units;
use crate::elf::Elf;

pub struct FunctionStarts {
    units: Units,
    /// Owns what `units` borrows.
    _sections: Sections,
}

impl FunctionStarts {
    pub fn new(elf: &Elf) -> Self {
        let mut sections = Sections::for_lines();
        Self { units: Units::new(sections.load(elf), elf), _sections: sections }
    }

    /// How many sequences start with the code, up to two.
    pub fn count(&self, code: &Range<u64>) -> usize {
        let mut seen = foldhash::HashSet::default();
        let discarding = std::iter::once_with(|| self.units.discarding(code.end - code.start));
        let units = self.units.at(code.start).chain(discarding.flatten());
        units
            .filter(|&it| seen.insert(it))
            .flat_map(|it| self.places(it, code.start))
            .take(2)
            .count()
    }

    /// Whether sequences from different places in the source start at an address. This sees only
    /// what gold leaves, where each function has a range, and reads no line table without two.
    pub fn has_several_places(&self, address: u64, scope: SearchScope) -> bool {
        let mut units = Vec::from_iter(self.units.at(address));
        if scope == SearchScope::OneUnit {
            units =
                units.windows(2).filter(|it| it[0] == it[1]).flatten().copied().take(2).collect();
        }
        if units.len() < 2 {
            return false;
        }
        units.dedup();
        let mut places = units.into_iter().flat_map(|unit| self.places(unit, address));
        places.next().is_some_and(|first| places.any(|other| other != first))
    }

    /// The name of the file and the line, for each of a unit's sequences that start at an address.
    fn places(&self, unit: usize, address: u64) -> impl Iterator<Item = (Option<OsString>, u32)> {
        self.units.get(unit).into_iter().flat_map(move |unit| {
            let sequences =
                unit.lines().into_iter().flat_map(move |it| it.sequences_starting_at(address));
            sequences.map(|sequence| {
                // Units reach one header by different paths.
                let path = file_path(unit.get(), sequence.first.file);
                (path.and_then(|it| Some(it.file_name()?.to_owned())), sequence.first.line)
            })
        })
    }
}

/// Where folded functions are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SearchScope {
    AllUnits,
    /// For an inline function, of which thousands of units may have a copy.
    OneUnit,
}
