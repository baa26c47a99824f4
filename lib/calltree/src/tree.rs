//! A call tree as two arrays, and the passes over it.

use perfpipe_table::intern::NONE;

/// A place in a tree. A node has a greater id than its parent.
pub type NodeId = u32;

/// What a node is labelled with: a row of a table of frames, or any id of the tree's owner.
pub type FrameId = u32;

/// The empty stack. It is its own parent, and its frame means nothing.
pub const ROOT: NodeId = 0;

/// A view of a tree. Siblings may have equal frames, unless a `CallTreeBuilder` made it.
#[derive(Clone, Copy)]
pub struct CallTree<'a> {
    pub(crate) parents: &'a [NodeId],
    pub(crate) frames: &'a [FrameId],
}

impl<'a> CallTree<'a> {
    /// The nodes, with the root.
    pub fn node_count(self) -> usize {
        self.parents.len()
    }

    #[inline]
    pub fn parent(self, node: NodeId) -> NodeId {
        self.parents[node as usize]
    }

    #[inline]
    pub fn frame(self, node: NodeId) -> FrameId {
        self.frames[node as usize]
    }

    /// The node and its ancestors, without the root.
    #[inline]
    pub fn ancestors(self, mut node: NodeId) -> impl Iterator<Item = NodeId> + 'a {
        std::iter::from_fn(move || {
            let parent = self.parent(node);
            (node != ROOT).then(|| std::mem::replace(&mut node, parent))
        })
    }

    /// The frames of the node's stack, leaf first.
    #[inline]
    pub fn stack(self, node: NodeId) -> impl Iterator<Item = FrameId> + 'a {
        self.ancestors(node).map(move |node| self.frame(node))
    }

    /// A value for each node, from its parent's value and its own frame.
    #[inline]
    pub fn map<T: Copy>(self, root: T, mut child: impl FnMut(T, FrameId) -> T) -> Vec<T> {
        let mut values = vec![root; self.node_count()];
        for (node, (&parent, &frame)) in self.parents.iter().zip(self.frames).enumerate().skip(1) {
            values[node] = child(values[parent as usize], frame);
        }
        values
    }

    /// The frames in each node's stack.
    pub fn depths(self) -> Vec<u32> {
        self.map(0, |depth, _| depth + 1)
    }

    /// From what ends at each node, to what ends at it or below it.
    pub fn totals<T: Copy + Default + std::ops::AddAssign>(self, mut own: Vec<T>) -> Vec<T> {
        own.resize(self.node_count(), T::default());
        for (node, &parent) in self.parents.iter().enumerate().skip(1).rev() {
            let total = own[node];
            own[parent as usize] += total;
        }
        own
    }

    /// For each node, its place in preorder, which is 0 for the root. Siblings come in the order in
    /// which they were added, except that the first comes last.
    pub fn preorder_ranks(self) -> Vec<u32> {
        // Each subtree gets its range in two passes over the arrays. A walk along the edges would
        // wait for memory at every node.
        let sizes = self.totals(vec![1u32; self.node_count()]);
        let mut ranks = vec![0; self.node_count()];
        // For each node, where its next child goes, or 0 before the first.
        let mut next = vec![0; self.node_count()];
        for (node, &parent) in self.parents.iter().enumerate().skip(1) {
            let (parent, size) = (parent as usize, sizes[node]);
            let (start, is_first) = (ranks[parent], next[parent] == 0);
            ranks[node] = if is_first { start + sizes[parent] - size } else { next[parent] };
            next[parent] = if is_first { start + 1 } else { next[parent] + size };
        }
        ranks
    }

    /// Every node but the root with its depth, in preorder.
    pub fn preorder(self) -> Vec<(NodeId, u32)> {
        let mut order = vec![(ROOT, 0); self.node_count() - 1];
        let nodes = (0..).zip(self.depths()).zip(self.preorder_ranks()).skip(1);
        nodes.for_each(|(node, rank)| order[rank as usize - 1] = node);
        order
    }

    /// The edges from parents to children.
    pub fn children(self) -> Children {
        let mut edges = vec![Edges { first_child: NONE, next_sibling: NONE }; self.node_count()];
        for (node, &parent) in self.parents.iter().enumerate().skip(1) {
            match edges[parent as usize].first_child {
                NONE => edges[parent as usize].first_child = node as NodeId,
                first => {
                    let second = &mut edges[first as usize].next_sibling;
                    edges[node].next_sibling = std::mem::replace(second, node as NodeId);
                }
            }
        }
        Children(edges)
    }
}

/// The children of each node of a tree.
pub struct Children(Vec<Edges>);

#[derive(Clone, Copy)]
struct Edges {
    first_child: NodeId,
    next_sibling: NodeId,
}

impl Children {
    /// In the reverse of their order in [`CallTree::preorder`].
    #[inline]
    pub fn of(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        let some = |node| (node != NONE).then_some(node);
        let next = move |&child: &NodeId| some(self.0[child as usize].next_sibling);
        std::iter::successors(some(self.0[node as usize].first_child), next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `main` (0) calls `f` (1), `g` (2) and `h` (3); `f` calls `g`, which calls `f` again.
    const TREE: CallTree =
        CallTree { parents: &[0, 0, 1, 1, 2, 1, 4], frames: &[0, 0, 1, 2, 2, 3, 1] };

    #[test]
    fn a_stack_is_the_frames_of_a_node_and_its_ancestors() {
        assert_eq!(TREE.stack(6).collect::<Vec<_>>(), [1, 2, 1, 0]);
        assert_eq!(TREE.stack(ROOT).count(), 0);
        assert_eq!(TREE.depths(), [0, 1, 2, 2, 3, 2, 4]);
    }

    #[test]
    fn preorder_is_a_walk_along_the_edges() {
        assert_eq!(TREE.preorder(), [(1, 1), (3, 2), (5, 2), (2, 2), (4, 3), (6, 4)]);
        assert_eq!(TREE.children().of(1).collect::<Vec<_>>(), [2, 5, 3]);
    }

    #[test]
    fn totals_hold_what_ends_at_a_node_or_below() {
        assert_eq!(TREE.totals(vec![0, 1, 2, 4, 8, 16, 32]), [63, 63, 42, 4, 40, 16, 32]);
    }
}
