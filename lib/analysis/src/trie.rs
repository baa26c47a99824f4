//! Paths with their common beginnings shared, which is how stacks are held to be drawn.

use foldhash::HashMap;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use crate::tree::{Cursor, Threshold, Tree};

pub(crate) const ROOT: u32 = 0;

/// One step of one or more paths. It has a greater id than its parent.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub step: u32,
    pub parent: u32,
    first_child: u32,
    next_sibling: u32,
}

pub(crate) struct Trie {
    links: Vec<Link>,
    /// The weight of the paths that end at each node.
    own: Vec<Weight>,
    /// Children by parent and step. Most nodes have one child, and the first is not in here.
    later_children: HashMap<(u32, u32), u32>,
    /// The steps and nodes of the last path, which the next one mostly repeats.
    last: Vec<(u32, u32)>,
}

impl Default for Trie {
    fn default() -> Self {
        Self {
            links: vec![Link { step: NONE, parent: NONE, first_child: NONE, next_sibling: NONE }],
            own: vec![Weight::default()],
            later_children: HashMap::default(),
            last: Vec::new(),
        }
    }
}

impl Trie {
    /// Adds the weight to a path, and gives the node at its end.
    pub fn add(&mut self, path: &[u32], weight: Weight) -> u32 {
        let shared = self.last.iter().zip(path).take_while(|((old, _), new)| old == *new).count();
        self.last.truncate(shared);
        let mut node = self.last.last().map_or(ROOT, |&(_, node)| node);
        for &step in &path[shared..] {
            node = self.child(node, step);
            self.last.push((step, node));
        }
        self.own[node as usize] += weight;
        node
    }

    #[inline]
    fn child(&mut self, parent: u32, step: u32) -> u32 {
        let (first, new) = (self.links[parent as usize].first_child, self.links.len() as u32);
        let next_sibling = match self.links.get_mut(first as usize) {
            None => {
                self.links[parent as usize].first_child = new;
                NONE
            }
            Some(link) if link.step == step => return first,
            Some(link) => match *self.later_children.entry((parent, step)).or_insert(new) {
                found if found != new => return found,
                _ => std::mem::replace(&mut link.next_sibling, new),
            },
        };
        self.links.push(Link { step, parent, first_child: NONE, next_sibling });
        self.own.push(Weight::default());
        new
    }

    /// The nodes, with the root.
    pub fn len(&self) -> usize {
        self.links.len()
    }

    #[inline]
    pub fn link(&self, node: u32) -> Link {
        self.links[node as usize]
    }

    #[inline]
    pub fn own(&self, node: u32) -> Weight {
        self.own[node as usize]
    }

    #[inline]
    pub fn children(&self, node: u32) -> impl Iterator<Item = u32> {
        let some = |node| (node != NONE).then_some(node);
        let next = move |&child: &u32| some(self.link(child).next_sibling);
        std::iter::successors(some(self.link(node).first_child), next)
    }

    /// The weight of all paths.
    pub fn sum(&self) -> Weight {
        self.own.iter().copied().sum()
    }

    /// For each node, the weight of the paths that end at it or beyond.
    pub fn totals(&self) -> Vec<Weight> {
        let mut totals = self.own.clone();
        for (node, link) in self.links.iter().enumerate().skip(1).rev() {
            let total = totals[node];
            totals[link.parent as usize] += total;
        }
        totals
    }

    /// The weight of the paths that have one of these steps.
    pub fn weight_with(&self, is_match: &[bool]) -> Weight {
        let mut is_within = vec![false; self.len()];
        for (node, link) in self.links.iter().enumerate().skip(1) {
            is_within[node] = is_within[link.parent as usize] || is_match[link.step as usize];
        }
        self.own.iter().zip(is_within).filter(|it| it.1).map(|it| *it.0).sum()
    }

    /// The depth, step and own period of each node in preorder, for steps below `limit`. A node whose
    /// step is on its path already is merged into its parent.
    pub fn without_recursion(&self, limit: usize) -> Vec<(u32, u32, i64)> {
        let (mut nodes, mut is_on_path) = (Vec::<(u32, u32, i64)>::new(), vec![false; limit]);
        // The places in `nodes` of the current path, and nodes to come with the depths above them.
        let mut path: Vec<usize> = Vec::new();
        let mut pending: Vec<(u32, usize)> = self.children(ROOT).map(|child| (child, 0)).collect();
        while let Some((node, depth)) = pending.pop() {
            path.drain(depth..).for_each(|place| is_on_path[nodes[place].1 as usize] = false);
            let step = self.link(node).step;
            if !std::mem::replace(&mut is_on_path[step as usize], true) {
                path.push(nodes.len());
                nodes.push((path.len() as u32, step, 0));
            }
            nodes[path[path.len() - 1]].2 += self.own(node).period;
            pending.extend(self.children(node).map(|child| (child, path.len())));
        }
        nodes
    }

    /// The tree of all paths, when the steps are labels.
    pub fn tree<'a>(&self, threshold: Threshold, name: impl Fn(u32) -> &'a str) -> Tree {
        let totals = self.totals();
        let below = |node| {
            let weight = |node: u32| totals[node as usize];
            let cursor =
                move |node| Cursor { label: self.link(node).step, node, weight: weight(node) };
            self.children(node).map(cursor)
        };
        let advance = |from: &Cursor, next: &mut Vec<Cursor>| next.extend(below(from.node));
        Tree::grow(totals[ROOT as usize], below(ROOT).collect(), threshold, advance, name)
    }
}
