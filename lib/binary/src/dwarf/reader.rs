//! Looks up frames, variables and inlined functions.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use gimli::UnitOffset;

use super::name_cache::{FrameIds, NameCache};
use super::outline::Subprogram;
use super::shared::{Description, SharedDwarf};
use super::types::TypeTable;
use super::unit::Unit;
use super::variables::Variables;
use crate::demangle::NameStyle;
use crate::fde::FrameAddress;
use crate::function::Function;
use crate::intervals::Span;
use crate::location::SourceFrame;

/// One thread's reader of an object's DWARF.
pub struct DebugInfo {
    names: NameCache,
    /// The answer to the last lookup.
    frames: Vec<FrameIds>,
    /// The innermost frame of the addresses that follow, a line table row at a time, each with the
    /// row's end.
    rows: VecDeque<(u64, FrameIds)>,
    shared: Arc<SharedDwarf>,
}

/// What the symbol table says about the function at an address.
#[derive(Clone, Copy, Default)]
pub struct KnownFunction<'a> {
    /// The part of it that holds the address.
    pub range: Option<&'a Range<u64>>,
    /// DWARF may have an internal alias (`__GI___libc_malloc`), or no name at all for assembly. The
    /// symbol is the same function, and has the better name.
    pub name: Option<&'a Arc<str>>,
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
        Self { names: NameCache::new(style), frames: Vec::new(), rows: VecDeque::new(), shared }
    }

    pub fn prepare(&self, addresses: impl Iterator<Item = u64>) {
        self.shared.prepare(addresses);
    }

    /// Innermost first.
    pub fn frames(&mut self, address: u64, known: KnownFunction<'_>) -> Vec<SourceFrame> {
        self.look_up(address, known, None);
        self.named_frames(known.name).collect()
    }

    /// The frames at each address of a function, in ascending order.
    ///
    /// Only the line can change between the boundaries of inlined calls, which `variables` knows.
    /// So one search and the line table's next rows answer for all the addresses in between.
    pub fn frame_table(
        &mut self,
        function: &Function,
        variables: &Variables,
        addresses: impl Iterator<Item = u64>,
    ) -> FrameTable {
        let (mut table, mut previous, mut range) = (FrameTable::default(), Vec::new(), 0..0);
        table.ranges.reserve(addresses.size_hint().0);
        table.frames.reserve(addresses.size_hint().0);
        let name = function.source_name.as_ref();
        self.rows.clear();
        for address in addresses {
            while self.rows.pop_front_if(|(end, _)| *end <= address).is_some() {}
            if let Some(&(_, innermost)) = self.rows.front() {
                self.frames[0] = innermost;
            } else {
                let range = function.parts.iter().find(|part| part.contains(&address));
                let end = variables.same_calls_until(address);
                self.look_up(address, KnownFunction { range, name }, end);
            }
            if self.frames != previous {
                range = table.frames.len()..table.frames.len() + self.frames.len();
                table.frames.extend(self.named_frames(name));
                previous.clone_from(&self.frames);
            }
            table.ranges.push(range.clone());
        }
        table
    }

    /// It also makes `function` the one at hand for `types`.
    pub fn variables(
        function: &Function,
        types: &mut TypeTable<'_>,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Variables> {
        let found = subprogram(types.dwarf?, function);
        types.unit = found.map(|it| it.0);
        let (unit, subprogram) = found?;
        Variables::read(types, unit, subprogram.offset, call_frames)
    }

    /// The names of the functions that were inlined into one.
    pub fn inlined(&mut self, function: &Function) -> Option<Vec<Arc<str>>> {
        let Self { shared, names, .. } = self;
        let (unit, subprogram) = subprogram(shared, function)?;
        let calls = subprogram.calls(unit.get()).ok()?.all.iter();
        let name = |offset| names.function(&shared.units, unit, offset).map(|id| names.get(id));
        Some(calls.map(|call| call.offset).filter_map(name).collect())
    }

    fn named_frames(&self, real: Option<&Arc<str>>) -> impl Iterator<Item = SourceFrame> {
        self.frames.iter().enumerate().map(move |(depth, &frame)| match real {
            Some(name) if depth + 1 == self.frames.len() => {
                SourceFrame { function: Some(name.clone()), ..self.names.frame(frame) }
            }
            _ => self.names.frame(frame),
        })
    }

    /// Fills `self.frames`, and `self.rows` up to `end`. Damage gives no frames rather than some,
    /// since a truncated chain would report an inlined function's line as the real function's.
    fn look_up(&mut self, address: u64, known: KnownFunction<'_>, end: Option<u64>) {
        self.frames.clear();
        if let Err(error) = self.try_look_up(address, known, end) {
            self.shared.warn(error);
        }
    }

    fn try_look_up(
        &mut self,
        address: u64,
        known: KnownFunction<'_>,
        end: Option<u64>,
    ) -> gimli::Result<()> {
        let Self { shared, names, frames, rows } = self;
        let Some(Description { unit, sequence, entries, function }) =
            shared.describe(address, known.range)?
        else {
            return Ok(());
        };
        let calls = function.map(|it| it.calls(entries.get())).transpose()?;
        let mut frame = |entry: Option<UnitOffset>, file: Option<u32>, line| FrameIds {
            function: entry.and_then(|entry| names.function(&shared.units, entries, entry)),
            file: file.and_then(|file| names.file(unit, file)),
            line,
        };
        let mut following = sequence.into_iter().flat_map(|it| it.rows_from(address)).peekable();
        let (mut file, mut line) =
            following.peek().map_or((None, 0), |(it, _)| (Some(it.file), it.line));
        for call in calls.into_iter().flat_map(|it| it.at(address)) {
            frames.push(frame(Some(call.offset), file, line));
            (file, line) = (call.file, call.line);
        }
        frames.push(frame(
            function.filter(|_| known.name.is_none()).map(|it| it.offset),
            file,
            line,
        ));
        if let Some(end) = end {
            for (row, row_end) in following.take_while(|(row, _)| row.address < end) {
                let located = frame(None, Some(row.file), row.line);
                rows.push_back((
                    row_end.min(end),
                    FrameIds { function: frames[0].function, ..located },
                ));
            }
        }
        Ok(())
    }
}

/// The entry of a function, and the unit that has it.
fn subprogram<'a>(
    shared: &'a SharedDwarf,
    function: &Function,
) -> Option<(&'a Unit, &'a Subprogram)> {
    let found = shared.describe(function.entry(), function.parts.first());
    let found = found.inspect_err(|error| shared.warn(error)).ok()??;
    Some((found.entries, found.function?))
}
