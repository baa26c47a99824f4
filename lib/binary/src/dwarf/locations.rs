//! Reads the simple forms of DWARF's location expressions.

use std::ops::Range;

use gimli::{AttributeValue, Expression, Operation, UnitRef};

use super::sections::Slice;

/// Where a variable can be. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DwarfLocation {
    Plain(VariableLocation),
    /// At this distance from the function's frame base.
    Frame(i64),
    /// At the canonical frame address, which only the unwind tables can place.
    CallFrame,
}

/// A variable, or some of its bytes, in one location.
#[derive(Clone, Copy)]
pub struct Piece {
    pub location: DwarfLocation,
    /// Within the variable.
    pub offset: u64,
    /// `None` for all of it.
    pub size: Option<u64>,
    /// What must be added to a register to give its value.
    pub addend: i64,
}

/// A single location is valid throughout `scope`, and a location list has its own ranges.
pub fn add_locations(
    unit: UnitRef<'_, Slice>,
    attribute: Option<AttributeValue<Slice>>,
    scope: &[Range<u64>],
    found: &mut Vec<(Range<u64>, Piece)>,
) {
    let Some(attribute) = attribute else { return };
    if let Some(expression) = attribute.exprloc_value() {
        pieces(unit, expression, |piece| found.extend(scope.iter().map(|it| (it.clone(), piece))));
    } else if let Ok(Some(mut list)) = unit.attr_locations(attribute) {
        while let Ok(Some(entry)) = list.next() {
            pieces(unit, entry.data, |piece| {
                found.push((entry.range.begin..entry.range.end, piece))
            });
        }
    }
}

/// Gives each piece of a variable but those that are computed from several values.
fn pieces(unit: UnitRef<'_, Slice>, expression: Expression<Slice>, mut add: impl FnMut(Piece)) {
    use DwarfLocation::{CallFrame, Frame, Plain};
    use VariableLocation::{Memory, Register};
    let mut operations = expression.operations(unit.encoding());
    let (mut found, mut is_first, mut offset) = (None, true, 0u64);
    loop {
        let piece = |size| move |(location, addend)| Piece { location, offset, size, addend };
        found = match (operations.next(), found) {
            (Err(_), _) => return,
            (Ok(None), _) => return found.map(piece(None)).into_iter().for_each(add),
            (Ok(Some(Operation::Piece { size_in_bits, .. })), _) => {
                found.map(piece(Some(size_in_bits / 8))).into_iter().for_each(&mut add);
                (is_first, offset) = (true, offset.wrapping_add(size_in_bits / 8));
                None
            }
            (Ok(Some(Operation::StackValue)), Some((Plain(Memory { base, displacement }), _))) => {
                Some((Plain(Register(base)), displacement))
            }
            (Ok(Some(_)), _) if !std::mem::take(&mut is_first) => None,
            (Ok(Some(Operation::Register { register })), _) => {
                Some((Plain(Register(register.0)), 0))
            }
            (Ok(Some(Operation::RegisterOffset { register, offset, .. })), _) => {
                Some((Plain(Memory { base: register.0, displacement: offset }), 0))
            }
            (Ok(Some(Operation::FrameOffset { offset })), _) => Some((Frame(offset), 0)),
            (Ok(Some(Operation::CallFrameCFA)), _) => Some((CallFrame, 0)),
            (Ok(Some(_)), _) => None,
        };
    }
}
