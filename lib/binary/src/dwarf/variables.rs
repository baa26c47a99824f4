//! Which parameter or local is in a register or a stack slot, at each address of a function.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, Expression, Operation, UnitOffset, UnitRef};

use super::entries::Entry;
use super::sections::Slice;
use super::unit::Unit;
use super::units::Units;
use super::walk::{Die, walk};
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
    /// A part of [`Variables::ranges`].
    ranges: Range<usize>,
    depth: usize,
}

struct Variable {
    /// A part of [`Variables::names`].
    name: Range<usize>,
    scope: usize,
}

/// The variables of one function.
#[derive(Default)]
pub struct Variables {
    ranges: Vec<Range<u64>>,
    names: String,
    scopes: Vec<Scope>,
    variables: Vec<Variable>,
    by_location: HashMap<DwarfLocation, Intervals<usize>>,
    frame_base: Intervals<FrameAddress>,
    /// Where a range of the function or of an inlined call starts or ends, sorted.
    call_boundaries: Vec<u64>,
}

impl Variables {
    /// `call_frames` gives the function's canonical frame addresses, if they are needed.
    pub(super) fn read(
        units: &Units,
        owner: &Unit,
        function: UnitOffset,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Self> {
        let (mut found, unit) = (Self::default(), owner.get());
        let mut by_location = HashMap::<DwarfLocation, Vec<Span<usize>>>::default();
        // The depth and the scope of each entry around the current one that has code.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut found_at = Vec::new();
        walk(
            unit,
            function,
            |_| true,
            |entry, depth| {
                open.truncate(open.partition_point(|&(outer, _)| outer < depth));
                match (entry.tag(), open.last()) {
                    (
                        gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable,
                        Some(&(_, scope)),
                    ) => {
                        let ranges = &found.ranges[found.scopes[scope].ranges.clone()];
                        found_at.clear();
                        add_locations(
                            unit,
                            entry.attr_value(gimli::DW_AT_location),
                            ranges,
                            &mut found_at,
                        );
                        if !found_at.is_empty()
                            && let Some(name) =
                                Entry::new(units, owner, entry.offset()).and_then(Entry::name)
                        {
                            let (value, first) = (found.variables.len(), found.names.len());
                            found.names.push_str(&name.to_string_lossy());
                            found
                                .variables
                                .push(Variable { name: first..found.names.len(), scope });
                            for (Range { start, end }, location) in found_at.drain(..) {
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
                        let first = found.ranges.len();
                        found.ranges.extend(ranges_of(unit, entry));
                        let ranges = first..found.ranges.len();
                        if depth == 0 {
                            found.frame_base =
                                frame_base(unit, entry, &found.ranges[first..], call_frames).into();
                        }
                        if entry.tag() != gimli::DW_TAG_lexical_block {
                            let ends =
                                found.ranges[first..].iter().flat_map(|it| [it.start, it.end]);
                            found.call_boundaries.extend(ends);
                        }
                        open.push((depth, found.scopes.len()));
                        found.scopes.push(Scope { ranges, depth });
                    }
                    _ => {}
                }
                Ok(())
            },
        )
        .ok()?;
        found.by_location =
            by_location.into_iter().map(|(location, spans)| (location, spans.into())).collect();
        found.call_boundaries.sort_unstable();
        Some(found)
    }

    /// The end of the addresses from this one on that are in the same inlined calls. `None` outside
    /// the function.
    pub(super) fn same_calls_until(&self, address: u64) -> Option<u64> {
        let own = &self.ranges[self.scopes.first()?.ranges.clone()];
        own.iter().find(|range| range.contains(&address))?;
        let boundaries = &self.call_boundaries;
        boundaries.get(boundaries.partition_point(|&it| it <= address)).copied()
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
        let rank = |variable: &Variable| {
            let Scope { ranges, depth } = &self.scopes[variable.scope];
            let is_in_scope = self.ranges[ranges.clone()].iter().any(|it| it.contains(&address));
            (is_in_scope, if is_in_scope { *depth } else { usize::MAX - depth })
        };
        let mut best = None;
        for spans in found_at.filter_map(|location| self.by_location.get(&location)) {
            for variable in spans.covering(address).map(|span| &self.variables[span.value]) {
                if best.is_none_or(|best| rank(variable) >= rank(best)) {
                    best = Some(variable);
                }
            }
        }
        Some(&self.names[best?.name.clone()])
    }
}

fn ranges_of(unit: UnitRef<'_, Slice>, entry: &Die) -> impl Iterator<Item = Range<u64>> {
    let mut ranges = unit.die_ranges(entry).ok();
    std::iter::from_fn(move || ranges.as_mut()?.next().ok()?).map(|it| it.begin..it.end)
}

fn frame_base(
    unit: UnitRef<'_, Slice>,
    function: &Die,
    ranges: &[Range<u64>],
    call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
) -> Vec<Span<FrameAddress>> {
    let (mut spans, mut locations) = (Vec::new(), Vec::new());
    add_locations(unit, function.attr_value(gimli::DW_AT_frame_base), ranges, &mut locations);
    for (range, location) in locations {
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
fn add_locations(
    unit: UnitRef<'_, Slice>,
    attribute: Option<AttributeValue<Slice>>,
    scope: &[Range<u64>],
    found: &mut Vec<(Range<u64>, DwarfLocation)>,
) {
    let Some(attribute) = attribute else { return };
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
