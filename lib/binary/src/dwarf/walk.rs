//! Walks the entries within a function.

use gimli::{DebuggingInformationEntry, DwTag, UnitOffset, UnitRef};

use super::sections::Slice;

pub type Die = DebuggingInformationEntry<Slice>;

/// Visits a function's entry and then those within it, each with its depth. Only entries with a
/// `wanted` tag get their attributes. A nested function has code of its own, and is left out.
pub fn walk(
    unit: UnitRef<'_, Slice>,
    function: UnitOffset,
    wanted: impl Fn(DwTag) -> bool,
    mut visit: impl FnMut(&Die, usize) -> gimli::Result<()>,
) -> gimli::Result<()> {
    let (mut entries, mut entry) = (unit.entries_raw(Some(function))?, Die::null());
    let mut nested = None;
    loop {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        if let Some(abbreviation) = entries.read_abbreviation()? {
            (entry.offset, entry.tag) = (offset, abbreviation.tag());
            let is_nested = depth > 0 && entry.tag == gimli::DW_TAG_subprogram;
            nested = nested.filter(|&nested| depth > nested).or(is_nested.then_some(depth));
            if nested.is_none() && wanted(entry.tag) {
                entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
                entry.attrs.clear();
            }
            if nested.is_none() {
                visit(&entry, depth.unsigned_abs())?;
            }
        }
        if entries.next_depth() <= 0 {
            return Ok(());
        }
    }
}
