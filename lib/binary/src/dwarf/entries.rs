//! Walks the entries within a function, and finds their names wherever those are kept.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, Dwarf, Section};
use gimli::{Unit, UnitOffset, UnitRef};

use super::slice::Slice;

pub type Die = DebuggingInformationEntry<Slice>;

/// An inlined copy refers to the function, and that to its declaration. More steps are a cycle.
const MAX_REFERENCES: u8 = 4;

/// Visits a function's entry and then those within it, each with its depth. A function that is
/// nested in it has code of its own, and is left out.
pub fn walk(
    unit: UnitRef<'_, Slice>,
    function: UnitOffset,
    mut visit: impl FnMut(&Die, usize),
) -> Option<()> {
    let (mut entries, mut entry) = (unit.entries_raw(Some(function)).ok()?, Die::null());
    let mut nested = None;
    loop {
        if entries.read_entry(&mut entry).ok()? {
            let depth = usize::try_from(entry.depth()).ok()?;
            nested = nested.filter(|&nested| depth > nested);
            match nested {
                Some(_) => {}
                None if depth > 0 && entry.tag() == gimli::DW_TAG_subprogram => {
                    nested = Some(depth)
                }
                None => visit(&entry, depth),
            }
        }
        if entries.next_depth() <= 0 {
            return Some(());
        }
    }
}

/// The other units that entries refer to, which link-time optimisation and dwz bring about.
/// They are kept by the address of their section, since a supplement has units too.
#[derive(Default)]
pub struct OtherUnits {
    starts: HashMap<usize, Vec<DebugInfoOffset>>,
    parsed: HashMap<(usize, DebugInfoOffset), Option<Arc<Unit<Slice>>>>,
}

impl OtherUnits {
    /// The linker's name for an entry if it has one, and otherwise the source's.
    pub fn name(&mut self, unit: UnitRef<'_, Slice>, entry: &Die) -> Option<Slice> {
        self.name_within(unit, entry, MAX_REFERENCES)
    }

    fn name_within(&mut self, unit: UnitRef<'_, Slice>, entry: &Die, left: u8) -> Option<Slice> {
        let first = |names: &[gimli::DwAt]| names.iter().find_map(|&name| entry.attr_value(name));
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
        if let Some(name) = first(&names) {
            return unit.attr_string(name).ok();
        }
        let left = left.checked_sub(1)?;
        let origin = first(&[gimli::DW_AT_abstract_origin, gimli::DW_AT_specification])?;
        let (dwarf, offset) = match origin {
            AttributeValue::UnitRef(offset) => {
                return self.name_within(unit, &unit.entry(offset).ok()?, left);
            }
            AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
            _ => return None,
        };
        let other = self.holding(dwarf, offset)?;
        let entry = other.entry(offset.to_unit_offset(&other.header)?).ok()?;
        self.name_within(other.unit_ref(dwarf), &entry, left)
    }

    fn holding(
        &mut self,
        dwarf: &Dwarf<Slice>,
        offset: DebugInfoOffset,
    ) -> Option<Arc<Unit<Slice>>> {
        let section = dwarf.debug_info.reader().as_ptr().addr();
        let starts = self.starts.entry(section).or_insert_with(|| {
            let mut units = dwarf.units();
            std::iter::from_fn(|| units.next().ok()??.debug_info_offset()).collect()
        });
        let start = *starts[..starts.partition_point(|&start| start <= offset)].last()?;
        let parse = || dwarf.unit(dwarf.debug_info.header_from_offset(start).ok()?).ok();
        self.parsed.entry((section, start)).or_insert_with(|| parse().map(Into::into)).clone()
    }
}
