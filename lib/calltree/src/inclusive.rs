//! Inclusive sums: for each key, the weight of the stacks that have it anywhere.

use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use crate::tree::{CallTree, NodeId, ROOT};

/// Walks a tree from one stack to the next, and so visits only the frames in which they differ. For
/// stacks in the order of their nodes that is about one pass over the tree.
///
/// A key is credited with all the weight that is added between entering its outermost frame and
/// leaving it, so recursion counts once. The sums are right once the walk is dropped.
pub struct InclusiveWalk<'a> {
    tree: CallTree<'a>,
    sums: &'a mut Vec<Weight>,
    /// The weight so far.
    running: Weight,
    tag: u32,
    /// The nodes of the last stack, root first. Each has its key if it is the outermost of that key.
    path: Vec<(NodeId, u32)>,
    is_node_on_path: Vec<bool>,
    is_key_on_path: Vec<bool>,
    pending: Vec<NodeId>,
}

impl<'a> InclusiveWalk<'a> {
    /// `sums` has a place for each key, and grows as needed.
    pub fn new(tree: CallTree<'a>, sums: &'a mut Vec<Weight>) -> Self {
        let mut is_node_on_path = vec![false; tree.node_count()];
        is_node_on_path[ROOT as usize] = true;
        let (is_key_on_path, (running, path, pending)) =
            (vec![false; sums.len()], Default::default());
        Self { tree, sums, running, tag: NONE, path, is_node_on_path, is_key_on_path, pending }
    }

    /// Adds a stack: the frames of `callers`, and below them one with the key `leaf`. `key` gives a
    /// node's key, or [`NONE`]. Calls with the same `tag` must have the same `key`.
    #[inline]
    pub fn add(
        &mut self,
        callers: NodeId,
        leaf: u32,
        weight: Weight,
        tag: u32,
        mut key: impl FnMut(NodeId) -> u32,
    ) {
        if std::mem::replace(&mut self.tag, tag) != tag {
            self.leave_until(ROOT);
        }
        let mut shared = callers;
        while !self.is_node_on_path[shared as usize] {
            self.pending.push(shared);
            shared = self.tree.parent(shared);
        }
        self.leave_until(shared);
        while let Some(node) = self.pending.pop() {
            let key = self.enter(key(node));
            self.is_node_on_path[node as usize] = true;
            self.path.push((node, key));
        }
        let leaf = self.enter(leaf);
        self.running += weight;
        self.leave(leaf);
    }

    /// Gives the key, or [`NONE`] if an outer frame has it already.
    #[inline]
    fn enter(&mut self, key: u32) -> u32 {
        if key != NONE && key as usize >= self.sums.len() {
            self.sums.resize(key as usize + 1, Weight::default());
            self.is_key_on_path.resize(key as usize + 1, false);
        }
        match self.is_key_on_path.get_mut(key as usize) {
            Some(is_on_path @ false) => {
                *is_on_path = true;
                self.sums[key as usize] = self.sums[key as usize] - self.running;
                key
            }
            _ => NONE,
        }
    }

    #[inline]
    fn leave(&mut self, key: u32) {
        if key != NONE {
            self.is_key_on_path[key as usize] = false;
            self.sums[key as usize] += self.running;
        }
    }

    #[inline]
    fn leave_until(&mut self, ancestor: NodeId) {
        while let Some((node, key)) = self.path.pop_if(|it| it.0 != ancestor) {
            self.is_node_on_path[node as usize] = false;
            self.leave(key);
        }
    }
}

impl Drop for InclusiveWalk<'_> {
    fn drop(&mut self) {
        self.leave_until(ROOT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursion_counts_once_in_whatever_order_the_stacks_come() {
        // `main` (0) calls `f` (1), `g` (2) and `h` (3); `f` calls `g`, which calls `f` again.
        let tree = CallTree { parents: &[0, 0, 1, 1, 2, 1, 4], frames: &[0, 0, 1, 2, 2, 3, 1] };
        let key = |node| Some(tree.frame(node)).filter(|&it| it != 3).unwrap_or(NONE);
        for order in [[1, 2, 3, 4, 5, 6], [6, 3, 4, 1, 5, 2]] {
            let mut sums = Vec::new();
            let mut walk = InclusiveWalk::new(tree, &mut sums);
            for node in order {
                let weight = Weight { count: 1, period: 1 << (node - 1) };
                walk.add(tree.parent(node), key(node), weight, node % 2, key);
            }
            drop(walk);
            let sums: Vec<_> = sums.iter().map(|it| (it.count, it.period)).collect();
            assert_eq!(sums, [(6, 63), (3, 42), (3, 44)]);
        }
    }
}
