//! All stacks of a table of samples in one call tree, from which a screen gets any view in a pass
//! or two over the nodes, without reading the rows again.
//!
//! [`StackMerger`] takes the rows, and sorts them into a [`StackIndex`]. A [`StackSelection`] is the
//! part of that which a zoom leaves. It gives flame graphs, and [`KeyedLines`] for any keys.

mod flame;
mod index;
mod lines;
mod merger;
mod selection;
#[cfg(test)]
mod tests;
mod trees;
mod walk;

pub use self::flame::{flame_tree, period_with};
pub use self::index::{StackIndex, THREAD_KEYS};
pub use self::lines::KeyedLines;
pub use self::merger::StackMerger;
pub use self::selection::StackSelection;
pub use self::trees::line_tree;
