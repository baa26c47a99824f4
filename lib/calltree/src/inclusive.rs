//! Inclusive sums: for each key, the weight of the stacks that have it anywhere.

use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use crate::tree::{CallTree, NodeId, ROOT};

/// Walks a tree from one stack to the next, and so visits only the frames in which they differ. For
/// stacks in preorder that is one pass over the tree.
///
/// A key is credited with all the weight that is added between entering its outermost frame and
/// leaving it, so recursion counts once.
pub struct InclusiveWalk<'a> {
    tree: CallTree<'a>,
    /// The weight so far.
    running: Weight,
    tag: u32,
    /// The nodes of the last stack, root first, each with the place of its key in `keys`.
    path: Vec<(NodeId, u32)>,
    is_on_path: Vec<bool>,
    /// For [`NONE`] and then for each key: its sum, and how many of its frames are on the path.
    keys: Vec<(Weight, u32)>,
    pending: Vec<NodeId>,
}

/// Whether a function recurs is nothing that a processor can predict, so this has no branch.
#[inline(always)]
fn only_if(holds: bool, weight: Weight) -> Weight {
    let mask = -i64::from(holds);
    Weight { count: weight.count & mask, period: weight.period & mask }
}

impl<'a> InclusiveWalk<'a> {
    pub fn new(tree: CallTree<'a>) -> Self {
        let mut is_on_path = vec![false; tree.node_count()];
        is_on_path[ROOT as usize] = true;
        let (running, path, keys, pending) = Default::default();
        Self { tree, running, tag: NONE, path, is_on_path, keys, pending }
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
        while !std::mem::replace(&mut self.is_on_path[shared as usize], true) {
            self.pending.push(shared);
            shared = self.tree.parent(shared);
        }
        self.leave_until(shared);
        let Self { keys, running, pending, path, .. } = self;
        path.extend(pending.drain(..).rev().map(|node| {
            let place = key(node).wrapping_add(1);
            let (sum, frames) = entry(keys, place);
            (*sum, *frames) = (*sum - only_if(*frames == 0, *running), *frames + 1);
            (node, place)
        }));
        let (sum, frames) = entry(keys, leaf.wrapping_add(1));
        *sum += only_if(*frames == 0, weight);
        *running += weight;
    }

    #[inline]
    fn leave_until(&mut self, ancestor: NodeId) {
        let mut length = self.path.len();
        for &(node, place) in self.path.iter().rev().take_while(|it| it.0 != ancestor) {
            let (sum, frames) = &mut self.keys[place as usize];
            *frames -= 1;
            *sum += only_if(*frames == 0, self.running);
            (self.is_on_path[node as usize], length) = (false, length - 1);
        }
        self.path.truncate(length);
    }

    /// The sum of each key, up to the last that has one.
    pub fn finish(mut self) -> impl Iterator<Item = Weight> + use<> {
        self.leave_until(ROOT);
        self.keys.into_iter().skip(1).map(|(sum, _)| sum)
    }
}

#[inline(always)]
fn entry(keys: &mut Vec<(Weight, u32)>, place: u32) -> &mut (Weight, u32) {
    if place as usize >= keys.len() {
        keys.resize(place as usize + 1, Default::default());
    }
    &mut keys[place as usize]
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
            let mut walk = InclusiveWalk::new(tree);
            for node in order {
                let weight = Weight { count: 1, period: 1 << (node - 1) };
                walk.add(tree.parent(node), key(node), weight, node % 2, key);
            }
            let sums: Vec<_> = walk.finish().map(|it| (it.count, it.period)).collect();
            assert_eq!(sums, [(6, 63), (3, 42), (3, 44)]);
        }
    }
}
