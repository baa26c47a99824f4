//! The samples of some threads whose leaves are in some locations.

use std::sync::Arc;

use perfpipe_calltree::NodeId;
use perfpipe_table::view::Weight;

use super::index::{Leaf, StackIndex};

/// A part of the samples of a [`StackIndex`].
pub struct StackSelection {
    pub index: Arc<StackIndex>,
    /// The node of each selected thread, with its row of the table of threads.
    pub(super) threads: Vec<(NodeId, usize)>,
    /// For each leaf, the selected weight of those before it. So that of a subtree is a difference.
    before: Vec<Weight>,
}

impl StackSelection {
    /// The masks are for the rows of the index's tables.
    pub fn new(index: Arc<StackIndex>, threads: &[bool], locations: &[bool]) -> Self {
        let mut before = Vec::with_capacity(index.leaves.len() + 1);
        let mut sum = Weight::default();
        before.push(sum);
        for (node, thread) in index.thread_nodes() {
            before.extend(index.leaves[index.leaves_below(node)].iter().map(|leaf| {
                if threads[thread] && locations[leaf.location as usize] {
                    sum += leaf.weight;
                }
                sum
            }));
        }
        Self { threads: index.thread_nodes().filter(|it| threads[it.1]).collect(), index, before }
    }

    pub fn total(&self) -> Weight {
        self.before[self.before.len() - 1]
    }

    /// The weight of the node's subtree.
    #[inline]
    pub(super) fn weight(&self, node: NodeId) -> Weight {
        self.weight_between(node, self.index.node(node).end)
    }

    /// The weight that ends at the nodes from `first` up to `end`.
    #[inline]
    pub(super) fn weight_between(&self, first: NodeId, end: NodeId) -> Weight {
        let before = |node| self.before[self.index.node(node).first_leaf as usize];
        before(end) - before(first)
    }

    /// The selected leaves of the node's subtree.
    #[inline]
    pub(super) fn leaves(&self, node: NodeId) -> impl Iterator<Item = &Leaf> {
        let is_selected = |&leaf: &usize| self.before[leaf + 1] != self.before[leaf];
        self.index.leaves_below(node).filter(is_selected).map(|leaf| &self.index.leaves[leaf])
    }
}
