//! What is known of a value on its way to an indirect jump.
//!
//! Compilers build such a jump from the same few operations, in many orders: check an index, scale
//! it, add a table's address, load an entry, and perhaps add a base. Each kind of value is one
//! stage.

/// The highest value of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    None,
    /// From a mask or the width of a type. The table may be shorter.
    AtMost(u32),
    /// From a comparison, so it is the table's last index.
    Checked(u32),
}

impl Bound {
    pub fn limit(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::AtMost(limit) | Self::Checked(limit) => Some(limit),
        }
    }

    pub fn is_checked(self) -> bool {
        matches!(self, Self::Checked(_))
    }

    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Checked(a), Self::Checked(b)) => Self::Checked(a.max(b)),
            _ => {
                self.limit().zip(other.limit()).map_or(Self::None, |(a, b)| Self::AtMost(a.max(b)))
            }
        }
    }
}

/// An entry leads to its own value, shifted left, plus `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JumpTable {
    pub start: u64,
    /// 0 in a table of pointers.
    pub base: u64,
    pub stride: u16,
    /// The size of an entry in bytes.
    pub width: u8,
    pub is_signed: bool,
    pub shift: u8,
    pub bound: Bound,
}

impl JumpTable {
    /// Its entries are signed, and nothing has been done to them yet.
    pub fn new(start: u64, stride: u16, width: u8, bound: Bound) -> Self {
        Self { start, base: 0, stride, width, is_signed: true, shift: 0, bound }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbstractValue {
    Constant(u64),
    /// Any number. Copies share a name, so that a check of one bounds them all.
    Number {
        name: Option<u32>,
        bound: Bound,
    },
    /// `start + stride * index`. The start is `None` once something unknown was added.
    Scaled {
        start: Option<u64>,
        stride: u16,
        bound: Bound,
    },
    Entry(JumpTable),
    /// An entry of some table.
    AnyEntry,
}

impl AbstractValue {
    pub const UNKNOWN: Self = Self::Number { name: None, bound: Bound::None };

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number { .. })
    }

    pub fn bound(self) -> Bound {
        match self {
            Self::Number { bound, .. } => bound,
            _ => Bound::None,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (value, Self::Constant(0)) => value,
            (Self::Constant(a), Self::Constant(b)) => Self::Constant(a.wrapping_add(b)),
            (Self::Scaled { start, stride, bound }, Self::Constant(constant))
            | (Self::Constant(constant), Self::Scaled { start, stride, bound }) => Self::Scaled {
                start: start.map(|start| start.wrapping_add(constant)),
                stride,
                bound,
            },
            (Self::Scaled { stride, bound, .. }, _) | (_, Self::Scaled { stride, bound, .. }) => {
                Self::Scaled { start: None, stride, bound }
            }
            (Self::Entry(table), Self::Constant(constant))
            | (Self::Constant(constant), Self::Entry(table)) => {
                Self::Entry(JumpTable { base: table.base.wrapping_add(constant), ..table })
            }
            _ => Self::UNKNOWN,
        }
    }

    /// A constant index counts as any index. It is mostly a loop's first, and the rest follow.
    pub fn times(self, factor: u16) -> Self {
        match self {
            _ if factor == 1 => self,
            Self::Scaled { start: Some(0), stride, bound } => stride
                .checked_mul(factor)
                .map_or(Self::UNKNOWN, |stride| Self::Scaled { start: Some(0), stride, bound }),
            _ => Self::Scaled { start: Some(0), stride: factor, bound: self.bound() },
        }
    }

    /// The value after all but its lowest bits are cleared. It keeps its name, because compilers
    /// check an index at one width and use it at another.
    pub fn narrowed(self, most: u32) -> Self {
        match self {
            Self::Number { bound, .. } if bound.limit().is_some_and(|limit| limit <= most) => self,
            Self::Number { name, .. } => Self::Number { name, bound: Bound::AtMost(most) },
            _ => Self::Number { name: None, bound: Bound::AtMost(most) },
        }
    }

    /// The value as a number with a name, which is `fresh` unless it has one.
    pub fn named(self, fresh: u32) -> (u32, Self) {
        match self {
            Self::Number { name: Some(name), .. } => (name, self),
            _ => (fresh, Self::Number { name: Some(fresh), bound: self.bound() }),
        }
    }

    /// The value with its addresses truncated to 32 bits.
    pub fn truncated(self) -> Self {
        let truncate = |address: u64| address & u64::from(u32::MAX);
        match self {
            Self::Constant(constant) => Self::Constant(truncate(constant)),
            Self::Scaled { start, stride, bound } => {
                Self::Scaled { start: start.map(truncate), stride, bound }
            }
            Self::Entry(table) => Self::Entry(JumpTable { base: truncate(table.base), ..table }),
            _ => self,
        }
    }

    /// What holds on both of two paths.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Number { name: a, bound }, Self::Number { name: b, bound: other }) => {
                Self::Number { name: a.filter(|_| a == b), bound: bound.join(other) }
            }
            (Self::Number { bound, .. }, Self::Constant(constant))
            | (Self::Constant(constant), Self::Number { bound, .. }) => {
                let fits = bound.limit().is_some_and(|limit| constant <= limit.into());
                Self::Number { name: None, bound: if fits { bound } else { Bound::None } }
            }
            (
                Self::Scaled { start, stride, bound },
                Self::Scaled { start: s, stride: t, bound: b },
            ) if stride == t => {
                Self::Scaled { start: start.filter(|_| start == s), stride, bound: bound.join(b) }
            }
            (Self::Entry(a), Self::Entry(b)) if a == JumpTable { bound: a.bound, ..b } => {
                Self::Entry(JumpTable { bound: a.bound.join(b.bound), ..a })
            }
            (Self::Entry(_) | Self::AnyEntry, _) | (_, Self::Entry(_) | Self::AnyEntry) => {
                Self::AnyEntry
            }
            _ => Self::UNKNOWN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use AbstractValue::{AnyEntry, Constant, Entry, Scaled};

    fn index(bound: Bound) -> AbstractValue {
        AbstractValue::Number { name: None, bound }
    }

    #[test]
    fn a_checked_index_is_scaled_and_added_to_an_address() {
        let address = index(Bound::Checked(5)).times(2).times(4).plus(Constant(0x1000));
        assert_eq!(address, Scaled { start: Some(0x1000), stride: 8, bound: Bound::Checked(5) });
        let lost = address.plus(AbstractValue::UNKNOWN);
        assert_eq!(lost, Scaled { start: None, stride: 8, bound: Bound::Checked(5) });
    }

    #[test]
    fn a_join_keeps_the_wider_bound() {
        let join = |a, b| index(a).join(index(b));
        assert_eq!(join(Bound::Checked(3), Bound::Checked(7)), index(Bound::Checked(7)));
        assert_eq!(join(Bound::Checked(9), Bound::AtMost(7)), index(Bound::AtMost(9)));
        assert_eq!(join(Bound::Checked(3), Bound::None), AbstractValue::UNKNOWN);
        assert_eq!(index(Bound::Checked(3)).join(Constant(3)), index(Bound::Checked(3)));
        assert_eq!(index(Bound::Checked(3)).join(Constant(4)), AbstractValue::UNKNOWN);
    }

    #[test]
    fn entries_of_two_tables_join_to_any_entry() {
        let table = JumpTable::new(0x1000, 8, 8, Bound::None);
        assert_eq!(Entry(table).join(Entry(JumpTable { start: 0x2000, ..table })), AnyEntry);
        assert_eq!(Entry(table).plus(Constant(16)), Entry(JumpTable { base: 16, ..table }));
    }

    #[test]
    fn narrowing_keeps_a_tighter_check() {
        assert_eq!(index(Bound::Checked(9)).narrowed(255), index(Bound::Checked(9)));
        assert_eq!(index(Bound::Checked(999)).narrowed(255), index(Bound::AtMost(255)));
    }
}
