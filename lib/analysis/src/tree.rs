//! A call tree that is ready to draw: merged by label, sorted, and without its thin branches.

use std::ops::Range;

use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

/// Which branches a tree keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// Those with at least this period.
    Period(i64),
    /// Those with at least this percentage of what they and their siblings have.
    OfSiblings(f64),
}

/// A frame of a tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// A place in the list of labels of whatever made the tree. The root has none.
    pub label: u32,
    /// The weight of the chains that reach this node.
    pub total: Weight,
    /// The weight of those that go on from it, along branches that were kept or not.
    pub onward: Weight,
    /// The branches that were kept, heaviest first.
    pub children: Range<usize>,
}

impl Node {
    /// The weight of the chains that end here.
    pub fn own(&self) -> Weight {
        self.total - self.onward
    }
}

/// The nodes of a tree. The first is its root, which stands for no frame.
pub struct Tree(Vec<Node>);

/// A chain, or a bundle of them, that has reached a node of the trie that the tree is made from.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub label: u32,
    pub node: u32,
    pub weight: Weight,
}

impl Tree {
    /// Grows a tree from cursors at its first level. `advance` gives those that follow one.
    /// Only branches that are kept are followed. `name` orders siblings of equal weight.
    pub(crate) fn grow<'a>(
        total: Weight,
        first: Vec<Cursor>,
        threshold: Threshold,
        advance: impl Fn(&Cursor, &mut Vec<Cursor>),
        name: impl Fn(u32) -> &'a str,
    ) -> Self {
        let root = Node { label: NONE, total, onward: Weight::default(), children: 0..0 };
        let (mut nodes, mut pending) = (vec![root], vec![(0, first)]);
        while let Some((parent, mut cursors)) = pending.pop() {
            cursors.sort_unstable_by_key(|it| u64::from(it.label) << 32 | u64::from(it.node));
            cursors.dedup_by(|later, first| {
                let same = later.node == first.node;
                if same {
                    first.weight += later.weight;
                }
                same
            });
            let sum = |cursors: &[Cursor]| cursors.iter().map(|it| it.weight).sum::<Weight>();
            let onward = sum(&cursors);
            let least = match threshold {
                Threshold::Period(least) => least,
                Threshold::OfSiblings(percent) => {
                    (onward.period as f64 * percent / 100.0).ceil() as i64
                }
            };
            let branches = cursors.chunk_by(|a, b| a.label == b.label).map(|it| (sum(it), it));
            let mut branches: Vec<_> =
                branches.filter(|(total, _)| total.period >= least && !total.is_zero()).collect();
            branches.sort_by_key(|(total, it)| (-total.period, name(it[0].label)));
            nodes[parent].onward = onward;
            nodes[parent].children = nodes.len()..nodes.len() + branches.len();
            for (total, branch) in branches {
                let mut next = Vec::new();
                branch.iter().for_each(|cursor| advance(cursor, &mut next));
                pending.push((nodes.len(), next));
                let label = branch[0].label;
                nodes.push(Node { label, total, onward: Weight::default(), children: 0..0 });
            }
        }
        Self(nodes)
    }

    pub fn root(&self) -> &Node {
        &self.0[0]
    }

    pub fn children(&self, node: &Node) -> &[Node] {
        &self.0[node.children.clone()]
    }

    /// Every node but the root.
    pub fn nodes(&self) -> &[Node] {
        &self.0[1..]
    }
}
