//! Grows a tree of labels from the selected stacks, towards their leaves or towards their roots.

use perfpipe_calltree::{Cursor, NodeId, PrunedTree, Threshold};
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use super::index::Frame;
use super::selection::StackSelection;
use crate::calls::order::Order;

pub(super) struct Walker<'a> {
    selection: &'a StackSelection,
    /// For each frame. A walk does not enter one that has [`NONE`].
    labels: Vec<u32>,
}

impl<'a> Walker<'a> {
    pub fn new(selection: &'a StackSelection, label: impl Fn(&Frame) -> u32) -> Self {
        Self { selection, labels: selection.index.frames.iter().map(label).collect() }
    }

    #[inline]
    pub fn label(&self, node: NodeId) -> u32 {
        // The root has no frame.
        self.labels.get(self.selection.index.node(node).frame as usize).copied().unwrap_or(NONE)
    }

    #[inline]
    pub fn cursor(&self, node: NodeId, weight: Weight) -> Option<Cursor> {
        let label = self.label(node);
        (label != NONE && !weight.is_zero()).then_some(Cursor { label, node, weight })
    }

    /// Adds a cursor for each child of the node.
    #[inline]
    pub fn add_children(&self, node: NodeId, cursors: &mut Vec<Cursor>) {
        for child in self.selection.index.children(node) {
            cursors.extend(self.cursor(child, self.selection.weight(child)));
        }
    }

    /// The tree that starts at these cursors, with the branches that have at least this percentage.
    pub fn grow(&self, first: Vec<Cursor>, order: Order, least: f64) -> PrunedTree {
        let index = &*self.selection.index;
        let total: Weight = first.iter().map(|cursor| cursor.weight).sum();
        let threshold = Threshold::Period((total.period as f64 * least / 100.0) as i64);
        let name = |label: u32| index.labels[label as usize].name.as_str();
        let inwards = |from: &Cursor, next: &mut Vec<Cursor>| self.add_children(from.node, next);
        let outwards = |from: &Cursor, next: &mut Vec<Cursor>| match (
            index.node(from.node).parent,
            next.last_mut(),
        ) {
            (parent, Some(last)) if last.node == parent => last.weight += from.weight,
            (parent, _) => next.extend(self.cursor(parent, from.weight)),
        };
        match order {
            Order::Caller => PrunedTree::grow(total, first, threshold, inwards, name),
            Order::Callee => PrunedTree::grow(total, first, threshold, outwards, name),
        }
    }
}
