//! A call tree in preorder, in which a subtree is a range of nodes and a range of leaves.

use std::ops::Range;

use perfpipe_calltree::{CallTree, FrameId, NodeId, ROOT};
use perfpipe_table::columns::{COMM, EVENT, PID, TID, is_frame_field};
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;
use perfpipe_table::{EventUnits, RecordBatch};

use crate::calls::labels::Label;
use crate::keys::sources;

/// The columns that tell the children of the root apart. "Thread" stands for them all.
pub const THREAD_KEYS: [&str; 4] = [EVENT, COMM, PID, TID];

/// What a node stands for: a thread, the root of its truncated stacks, or code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// For a child of the root, its row of [`StackIndex::threads`]. Otherwise [`NONE`].
    pub thread: u32,
    /// For code, the row of [`StackIndex::locations`] that has its keys. Otherwise [`NONE`].
    pub location: u32,
    /// Its label in a flame graph. [`NONE`] for a thread without a name.
    pub flame_label: u32,
    /// Its label in the tree of a line. [`NONE`] for a thread, and for a sample without a stack.
    pub tree_label: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    pub frame: FrameId,
    pub parent: NodeId,
    /// The node after its subtree.
    pub end: NodeId,
    /// The number of leaves at earlier nodes.
    pub first_leaf: u32,
}

/// A node at which stacks end.
#[derive(Clone, Copy, Default)]
pub(super) struct Leaf {
    pub node: NodeId,
    pub location: u32,
    pub weight: Weight,
}

/// The merged stacks of a table of samples.
pub struct StackIndex {
    /// A table of the distinct values of [`THREAD_KEYS`].
    pub threads: RecordBatch,
    /// A table of the distinct values of the fields of frames.
    pub locations: RecordBatch,
    /// What the nodes of flame graphs and trees point at.
    pub labels: Vec<Label>,
    pub(super) frames: Vec<Frame>,
    /// The root is first. One more node, which is in no subtree, marks the end of the leaves.
    pub(super) nodes: Vec<Node>,
    /// In the order of their nodes.
    pub(super) leaves: Vec<Leaf>,
    pub(super) units: EventUnits,
    /// Columns whose values only the rows have.
    pub(super) excluded: Vec<&'static str>,
}

impl StackIndex {
    /// Whether lines can be summed by this key.
    pub fn has_key(&self, key: &str) -> bool {
        let is_field = |name: &&str| is_frame_field(name) && !self.excluded.contains(name);
        let is_derived = !sources(key).is_empty() && sources(key).iter().all(is_field);
        THREAD_KEYS.contains(&key) || is_field(&key) || is_derived && !self.excluded.contains(&key)
    }

    #[inline]
    pub(super) fn node(&self, node: NodeId) -> Node {
        self.nodes[node as usize]
    }

    #[inline]
    pub(super) fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        let end = self.node(node).end;
        let within = move |child| (child < end).then_some(child);
        std::iter::successors(within(node + 1), move |&child| within(self.node(child).end))
    }

    /// The node of each thread, with its row of [`Self::threads`].
    pub(super) fn thread_nodes(&self) -> impl Iterator<Item = (NodeId, usize)> + '_ {
        let row = |node| self.frames[self.node(node).frame as usize].thread as usize;
        self.children(ROOT).map(move |node| (node, row(node)))
    }

    /// The leaves of the node's subtree.
    #[inline]
    pub(super) fn leaves_below(&self, node: NodeId) -> Range<usize> {
        let Node { first_leaf, end, .. } = self.node(node);
        first_leaf as usize..self.node(end).first_leaf as usize
    }
}

/// The nodes and the leaves of a tree, in preorder. `leaves` are by the ids of `tree`.
pub(super) fn sort(tree: CallTree, mut leaves: Vec<Leaf>) -> (Vec<Node>, Vec<Leaf>) {
    let count = tree.node_count();
    let sizes = tree.totals(vec![1u32; count]);
    // For each node, its new id and that of its next child.
    let mut ids = vec![(ROOT, 1); count];
    let mut nodes = vec![Node { frame: NONE, ..Node::default() }; count + 1];
    nodes[ROOT as usize].end = count as NodeId;
    for old in 1..count {
        let (parent, next) = &mut ids[tree.parent(old as NodeId) as usize];
        let (parent, id) = (*parent, std::mem::replace(next, *next + sizes[old]));
        ids[old] = (id, id + 1);
        let (frame, end) = (tree.frame(old as NodeId), id + sizes[old]);
        nodes[id as usize] = Node { frame, parent, end, first_leaf: 0 };
    }
    leaves.iter_mut().for_each(|leaf| leaf.node = ids[leaf.node as usize].0);
    leaves.sort_unstable_by_key(|leaf| leaf.node);
    let mut before = 0;
    for (id, node) in (0..).zip(&mut nodes) {
        node.first_leaf = before as u32;
        before += usize::from(leaves.get(before).is_some_and(|leaf| leaf.node == id));
    }
    (nodes, leaves)
}
