//! Which parameter or local is in a register or a stack slot, at each address of a function.

use std::ops::Range;

use gimli::{UnitOffset, UnitRef};

use super::entries::Entry;
use super::locations::{DwarfLocation, Piece, VariableLocation, add_locations};
use super::sections::Slice;
use super::types::{Pointee, TypeId, TypeTable};
use super::unit::Unit;
use super::walk::{Die, walk};
use crate::fde::FrameAddress;
use crate::intervals::{Intervals, Span};

/// How many stack slots below an address may hold the variable that reaches up to it.
const MAX_SLOTS_BELOW: usize = 8;

/// The function, a block in it, or an inlined call.
struct Scope {
    /// A part of [`Variables::ranges`].
    ranges: Range<usize>,
    depth: usize,
}

/// A variable, or a piece of one.
struct Variable {
    /// A part of [`Variables::names`]. Empty if no operand holds just what it would name.
    name: Range<usize>,
    scope: usize,
    /// The first of its bytes, and how many they are.
    bytes: Option<(Pointee, u64)>,
    /// Where the register that holds it points.
    target: Option<Pointee>,
    /// The line that declares it, if it is one of the function's own locals in memory. Otherwise 0.
    line: u64,
}

/// The variables of one function.
#[derive(Default)]
pub struct Variables {
    ranges: Vec<Range<u64>>,
    names: String,
    scopes: Vec<Scope>,
    variables: Vec<Variable>,
    /// In the order of the locations.
    by_location: Vec<(DwarfLocation, Intervals<usize>)>,
    frame_base: Intervals<FrameAddress>,
    /// Where a range of the function or of an inlined call starts or ends, sorted.
    call_boundaries: Vec<u64>,
    /// The line of each call that was inlined into the function itself.
    call_lines: Intervals<u64>,
    /// The function's rows of the line table, if a variable has a line.
    lines: Intervals<u64>,
}

impl Variables {
    /// `call_frames` gives the function's canonical frame addresses, if they are needed.
    pub(super) fn read<'a>(
        types: &mut TypeTable<'a>,
        owner: &'a Unit,
        function: UnitOffset,
        call_frames: &dyn Fn() -> Vec<Span<FrameAddress>>,
    ) -> Option<Self> {
        let (mut found, unit, units) = (Self::default(), owner.get(), &types.dwarf?.units);
        // The depth and the scope of each entry around the current one that has code.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let (mut pieces, mut located) = (Vec::new(), Vec::new());
        let (mut call_depth, mut call_lines) = (None, Vec::new());
        let visit = |entry: &Die, depth| {
            call_depth = call_depth.filter(|&call| call < depth);
            open.truncate(open.partition_point(|&(outer, _)| outer < depth));
            match (entry.tag(), open.last()) {
                (gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable, Some(&(_, scope))) => {
                    let ranges = &found.ranges[found.scopes[scope].ranges.clone()];
                    pieces.clear();
                    add_locations(
                        unit,
                        entry.attr_value(gimli::DW_AT_location),
                        ranges,
                        &mut pieces,
                    );
                    if !pieces.is_empty()
                        && let Some(declared) =
                            types.variable(Entry::of(units, owner, entry.clone()))
                    {
                        let has_line = call_depth.is_none()
                            && entry.tag() == gimli::DW_TAG_variable
                            && pieces.iter().any(|it| is_in_memory(it.1.location));
                        let line = has_line.then(|| {
                            let mut origins = Entry::of(units, owner, entry.clone()).origins();
                            origins.find_map(|it| it.number(gimli::DW_AT_decl_line))
                        });
                        let place = (scope, line.flatten().unwrap_or(0));
                        found.add(declared, place, &mut pieces, types, &mut located);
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
                    let ranges = &found.ranges[first..];
                    if depth == 0 {
                        found.frame_base = frame_base(unit, entry, ranges, call_frames).into();
                    }
                    if entry.tag() != gimli::DW_TAG_lexical_block {
                        found
                            .call_boundaries
                            .extend(ranges.iter().flat_map(|it| [it.start, it.end]));
                    }
                    if entry.tag() == gimli::DW_TAG_inlined_subroutine && call_depth.is_none() {
                        call_depth = Some(depth);
                        let line = entry.attr_value(gimli::DW_AT_call_line);
                        let value = line.and_then(|it| it.udata_value()).unwrap_or(0);
                        call_lines.extend(ranges.iter().map(|it| Span {
                            start: it.start,
                            end: it.end,
                            value,
                        }));
                    }
                    open.push((depth, found.scopes.len()));
                    found.scopes.push(Scope { ranges: first..found.ranges.len(), depth });
                }
                _ => {}
            }
            Ok(())
        };
        walk(unit, function, |_| true, visit).ok()?;
        located.sort_by_key(|it| it.0);
        let by_location = located.chunk_by(|a, b| a.0 == b.0);
        let spans = |all: &[(_, Span<usize>)]| Vec::from_iter(all.iter().map(|it| it.1)).into();
        found.by_location = by_location.map(|all| (all[0].0, spans(all))).collect();
        found.call_boundaries.sort_unstable();
        if found.variables.iter().any(|it| it.line != 0) {
            let own = &found.ranges[found.scopes[0].ranges.clone()];
            (found.call_lines, found.lines) = (call_lines.into(), lines_in(owner, own).into());
        }
        Some(found)
    }

    fn add(
        &mut self,
        (name, declared): (Slice, Option<TypeId>),
        (scope, line): (usize, u64),
        pieces: &mut [(Range<u64>, Piece)],
        types: &mut TypeTable<'_>,
        located: &mut Vec<(DwarfLocation, Span<usize>)>,
    ) {
        let part = |(_, piece): &(Range<u64>, Piece)| (piece.offset, piece.size, piece.addend);
        pieces.sort_by_key(part);
        for pieces in pieces.chunk_by(|a, b| part(a) == part(b)) {
            let (offset, size, addend) = part(&pieces[0]);
            let members = match (declared, size) {
                _ if addend != 0 => None,
                (Some(declared), Some(size)) => types.piece_name(declared, offset, size),
                _ => (offset == 0).then(String::new),
            };
            let first = self.names.len();
            self.names.extend(members.iter().flat_map(|it| [name.to_string_lossy(), it.into()]));
            let start = declared.map(|object| Pointee { object, offset: offset as i64, stride: 0 });
            let target = start.and_then(|it| types.target(it)).map(|object| Pointee {
                object,
                offset: addend.wrapping_neg(),
                stride: 0,
            });
            let bytes = start.map(|it| (it, size.unwrap_or(types.size(it.object))));
            let value = self.variables.len();
            let name = first..self.names.len();
            self.variables.push(Variable { name, scope, bytes, target, line });
            located.extend(pieces.iter().map(|(Range { start, end }, piece)| {
                (piece.location, Span { start: *start, end: *end, value })
            }));
        }
    }

    /// The end of the addresses from this one on that are in the same inlined calls. `None` outside
    /// the function.
    pub(super) fn same_calls_until(&self, address: u64) -> Option<u64> {
        let own = &self.ranges[self.scopes.first()?.ranges.clone()];
        own.iter().find(|range| range.contains(&address))?;
        let boundaries = &self.call_boundaries;
        boundaries.get(boundaries.partition_point(|&it| it <= address)).copied()
    }

    /// A location, and the same one as a distance from the frame base.
    fn spellings(
        &self,
        address: u64,
        location: VariableLocation,
    ) -> impl Iterator<Item = DwarfLocation> {
        let in_frame = match location {
            VariableLocation::Register(_) => None,
            VariableLocation::Memory { base, displacement } => {
                let frame = self.frame_base.covering(address).find(|it| it.value.register == base);
                frame.map(|it| DwarfLocation::Frame(displacement.wrapping_sub(it.value.offset)))
            }
        };
        [Some(DwarfLocation::Plain(location)), in_frame].into_iter().flatten()
    }

    fn held_in(&self, address: u64, location: DwarfLocation) -> impl Iterator<Item = &Variable> {
        let index = self.by_location.binary_search_by_key(&location, |it| it.0).ok();
        let spans = index.into_iter().flat_map(move |it| self.by_location[it].1.covering(address));
        let held = spans.map(|span| &self.variables[span.value]);
        held.filter(move |it| !is_in_memory(location) || self.is_declared(it, address))
    }

    /// DWARF gives a stack slot to a variable for its whole block. Above its declaration, the
    /// compiler may use the slot for temporaries.
    fn is_declared(&self, variable: &Variable, address: u64) -> bool {
        let line = || self.call_lines.covering(address).chain(self.lines.covering(address)).next();
        variable.line == 0 || line().is_none_or(|it| it.value == 0 || it.value >= variable.line)
    }

    /// A value that is passed down through inlined calls has a name in each. The one that the
    /// instruction's own source line would use is the innermost that is in scope, which ranks highest.
    fn rank(&self, variable: &Variable, address: u64) -> (bool, usize) {
        let Scope { ranges, depth } = &self.scopes[variable.scope];
        let is_in_scope = self.ranges[ranges.clone()].iter().any(|it| it.contains(&address));
        (is_in_scope, if is_in_scope { *depth } else { usize::MAX - depth })
    }

    /// The variable in a location when the instruction at `address` is about to run.
    pub fn at(&self, address: u64, location: VariableLocation) -> Option<&str> {
        let held = self.spellings(address, location).flat_map(|it| self.held_in(address, it));
        let named = held.filter(|it| !it.name.is_empty());
        let best = named.max_by(|a, b| self.rank(a, address).cmp(&self.rank(b, address)))?;
        Some(&self.names[best.name.clone()])
    }

    /// Each register that holds a pointer, with the addresses at which it does.
    pub fn pointer_ranges(&self) -> Vec<(u16, Range<u64>)> {
        let mut ranges = Vec::new();
        for (location, spans) in &self.by_location {
            let DwarfLocation::Plain(VariableLocation::Register(register)) = *location else {
                break;
            };
            let pointers = spans.iter().filter(|it| self.variables[it.value].target.is_some());
            ranges.extend(pointers.map(|it| (register, it.start..it.end)));
        }
        ranges
    }

    /// Where a register points, going by its variables and by what was `followed` into it.
    ///
    /// Of two types, the one that holds the other says more. Otherwise there was a cast: the variable
    /// in the inner scope is believed, and within one scope neither is.
    pub fn pointee(
        &self,
        (address, register): (u64, u16),
        followed: Option<Pointee>,
        types: &mut TypeTable<'_>,
    ) -> Option<Pointee> {
        let location = DwarfLocation::Plain(VariableLocation::Register(register));
        let (mut best, mut is_in_doubt) = (followed.map(|it| (it, None)), false);
        for variable in self.held_in(address, location) {
            let Some(declared) = variable.target else { continue };
            let Some((known, owner)) = best else {
                best = Some((declared, Some(variable)));
                continue;
            };
            let is_in_step = known.object == declared.object
                && known.offset.abs_diff(declared.offset).is_multiple_of(types.size(known.object));
            // A `char *` says nothing against the type that it was cast from.
            let is_vague = types.is_aggregate(known.object) && !types.is_aggregate(declared.object);
            if is_in_step && (known.stride != 0 || known.offset == declared.offset)
                || is_vague
                || !is_in_step && types.contains(known, declared)
            {
                best = Some((known, owner.or(Some(variable))));
                continue;
            }
            let order = match owner.filter(|_| types.is_aggregate(known.object)) {
                Some(owner) if !types.contains(declared, known) => {
                    self.rank(variable, address).cmp(&self.rank(owner, address))
                }
                _ => std::cmp::Ordering::Greater,
            };
            is_in_doubt = order.is_eq() || is_in_doubt && order.is_lt();
            if order.is_gt() {
                best = Some((declared, Some(variable)));
            }
        }
        best.filter(|_| !is_in_doubt).map(|it| it.0)
    }

    /// The variable in memory that covers a distance from the address in a register.
    pub fn covering(&self, address: u64, base: u16, displacement: i64) -> Option<Pointee> {
        use DwarfLocation::{Frame, Plain};
        use VariableLocation::Memory;
        let distance = |from, to| match (from, to) {
            (Frame(from), Frame(to)) => Some(to.wrapping_sub(from)),
            (Plain(Memory { base: own, displacement }), Plain(Memory { displacement: to, .. })) => {
                (own == base).then(|| to.wrapping_sub(displacement))
            }
            _ => None,
        };
        let found = self.spellings(address, Memory { base, displacement }).flat_map(|wanted| {
            let below = &self.by_location[..self.by_location.partition_point(|it| it.0 <= wanted)];
            let below = below.iter().rev().take(MAX_SLOTS_BELOW);
            below.map_while(move |(location, spans)| Some((distance(*location, wanted)?, spans)))
        });
        let found = found.flat_map(|(distance, spans)| {
            spans.covering(address).filter_map(move |span| {
                let (start, size) = self.variables[span.value].bytes?;
                let at = Pointee { offset: start.offset.wrapping_add(distance), ..start };
                ((distance as u64) < size).then_some((at, (size, &self.variables[span.value])))
            })
        });
        let found = found.filter(|(_, (_, variable))| self.is_declared(variable, address));
        let order = |(size, variable): &(u64, &Variable)| (self.rank(variable, address).0, *size);
        found.max_by(|a, b| order(&a.1).cmp(&order(&b.1))).map(|it| it.0)
    }
}

fn is_in_memory(location: DwarfLocation) -> bool {
    !matches!(location, DwarfLocation::Plain(VariableLocation::Register(_)))
}

fn lines_in(unit: &Unit, ranges: &[Range<u64>]) -> Vec<Span<u64>> {
    let mut spans = Vec::new();
    for range in ranges {
        let sequence = unit.lines().ok().and_then(|it| it.sequence_at(range.start));
        let rows = sequence.into_iter().flat_map(|it| it.rows_from(range.start));
        let rows = rows.take_while(|it| it.0.address < range.end);
        spans.extend(rows.map(|(row, end)| Span {
            start: row.address,
            end,
            value: row.line.into(),
        }));
    }
    spans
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
    for (range, piece) in locations {
        let (register, offset) = match piece.location {
            DwarfLocation::CallFrame => return call_frames(),
            DwarfLocation::Plain(VariableLocation::Register(register)) => (register, piece.addend),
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
