//! Which parameter or local is in a register or a stack slot, at each address of a function.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, Expression, Operation, UnitOffset, UnitRef};

use super::entries::{self, Entry, OtherUnits};
use super::slice::Slice;
use crate::fde::FrameAddress;
use crate::intervals::{Intervals, Span};

/// Where a variable can be. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VariableLocation {
    /// In a register.
    Register(u16),
    /// In memory, at a distance from the address in a register.
    Memory {
        /// The register.
        base: u16,
        /// The distance.
        displacement: i64,
    },
}

/// The simple forms of a DWARF location.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum DwarfLocation {
    Plain(VariableLocation),
    /// At this distance from the function's frame base.
    Frame(i64),
    /// At the canonical frame address, which only the unwind tables can place.
    CallFrame,
}

/// The function, a block in it, or an inlined call.
struct Scope {
    ranges: Vec<Range<u64>>,
    depth: usize,
}

struct Variable {
    name: String,
    scope: usize,
}

/// The variables of one function.
#[derive(Default)]
pub struct Variables {
    scopes: Vec<Scope>,
    variables: Vec<Variable>,
    by_location: HashMap<DwarfLocation, Intervals<usize>>,
    frame_base: Intervals<FrameAddress>,
}

impl Variables {
    /// `call_frames` gives the function's canonical frame addresses, if they are needed.
    pub(super) fn read(
        unit: UnitRef<'_, Slice>,
        function: UnitOffset,
        others: &mut OtherUnits,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Self> {
        let mut found = Self::default();
        let mut by_location = HashMap::<DwarfLocation, Vec<Span<usize>>>::default();
        // The depth and the scope of each entry around the current one that has code.
        let mut open: Vec<(usize, usize)> = Vec::new();
        entries::walk(unit, function, |entry, depth| {
            open.truncate(open.partition_point(|&(outer, _)| outer < depth));
            match (entry.tag(), open.last()) {
                (gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable, Some(&(_, scope))) => {
                    let ranges = &found.scopes[scope].ranges;
                    let found_at = locations(unit, entry.attr_value(gimli::DW_AT_location), ranges);
                    if !found_at.is_empty()
                        && let Some(name) = others.name(unit, entry)
                    {
                        let value = found.variables.len();
                        found
                            .variables
                            .push(Variable { name: name.to_string_lossy().into(), scope });
                        for (Range { start, end }, location) in found_at {
                            by_location.entry(location).or_default().push(Span {
                                start,
                                end,
                                value,
                            });
                        }
                    }
                }
                (
                    gimli::DW_TAG_subprogram
                    | gimli::DW_TAG_lexical_block
                    | gimli::DW_TAG_inlined_subroutine,
                    _,
                ) => {
                    let ranges = ranges_of(unit, entry);
                    if depth == 0 {
                        found.frame_base = frame_base(unit, entry, &ranges, call_frames).into();
                    }
                    open.push((depth, found.scopes.len()));
                    found.scopes.push(Scope { ranges, depth });
                }
                _ => {}
            }
        })?;
        found.by_location =
            by_location.into_iter().map(|(location, spans)| (location, spans.into())).collect();
        Some(found)
    }

    /// The variable in a location when the instruction at `address` is about to run.
    ///
    /// A value that is passed down through inlined calls has a name in each. The one that the
    /// instruction's own source line would use is the innermost that is in scope.
    pub fn at(&self, address: u64, location: VariableLocation) -> Option<&str> {
        let in_frame = match location {
            VariableLocation::Register(_) => None,
            VariableLocation::Memory { base, displacement } => {
                let frame = self.frame_base.covering(address).find(|it| it.value.register == base);
                frame.map(|frame| {
                    DwarfLocation::Frame(displacement.wrapping_sub(frame.value.offset))
                })
            }
        };
        let found_at = [Some(DwarfLocation::Plain(location)), in_frame].into_iter().flatten();
        let spans = found_at
            .filter_map(|location| self.by_location.get(&location))
            .flat_map(|it| it.covering(address));
        let best = spans.map(|span| &self.variables[span.value]).max_by_key(|variable| {
            let Scope { ranges, depth } = &self.scopes[variable.scope];
            let is_in_scope = ranges.iter().any(|range| range.contains(&address));
            (is_in_scope, if is_in_scope { *depth } else { usize::MAX - depth })
        });
        Some(&best?.name)
    }
}

fn ranges_of(unit: UnitRef<'_, Slice>, entry: &Entry) -> Vec<Range<u64>> {
    let mut ranges = unit.die_ranges(entry).ok();
    std::iter::from_fn(|| ranges.as_mut()?.next().ok()?).map(|it| it.begin..it.end).collect()
}

fn frame_base(
    unit: UnitRef<'_, Slice>,
    function: &Entry,
    ranges: &[Range<u64>],
    call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
) -> Vec<Span<FrameAddress>> {
    let mut spans = Vec::new();
    for (range, location) in locations(unit, function.attr_value(gimli::DW_AT_frame_base), ranges) {
        let (register, offset) = match location {
            DwarfLocation::CallFrame => return call_frames(),
            DwarfLocation::Plain(VariableLocation::Register(register)) => (register, 0),
            DwarfLocation::Plain(VariableLocation::Memory { base, displacement }) => {
                (base, displacement)
            }
            DwarfLocation::Frame(_) => continue,
        };
        let value = FrameAddress { register, offset };
        spans.push(Span { start: range.start, end: range.end, value });
    }
    spans
}

/// A single location is valid throughout `scope`, and a location list has its own ranges.
fn locations(
    unit: UnitRef<'_, Slice>,
    attribute: Option<AttributeValue<Slice>>,
    scope: &[Range<u64>],
) -> Vec<(Range<u64>, DwarfLocation)> {
    let mut found = Vec::new();
    let Some(attribute) = attribute else { return found };
    if let Some(expression) = attribute.exprloc_value() {
        pieces(unit, expression, |location| {
            found.extend(scope.iter().map(|it| (it.clone(), location)))
        });
    } else if let Ok(Some(mut list)) = unit.attr_locations(attribute) {
        while let Ok(Some(entry)) = list.next() {
            pieces(unit, entry.data, |location| {
                found.push((entry.range.begin..entry.range.end, location))
            });
        }
    }
    found
}

/// Gives the location of each piece of a variable. A piece that takes several operations is a value
/// computed from others, which no operand holds.
fn pieces(
    unit: UnitRef<'_, Slice>,
    expression: Expression<Slice>,
    mut add: impl FnMut(DwarfLocation),
) {
    let mut operations = expression.operations(unit.encoding());
    let (mut location, mut is_first) = (None, true);
    loop {
        location = match operations.next() {
            Err(_) => return,
            Ok(None) => return location.into_iter().for_each(add),
            Ok(Some(Operation::Piece { .. })) => {
                location.take().into_iter().for_each(&mut add);
                is_first = true;
                continue;
            }
            Ok(Some(_)) if !std::mem::take(&mut is_first) => None,
            Ok(Some(Operation::Register { register })) => {
                Some(DwarfLocation::Plain(VariableLocation::Register(register.0)))
            }
            Ok(Some(Operation::RegisterOffset { register, offset, .. })) => {
                Some(DwarfLocation::Plain(VariableLocation::Memory {
                    base: register.0,
                    displacement: offset,
                }))
            }
            Ok(Some(Operation::FrameOffset { offset })) => Some(DwarfLocation::Frame(offset)),
            Ok(Some(Operation::CallFrameCFA)) => Some(DwarfLocation::CallFrame),
            Ok(Some(_)) => None,
        };
    }
}
