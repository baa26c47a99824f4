//! Looks up frames, variables and inlined functions.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use foldhash::HashMap;
use gimli::{UnitOffset, UnitRef};

use super::entries::{self, OtherUnits};
use super::shared::SharedDwarf;
use super::slice::Slice;
use super::units::AllUnits;
use super::variables::Variables;
use crate::demangle::NameStyle;
use crate::fde::FrameAddress;
use crate::intervals::Span;
use crate::location::SourceFrame;

/// One thread's reader of an object's DWARF.
pub struct DebugInfo {
    names: NameCache,
    others: OtherUnits,
    all_units: AllUnits,
    /// The answer to the last lookup.
    frames: Vec<FrameIds>,
    /// The innermost frame of the addresses that follow, a line table row at a time, each with the
    /// row's end.
    rows: VecDeque<(u64, FrameIds)>,
    /// Owns what the fields above borrow, so it comes last, to be dropped last.
    shared: Arc<SharedDwarf>,
}

/// A [`SourceFrame`] whose names are ids in a [`NameCache`].
#[derive(Clone, Copy, PartialEq, Eq)]
struct FrameIds {
    function: Option<u32>,
    file: Option<u32>,
    line: Option<u32>,
}

/// The frames of each of a list of addresses. Neighbours that have the same frames share them.
#[derive(Default)]
pub struct FrameTable {
    frames: Vec<SourceFrame>,
    ranges: Vec<Range<usize>>,
}

impl FrameTable {
    /// The frames of the address with this index, innermost first.
    pub fn get(&self, index: usize) -> &[SourceFrame] {
        self.ranges.get(index).map_or(&[], |range| &self.frames[range.clone()])
    }
}

impl DebugInfo {
    pub fn new(shared: Arc<SharedDwarf>, style: NameStyle) -> Self {
        let names = NameCache::new(style);
        let (others, frames, rows) = Default::default();
        Self { names, others, all_units: None, frames, rows, shared }
    }

    pub fn prepare(&self, addresses: impl Iterator<Item = u64>) {
        self.shared.catch_panic(|| self.shared.units.prepare(addresses));
    }

    /// Innermost first.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        self.look_up(address, None);
        self.frames.iter().map(|&frame| self.names.frame(frame)).collect()
    }

    /// The frames at each address of a function, in ascending order. If `outermost` is given, it
    /// names the real function.
    ///
    /// Only the line can change between the boundaries of inlined calls, which `variables` knows.
    /// So one search and the line table's next rows answer for all the addresses in between.
    pub fn frame_table(
        &mut self,
        addresses: impl Iterator<Item = u64>,
        variables: &Variables,
        outermost: Option<&Arc<str>>,
    ) -> FrameTable {
        let (mut table, mut previous, mut range) = (FrameTable::default(), Vec::new(), 0..0);
        table.ranges.reserve(addresses.size_hint().0);
        table.frames.reserve(addresses.size_hint().0);
        self.rows.clear();
        for address in addresses {
            while self.rows.pop_front_if(|(end, _)| *end <= address).is_some() {}
            match self.rows.front() {
                Some(&(_, innermost)) => self.frames[0] = innermost,
                None => self.look_up(address, variables.same_calls_until(address)),
            }
            if self.frames != previous {
                range = table.frames.len()..table.frames.len() + self.frames.len();
                table.frames.extend(self.frames.iter().map(|&frame| self.names.frame(frame)));
                if let (Some(real), Some(name)) =
                    (table.frames[range.clone()].last_mut(), outermost)
                {
                    real.function = Some(name.clone());
                }
                previous.clone_from(&self.frames);
            }
            table.ranges.push(range.clone());
        }
        table
    }

    /// The variables of the function at an address.
    pub fn variables(
        &mut self,
        address: u64,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Variables> {
        let Self { shared, all_units, others, .. } = self;
        with_function(shared, all_units, address, |unit, function| {
            Variables::read(unit, function, others, call_frames)
        })
    }

    /// The names of the functions that were inlined into the one at an address.
    pub fn inlined(&mut self, address: u64) -> Option<Vec<Arc<str>>> {
        let Self { shared, all_units, others, names, .. } = self;
        with_function(shared, all_units, address, |unit, function| {
            let mut inlined = Vec::new();
            entries::walk(unit, function, |entry, _| {
                if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                    let id = others.name(unit, entry).map(|raw| names.function(raw));
                    inlined.extend(id.map(|id| names.get(id)));
                }
            })?;
            Some(inlined)
        })
    }

    /// Fills `self.frames`, and `self.rows` up to `end`. Damage gives no frames rather than some,
    /// since a truncated chain would report an inlined function's line as the real function's.
    fn look_up(&mut self, address: u64, end: Option<u64>) {
        let Self { shared, all_units, names, frames, rows, .. } = self;
        frames.clear();
        let read = || {
            let found = shared.units.with_context(address, all_units, |context| {
                let mut found = shared.find_frames(context, address)?;
                while let Some(frame) = found.next()? {
                    let location = frame.location.as_ref();
                    frames.push(FrameIds {
                        function: frame.function.map(|function| names.function(function.name)),
                        file: location.and_then(|it| it.file).map(|file| names.file(file)),
                        line: location.and_then(|it| it.line).filter(|&line| line != 0),
                    });
                }
                if let (Some(end), Some(&innermost)) = (end, frames.first()) {
                    add_rows(context, address..end, innermost, names, rows);
                }
                Ok(())
            });
            found.and_then(Option::transpose).inspect_err(|error| shared.warn(error)).ok()
        };
        if shared.catch_panic(read).flatten().is_none() {
            frames.clear();
            rows.clear();
        }
    }
}

/// Adds the line table's rows for a range whose first address has the frame `first`. It stops at a
/// gap, and adds nothing if the rows are those of another unit that claims the same addresses.
fn add_rows(
    context: &Context<Slice>,
    range: Range<u64>,
    first: FrameIds,
    names: &mut NameCache,
    rows: &mut VecDeque<(u64, FrameIds)>,
) {
    let found = context.find_location_range(range.start, range.end);
    for (start, length, location) in found.into_iter().flatten() {
        let (file, line) =
            (location.file.map(|it| names.file(it)), location.line.filter(|&it| it != 0));
        let frame = FrameIds { file, line, ..first };
        let continues = match rows.back() {
            Some(&(end, _)) => start == end,
            None => start <= range.start && frame == first,
        };
        if !continues {
            break;
        }
        rows.push_back((start.saturating_add(length).min(range.end), frame));
    }
}

/// Calls `read` with the entry of the real function at an address.
fn with_function<T>(
    shared: &SharedDwarf,
    all_units: &mut AllUnits,
    address: u64,
    read: impl FnOnce(UnitRef<'_, Slice>, UnitOffset) -> Option<T>,
) -> Option<T> {
    let warn = |error: &gimli::Error| shared.warn(error);
    let found = shared.catch_panic(|| {
        shared.units.with_context(address, all_units, |context| {
            let mut frames = shared.find_frames(context, address).inspect_err(warn).ok()?;
            let real = std::iter::from_fn(|| frames.next().inspect_err(warn).ok()?).last()?;
            read(context.find_dwarf_and_unit(address).skip_all_loads()?, real.dw_die_offset?)
        })
    });
    found?.inspect_err(warn).ok()??
}

/// Demangles and allocates each distinct name once. The keys are the addresses and lengths of the
/// raw names, which stay in place as long as the debug info does. That saves hashing their text.
struct NameCache {
    style: NameStyle,
    names: Vec<Arc<str>>,
    functions: HashMap<(usize, usize), u32>,
    files: HashMap<(usize, usize), u32>,
}

impl NameCache {
    fn new(style: NameStyle) -> Self {
        Self { style, names: Vec::new(), functions: HashMap::default(), files: HashMap::default() }
    }

    fn function(&mut self, raw: Slice) -> u32 {
        *self.functions.entry((raw.as_ptr().addr(), raw.len())).or_insert_with(|| {
            self.names.push(self.style.format(&raw));
            self.names.len() as u32 - 1
        })
    }

    fn file(&mut self, path: &str) -> u32 {
        *self.files.entry((path.as_ptr().addr(), path.len())).or_insert_with(|| {
            self.names.push(path.into());
            self.names.len() as u32 - 1
        })
    }

    fn get(&self, id: u32) -> Arc<str> {
        self.names[id as usize].clone()
    }

    fn frame(&self, FrameIds { function, file, line }: FrameIds) -> SourceFrame {
        let [function, file] = [function, file].map(|id| id.map(|id| self.get(id)));
        SourceFrame { function, file, line }
    }
}
