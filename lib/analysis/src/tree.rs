//! A call tree that is ready to draw: merged by label, sorted, and without its thin branches.

use std::ops::Range;

use foldhash::HashMap;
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
        // The labels of one level with their weights, and the place of each label in that list.
        let (mut level, mut places) = (Vec::<(u32, Weight)>::new(), HashMap::default());
        while let Some((parent, mut cursors)) = pending.pop() {
            for cursor in &mut cursors {
                let place = *places.entry(cursor.label).or_insert_with(|| {
                    level.push((cursor.label, Weight::default()));
                    level.len() - 1
                });
                level[place].1 += cursor.weight;
                cursor.label = place as u32;
            }
            let onward: Weight = level.iter().map(|&(_, weight)| weight).sum();
            let least = match threshold {
                Threshold::Period(least) => least,
                Threshold::OfSiblings(share) => {
                    (onward.period as f64 * share / 100.0).ceil() as i64
                }
            };
            let is_kept = |&it: &usize| level[it].1.period >= least && !level[it].1.is_zero();
            let mut kept: Vec<usize> = (0..level.len()).filter(is_kept).collect();
            kept.sort_by_key(|&it| (-level[it].1.period, name(level[it].0)));

            let mut next: Vec<Option<Vec<Cursor>>> = vec![None; level.len()];
            kept.iter().for_each(|&place| next[place] = Some(Vec::new()));
            for cursor in &cursors {
                if let Some(next) = &mut next[cursor.label as usize] {
                    advance(cursor, next);
                }
            }
            nodes[parent].onward = onward;
            nodes[parent].children = nodes.len()..nodes.len() + kept.len();
            for place in kept {
                pending.push((nodes.len(), next[place].take().unwrap_or_default()));
                let (label, total) = level[place];
                nodes.push(Node { label, total, onward: Weight::default(), children: 0..0 });
            }
            level.drain(..).for_each(|(label, _)| _ = places.remove(&label));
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
