//! Opens compilation units on demand.
//!
//! addr2line reads the abbreviations and line header of every unit before its first answer,
//! which for the thousands of units in libc costs more than all the lookups. So where
//! `.debug_aranges` says which unit holds an address, and that unit refers to no other, addr2line
//! is shown that unit alone. This also confines damage to the unit that has it.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use addr2line::{Context, LookupResult};
use foldhash::HashMap;
use gimli::{DebugInfoOffset, Dwarf, Reader, Section, UnitType};
use rayon::prelude::*;

use super::slice::Slice;
use crate::intervals::{Intervals, Span};

/// Threads share it, so that each unit is parsed once.
pub struct Units {
    dwarf: Arc<Dwarf<Slice>>,
    ranges: Intervals<DebugInfoOffset>,
    /// The units that `.debug_aranges` describes.
    listed: HashMap<DebugInfoOffset, ListedUnit>,
    lists_every_unit: OnceLock<bool>,
}

#[derive(Default)]
struct ListedUnit {
    /// The size of its largest function that the linker discarded. Those are left at address 0,
    /// where they may overlap live code and give it wrong lines.
    discarded: u64,
    /// `None` for a unit that refers to other units. A context parses as it is used, so it needs a
    /// lock.
    context: OnceLock<gimli::Result<Option<Mutex<Context<Slice>>>>>,
}

/// A context of all units, for those that cannot be opened alone. Each thread has its own, since a
/// lock on it would let only one of them work.
pub type AllUnits = Option<gimli::Result<Context<Slice>>>;

impl Units {
    pub fn new(dwarf: Dwarf<Slice>) -> Self {
        let (mut spans, mut listed) = (Vec::new(), HashMap::<_, ListedUnit>::default());
        let mut headers = dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let value = header.debug_info_offset();
            let unit = listed.entry(value).or_default();
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                if entry.address() == 0 {
                    unit.discarded = entry.length().max(unit.discarded);
                } else {
                    spans.push(Span { start: entry.address(), end: entry.range().end, value });
                }
            }
        }
        Self {
            dwarf: Arc::new(dwarf),
            ranges: spans.into(),
            listed,
            lists_every_unit: OnceLock::new(),
        }
    }

    /// Every unit that has a copy of an inline function lists the address of the copy that the
    /// linker kept. That copy is the first unit's.
    fn unit_at(&self, address: u64) -> Option<DebugInfoOffset> {
        self.ranges.covering(address).map(|span| span.value).min()
    }

    fn context_of(&self, unit: DebugInfoOffset) -> gimli::Result<Option<&Mutex<Context<Slice>>>> {
        let open = || Ok(open_single_unit(&self.dwarf, unit)?.map(Mutex::new));
        self.listed[&unit].context.get_or_init(open).as_ref().map(Option::as_ref).map_err(|it| *it)
    }

    /// Parses the units and functions that hold these addresses, on all cores.
    pub fn prepare(&self, addresses: impl Iterator<Item = u64>) {
        const MIN_UNITS: usize = 8;

        let mut wanted = HashMap::<_, Vec<u64>>::default();
        for address in addresses {
            let is_new = |unit: &DebugInfoOffset| self.listed[unit].context.get().is_none();
            if let Some(unit) = self.unit_at(address).filter(is_new) {
                wanted.entry(unit).or_default().push(address);
            }
        }
        if wanted.len() < MIN_UNITS {
            return;
        }
        wanted.into_par_iter().for_each(|(unit, addresses)| {
            let Ok(Some(context)) = self.context_of(unit) else { return };
            let context = context.lock().unwrap_or_else(PoisonError::into_inner);
            // The context keeps what a lookup parses. Split units are left to the real lookup.
            for address in addresses {
                if let LookupResult::Load { .. } = context.find_frames(address) {
                    break;
                }
            }
        });
    }

    /// Calls `read` with the context that describes an address, if there is one.
    pub fn with_context<T>(
        &self,
        address: u64,
        all_units: &mut AllUnits,
        read: impl FnOnce(&Context<Slice>) -> T,
    ) -> gimli::Result<Option<T>> {
        let is_complete = || lists_every_unit(&self.dwarf, &self.listed);
        match self.unit_at(address) {
            Some(unit) if address < self.listed[&unit].discarded => return Ok(None),
            Some(unit) => {
                if let Some(context) = self.context_of(unit)? {
                    return Ok(Some(read(&context.lock().unwrap_or_else(PoisonError::into_inner))));
                }
            }
            None if *self.lists_every_unit.get_or_init(is_complete) => return Ok(None),
            None => {}
        }
        let context = all_units.get_or_insert_with(|| Context::from_arc_dwarf(self.dwarf.clone()));
        context.as_ref().map(|context| Some(read(context))).map_err(|error| *error)
    }
}

/// Clang writes no `.debug_aranges` by default, and its objects may be linked with GCC's.
fn lists_every_unit(dwarf: &Dwarf<Slice>, listed: &HashMap<DebugInfoOffset, ListedUnit>) -> bool {
    let mut units = dwarf.units();
    loop {
        match units.next() {
            Ok(Some(unit)) => {
                let may_have_code =
                    matches!(unit.type_(), UnitType::Compilation | UnitType::Skeleton(_));
                if may_have_code
                    && unit.debug_info_offset().is_some_and(|offset| !listed.contains_key(&offset))
                {
                    return false;
                }
            }
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn open_single_unit(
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
        locations: dwarf.locations,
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
            match (input.read_uleb128()?, gimli::DwForm(input.read_uleb128_u16()?)) {
                (0, gimli::DW_FORM_null) => break,
                (_, gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect) => return Ok(true),
                (_, gimli::DW_FORM_implicit_const) => input.skip_leb128()?,
                _ => {}
            }
        }
    }
    Ok(false)
}
