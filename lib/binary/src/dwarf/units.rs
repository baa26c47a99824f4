//! Opens compilation units on demand.
//!
//! addr2line reads the abbreviations and line header of every unit before its first answer,
//! which for the thousands of units in libc costs more than all the lookups. So where
//! `.debug_aranges` says which unit holds an address, and that unit refers to no other, addr2line
//! is shown that unit alone. This also confines damage to the unit that has it.

use std::sync::{Arc, Mutex};
use std::thread;

use addr2line::{Context, LookupResult};
use foldhash::HashMap;
use gimli::{DebugInfoOffset, Dwarf, Reader, Section, UnitType};

use super::slice::Slice;
use crate::intervals::{Intervals, Span};

pub struct Units {
    dwarf: Arc<Dwarf<Slice>>,
    ranges: Intervals<DebugInfoOffset>,
    /// The units that `.debug_aranges` describes, each with the size of its largest function that
    /// the linker discarded. Those are left at address 0, where they may overlap live code and
    /// give it wrong lines.
    listed: HashMap<DebugInfoOffset, u64>,
    lists_every_unit: Option<bool>,
    /// `None` for a unit that refers to other units.
    single: HashMap<DebugInfoOffset, gimli::Result<Option<Context<Slice>>>>,
    all_units: Option<gimli::Result<Context<Slice>>>,
}

impl Units {
    pub fn new(dwarf: Dwarf<Slice>) -> Self {
        let (mut spans, mut listed) = (Vec::new(), HashMap::default());
        let mut headers = dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let value = header.debug_info_offset();
            let discarded = listed.entry(value).or_insert(0);
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                if entry.address() == 0 {
                    *discarded = entry.length().max(*discarded);
                } else {
                    spans.push(Span { start: entry.address(), end: entry.range().end, value });
                }
            }
        }
        Self {
            dwarf: Arc::new(dwarf),
            ranges: spans.into(),
            listed,
            lists_every_unit: None,
            single: HashMap::default(),
            all_units: None,
        }
    }

    /// Every unit that has a copy of an inline function lists the address of the copy that the
    /// linker kept. That copy is the first unit's.
    fn unit_at(&self, address: u64) -> Option<DebugInfoOffset> {
        self.ranges.covering(address).map(|span| span.value).min()
    }

    /// Parses the units and functions that hold these addresses, on all cores.
    pub fn prepare(&mut self, addresses: impl Iterator<Item = u64>) {
        const UNITS_PER_THREAD: usize = 4;

        let mut wanted = HashMap::<_, Vec<u64>>::default();
        for address in addresses {
            if let Some(unit) = self.unit_at(address).filter(|unit| !self.single.contains_key(unit))
            {
                wanted.entry(unit).or_default().push(address);
            }
        }
        if wanted.len() < 2 * UNITS_PER_THREAD {
            return;
        }
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(wanted.len() / UNITS_PER_THREAD);
        let (dwarf, queue, opened) =
            (&*self.dwarf, Mutex::new(wanted.into_iter()), Mutex::new(&mut self.single));
        let work = || {
            while let Some((unit, addresses)) = queue.lock().ok().and_then(|mut queue| queue.next())
            {
                let context = open_single_unit(dwarf, unit);
                if let Ok(Some(context)) = &context {
                    // The context keeps what a lookup parses. Split units wait for the real one.
                    for address in addresses {
                        if let LookupResult::Load { .. } = context.find_frames(address) {
                            break;
                        }
                    }
                }
                if let Ok(mut opened) = opened.lock() {
                    opened.insert(unit, context);
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // Whatever a thread that cannot start would have done, this one does.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
    }

    pub fn context_for(&mut self, address: u64) -> gimli::Result<Option<&Context<Slice>>> {
        match self.unit_at(address) {
            Some(unit) if self.listed.get(&unit).is_some_and(|&discarded| address < discarded) => {
                return Ok(None);
            }
            Some(unit) => {
                match self.single.entry(unit).or_insert_with(|| open_single_unit(&self.dwarf, unit))
                {
                    Ok(Some(context)) => return Ok(Some(context)),
                    Ok(None) => {}
                    Err(error) => return Err(*error),
                }
            }
            None => {
                if *self
                    .lists_every_unit
                    .get_or_insert_with(|| lists_every_unit(&self.dwarf, &self.listed))
                {
                    return Ok(None);
                }
            }
        }
        let all_units =
            self.all_units.get_or_insert_with(|| Context::from_arc_dwarf(self.dwarf.clone()));
        all_units.as_ref().map(Some).map_err(|error| *error)
    }
}

/// Clang writes no `.debug_aranges` by default, and its objects may be linked with GCC's.
fn lists_every_unit(dwarf: &Dwarf<Slice>, listed: &HashMap<DebugInfoOffset, u64>) -> bool {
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
