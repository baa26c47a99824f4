//! A call tree that is ready to draw: merged by label, sorted, and without its thin branches.

use std::cell::RefCell;
use std::ops::Range;

use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use crate::tree::{CallTree, NodeId, ROOT};

/// Which branches a tree keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// Those with at least this period.
    Period(i64),
    /// Those with at least this percentage of what they and their siblings have.
    OfSiblings(f64),
}

/// A frame of a [`PrunedTree`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrunedNode {
    /// A place in the list of labels of whatever made the tree. The root has none.
    pub label: u32,
    /// The weight of the chains that reach this node.
    pub total: Weight,
    /// The weight of those that go on from it, along branches that were kept or not.
    pub onward: Weight,
    /// The branches that were kept, heaviest first.
    pub children: Range<usize>,
}

impl PrunedNode {
    fn new(label: u32, total: Weight) -> Self {
        Self { label, total, onward: Weight::default(), children: 0..0 }
    }

    /// The weight of the chains that end here.
    pub fn own(&self) -> Weight {
        self.total - self.onward
    }
}

/// Its first node is its root, which stands for no frame.
pub struct PrunedTree(Vec<PrunedNode>);

/// A chain, or a bundle of them, that has reached a node of the call tree that is being pruned.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub label: u32,
    pub node: NodeId,
    pub weight: Weight,
}

thread_local! {
    /// For each label, its place among the siblings at hand, or [`NONE`]. A report grows a tree for
    /// each of its lines, and most are far smaller than this.
    static PLACES: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

/// Fills `siblings` with the cursors' labels and weights, and gives each cursor its place there.
fn merge(cursors: &mut [Cursor], siblings: &mut Vec<(u32, Weight)>) {
    siblings.clear();
    PLACES.with_borrow_mut(|places| {
        for cursor in cursors {
            if cursor.label as usize >= places.len() {
                places.resize(cursor.label as usize + 1, NONE);
            }
            let place = &mut places[cursor.label as usize];
            if *place == NONE {
                *place = siblings.len() as u32;
                siblings.push((cursor.label, Weight::default()));
            }
            siblings[*place as usize].1 += cursor.weight;
            cursor.label = *place;
        }
        siblings.iter().for_each(|&(label, _)| places[label as usize] = NONE);
    });
}

impl PrunedTree {
    /// Prunes a tree whose frames are labels. `own` is the weight that ends at each node.
    pub fn new<K: Ord>(
        tree: CallTree,
        own: Vec<Weight>,
        threshold: Threshold,
        name: impl Fn(u32) -> K,
    ) -> Self {
        let (totals, children) = (tree.totals(own), tree.children());
        let cursor = |node| Cursor { label: tree.frame(node), node, weight: totals[node as usize] };
        let advance = |from: &Cursor, next: &mut Vec<Cursor>| {
            next.extend(children.of(from.node).map(cursor));
        };
        let first = children.of(ROOT).map(cursor).collect();
        Self::grow(totals[ROOT as usize], first, threshold, advance, name)
    }

    /// Grows a tree from cursors at its first level. `advance` gives those that follow one.
    /// Only branches that are kept are followed. `name` orders siblings of equal weight.
    pub fn grow<K: Ord>(
        total: Weight,
        first: Vec<Cursor>,
        threshold: Threshold,
        advance: impl Fn(&Cursor, &mut Vec<Cursor>),
        name: impl Fn(u32) -> K,
    ) -> Self {
        let (mut nodes, mut pending) = (vec![PrunedNode::new(NONE, total)], vec![(0, first)]);
        let (mut siblings, mut kept, mut ranks) = (Vec::new(), Vec::new(), Vec::new());
        let mut spare: Vec<Vec<Cursor>> = Vec::new();
        while let Some((parent, mut cursors)) = pending.pop() {
            merge(&mut cursors, &mut siblings);
            let onward: Weight = siblings.iter().map(|&(_, weight)| weight).sum();
            let least = match threshold {
                Threshold::Period(least) => least,
                Threshold::OfSiblings(share) => {
                    (onward.period as f64 * share / 100.0).ceil() as i64
                }
            };
            let is_kept = |&it: &usize| siblings[it].1.period >= least && !siblings[it].1.is_zero();
            kept.clear();
            kept.extend((0..siblings.len()).filter(is_kept));
            kept.sort_by_key(|&it| (-siblings[it].1.period, name(siblings[it].0)));

            nodes[parent].onward = onward;
            nodes[parent].children = nodes.len()..nodes.len() + kept.len();
            // For each sibling, the place of its cursors in `pending`.
            ranks.clear();
            ranks.resize(siblings.len(), usize::MAX);
            for &place in &kept {
                ranks[place] = pending.len();
                pending.push((nodes.len(), spare.pop().unwrap_or_default()));
                nodes.push(PrunedNode::new(siblings[place].0, siblings[place].1));
            }
            for cursor in cursors.drain(..) {
                if let Some((_, next)) = pending.get_mut(ranks[cursor.label as usize]) {
                    advance(&cursor, next);
                }
            }
            spare.push(cursors);
        }
        Self(nodes)
    }

    pub fn root(&self) -> &PrunedNode {
        &self.0[0]
    }

    pub fn children(&self, node: &PrunedNode) -> &[PrunedNode] {
        &self.0[node.children.clone()]
    }

    /// Every node but the root.
    pub fn nodes(&self) -> &[PrunedNode] {
        &self.0[1..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_merge_and_sort_and_thin_ones_leave_only_their_weight() {
        // `main` is there twice, with `b` and `c` below the first and `a` below the second.
        let tree = CallTree { parents: &[0, 0, 1, 1, 0, 4], frames: &[0, 3, 1, 2, 3, 0] };
        let own = [0, 1, 10, 2, 0, 10].map(|period| Weight { count: 1, period }).to_vec();
        let names = ["a", "b", "c", "main"];
        let pruned = PrunedTree::new(tree, own, Threshold::Period(3), |it| names[it as usize]);
        let [main] = pruned.children(pruned.root()) else { panic!("one outermost frame") };
        assert_eq!((main.total.period, main.onward.period, main.own().period), (23, 22, 1));
        assert_eq!(Vec::from_iter(pruned.children(main).iter().map(|it| it.label)), [0, 1]);
    }
}
