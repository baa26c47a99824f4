//! The views that can fill the screen.

use crate::data::query::Direction;

/// What fills the screen, unless the list of keys covers it.
#[derive(Clone, Copy)]
pub(super) enum View {
    Table,
    Flame(Direction),
    Listing,
}
