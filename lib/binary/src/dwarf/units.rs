//! Finds units by address and by offset, and opens them on demand.
//!
//! Opening all the thousands of units in libc costs more than all the lookups. So they are opened
//! only for an address that `.debug_aranges` does not have, and only those that it does not list.
//!
//! A linker does not remove the DWARF of code that it discards. It relocates it to address 0, where
//! in a PIE or a shared library it overlaps live code. So a range counts only if it starts in code.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, Dwarf, UnitType};

use super::sections::Slice;
use super::unit::Unit;
use crate::elf::Elf;
use crate::intervals::{Intervals, Span};

struct LazyUnit {
    offset: DebugInfoOffset,
    /// Whether it may have code that `.debug_aranges` does not tell. Clang writes none by default,
    /// and its objects may be linked with GCC's.
    is_unlisted: bool,
    unit: OnceLock<gimli::Result<Box<Unit>>>,
}

/// The code of some units, each of which is given by its index.
struct UnitRanges {
    live: Intervals<usize>,
    /// The size of each discarded range, if it is known.
    discarded: Vec<(Option<u64>, usize)>,
}

impl UnitRanges {
    fn new(ranges: impl Iterator<Item = (Range<u64>, usize)>, code_start: u64) -> Self {
        let (mut live, mut discarded) = (Vec::new(), Vec::new());
        for (Range { start, end }, value) in ranges {
            match start < code_start {
                true => discarded.push((end.checked_sub(start), value)),
                false => live.push(Span { start, end, value }),
            }
        }
        Self { live: live.into(), discarded }
    }
}

pub struct Units {
    dwarf: Arc<Dwarf<Slice>>,
    code_start: u64,
    /// By offset.
    all: Vec<LazyUnit>,
    listed: UnitRanges,
    unlisted: OnceLock<UnitRanges>,
    supplement: OnceLock<Option<Box<Units>>>,
    /// Why not all units could be listed.
    pub damage: Option<gimli::Error>,
}

impl Units {
    pub fn new(dwarf: Dwarf<Slice>, elf: &Elf) -> Self {
        let code = elf.sections.iter().filter(|it| it.is_code && it.is_loaded);
        Self::list(Arc::new(dwarf), code.map(|it| it.address).min().unwrap_or(0).max(1))
    }

    fn list(dwarf: Arc<Dwarf<Slice>>, code_start: u64) -> Self {
        let lazy = |offset, is_unlisted| LazyUnit { offset, is_unlisted, unit: OnceLock::new() };
        let (mut all, mut damage) = (Vec::new(), None);
        let sets = Vec::from_iter(dwarf.debug_aranges.headers().map_while(Result::ok));
        all.extend(sets.iter().map(|set| lazy(set.debug_info_offset(), false)));
        for header in dwarf.units().map_while(|it| it.inspect_err(|&it| damage = Some(it)).ok()) {
            let has_code = matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_));
            all.extend(header.debug_info_offset().map(|offset| lazy(offset, has_code)));
        }
        all.sort_by_key(|it| it.offset);
        all.dedup_by_key(|it| it.offset);
        let ranges = sets.iter().flat_map(|set| {
            let index = all.partition_point(|it| it.offset < set.debug_info_offset());
            set.entries().flatten().map(move |it| (it.address()..it.range().end, index))
        });
        let listed = UnitRanges::new(ranges, code_start);
        let (unlisted, supplement) = Default::default();
        Self { dwarf, code_start, all, listed, unlisted, supplement, damage }
    }

    pub fn get(&self, index: usize) -> gimli::Result<&Unit> {
        let LazyUnit { offset, unit, .. } = &self.all[index];
        let open = || {
            let header = self.dwarf.unit_header(*offset)?;
            Unit::new(self.dwarf.clone(), header, self.code_start).map(Box::new)
        };
        unit.get_or_init(open).as_deref().map_err(|error| *error)
    }

    /// Whether no address has been looked up in a unit yet.
    pub fn is_new(&self, index: usize) -> bool {
        self.all[index].unit.get().is_none_or(|it| it.as_ref().is_ok_and(|it| it.is_new()))
    }

    fn unlisted(&self) -> &UnitRanges {
        self.unlisted.get_or_init(|| {
            let indexes = (0..self.all.len()).filter(|&index| self.all[index].is_unlisted);
            let units = indexes.filter_map(|index| Some((index, self.get(index).ok()?)));
            let ranges = units.clone().flat_map(|(index, unit)| {
                code_ranges(unit).into_iter().map(move |range| (range, index))
            });
            let mut ranges = UnitRanges::new(ranges, self.code_start);
            // In `.debug_ranges` the linker overwrites both ends of a discarded range.
            let old = units.filter(|(_, unit)| unit.get().header.version() < 5);
            ranges.discarded.extend(old.map(|(index, _)| (None, index)));
            ranges
        })
    }

    /// The units that claim an address. Every unit that has a copy of an inline function may claim
    /// the copy that the linker kept. That copy is the first unit's.
    pub fn at(&self, address: u64) -> impl Iterator<Item = usize> {
        [true, false].into_iter().flat_map(move |is_listed| {
            let ranges = if is_listed { &self.listed } else { self.unlisted() };
            let mut units = Vec::from_iter(ranges.live.covering(address).map(|span| span.value));
            units.sort_unstable();
            units
        })
    }

    /// The units that may have lost a piece of code of this size to the linker.
    pub fn discarding(&self, size: u64) -> impl Iterator<Item = usize> {
        let discarded = self.listed.discarded.iter().chain(&self.unlisted().discarded);
        discarded.filter(move |it| it.0.is_none_or(|it| it == size)).map(|it| it.1)
    }

    /// The unit that holds an offset in the main file or the supplement, whichever `dwarf` is.
    pub fn holding(&self, dwarf: &Dwarf<Slice>, offset: DebugInfoOffset) -> Option<&Unit> {
        if !std::ptr::eq(dwarf, &*self.dwarf) {
            let list = || Some(Box::new(Self::list(self.dwarf.sup.clone()?, self.code_start)));
            return self.supplement.get_or_init(list).as_ref()?.holding(dwarf, offset);
        }
        self.get(self.all.partition_point(|it| it.offset <= offset).checked_sub(1)?).ok()
    }
}

/// The ranges that a unit states, or else those of its line table.
fn code_ranges(unit: &Unit) -> Vec<Range<u64>> {
    let stated = unit.get().unit_ranges().into_iter().flatten().map_while(Result::ok);
    let ranges = Vec::from_iter(stated.map(|it| it.begin..it.end));
    // The types that dwz has gathered have a line table, but only for the names of its files.
    let is_partial = || {
        let root = unit.get().entry(unit.get().header.root_offset());
        root.is_ok_and(|it| it.tag() == gimli::DW_TAG_partial_unit)
    };
    match ranges.is_empty() && !is_partial() {
        true => unit.lines().into_iter().flat_map(|it| it.ranges()).collect(),
        false => ranges,
    }
}
