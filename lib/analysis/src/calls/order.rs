//! The direction in which a call tree is read.

/// Which end of a chain comes first in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From the root inwards. A row with children starts at its own outermost frame instead.
    Caller,
    /// From the row's innermost frame outwards.
    Callee,
}
