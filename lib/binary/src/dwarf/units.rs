//! Opens compilation units on demand.
//!
//! addr2line reads the abbreviations and line header of every unit before its first answer,
//! which for the thousands of units in libc costs more than all the lookups. So where
//! `.debug_aranges` says which unit holds an address, and that unit refers to no other, addr2line
//! is shown that unit alone. This also confines damage to the unit that has it.

use std::sync::Arc;

use addr2line::Context;
use foldhash::{HashMap, HashSet};
use gimli::{DebugInfoOffset, Dwarf, Reader, Section, UnitType};

use super::sections::Slice;
use crate::intervals::{Intervals, Span};

pub struct Units {
    dwarf: Arc<Dwarf<Slice>>,
    ranges: Intervals<DebugInfoOffset>,
    /// The units that `.debug_aranges` describes.
    listed: HashSet<DebugInfoOffset>,
    lists_every_unit: Option<bool>,
    /// `None` for a unit that cannot stand alone.
    single: HashMap<DebugInfoOffset, gimli::Result<Option<Context<Slice>>>>,
    whole: Option<gimli::Result<Context<Slice>>>,
}

impl Units {
    pub fn new(dwarf: Dwarf<Slice>) -> Self {
        let (mut spans, mut listed) = (Vec::new(), HashSet::default());
        let mut headers = dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let value = header.debug_info_offset();
            listed.insert(value);
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                // The linker leaves the range of a function that it discarded at address 0.
                if entry.address() != 0 {
                    spans.push(Span {
                        start: entry.address(),
                        end: entry.range().end,
                        value,
                    });
                }
            }
        }
        Self {
            dwarf: Arc::new(dwarf),
            ranges: spans.into(),
            listed,
            lists_every_unit: None,
            single: HashMap::default(),
            whole: None,
        }
    }

    pub fn context_for(&mut self, address: u64) -> gimli::Result<Option<&Context<Slice>>> {
        // Every unit that has a copy of an inline function claims the one that the linker kept,
        // which is the first unit's.
        match self.ranges.covering(address).map(|span| span.value).min() {
            Some(unit) => match self
                .single
                .entry(unit)
                .or_insert_with(|| open_alone(&self.dwarf, unit))
            {
                Ok(Some(context)) => return Ok(Some(context)),
                Ok(None) => {}
                Err(error) => return Err(*error),
            },
            None => {
                if *self
                    .lists_every_unit
                    .get_or_insert_with(|| lists_every_unit(&self.dwarf, &self.listed))
                {
                    return Ok(None);
                }
            }
        }
        let whole = self
            .whole
            .get_or_insert_with(|| Context::from_arc_dwarf(self.dwarf.clone()));
        whole.as_ref().map(Some).map_err(|error| *error)
    }
}

/// Clang writes no `.debug_aranges` by default, and its objects may be linked with GCC's.
fn lists_every_unit(dwarf: &Dwarf<Slice>, listed: &HashSet<DebugInfoOffset>) -> bool {
    let mut units = dwarf.units();
    loop {
        match units.next() {
            Ok(Some(unit)) => {
                let may_have_code =
                    matches!(unit.type_(), UnitType::Compilation | UnitType::Skeleton(_));
                if may_have_code
                    && unit
                        .debug_info_offset()
                        .is_some_and(|offset| !listed.contains(&offset))
                {
                    return false;
                }
            }
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn open_alone(
    dwarf: &Dwarf<Slice>,
    offset: DebugInfoOffset,
) -> gimli::Result<Option<Context<Slice>>> {
    let header = dwarf.debug_info.header_from_offset(offset)?;
    if dwarf.sup.is_some() || may_refer_to_others(dwarf, header.debug_abbrev_offset().0)? {
        return Ok(None);
    }
    let mut rest = *dwarf.debug_info.reader();
    rest.skip(offset.0)?;
    let unit = rest.split(header.length_including_self())?;
    let alone = Dwarf {
        debug_info: unit.into(),
        debug_abbrev: dwarf.debug_abbrev,
        debug_addr: dwarf.debug_addr,
        debug_line: dwarf.debug_line,
        debug_line_str: dwarf.debug_line_str,
        debug_str: dwarf.debug_str,
        debug_str_offsets: dwarf.debug_str_offsets,
        ranges: dwarf.ranges,
        ..Dwarf::default()
    };
    Context::from_dwarf(alone).map(Some)
}

/// Whether an abbreviation table has a form that points outside its unit. gimli's parsed table
/// cannot be listed, so this reads the raw one.
fn may_refer_to_others(dwarf: &Dwarf<Slice>, table: usize) -> gimli::Result<bool> {
    let mut input = *dwarf.debug_abbrev.reader();
    input.skip(table)?;
    while !input.is_empty() && input.read_uleb128()? != 0 {
        let (_tag, _has_children) = (input.read_uleb128()?, input.read_u8()?);
        loop {
            match (
                input.read_uleb128()?,
                gimli::DwForm(input.read_uleb128_u16()?),
            ) {
                (0, gimli::DW_FORM_null) => break,
                (_, gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect) => return Ok(true),
                (_, gimli::DW_FORM_implicit_const) => input.skip_leb128()?,
                _ => {}
            }
        }
    }
    Ok(false)
}
