//! A timeline's stacks and their weights, cut down to a given size.

use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::Weight;

use super::Timeline;
use crate::trie::{ROOT, Trie};

/// Slots grow tenfold when there would be more, so that they begin at round times.
const MOST_SLOTS: u64 = 20_000;

/// Samples that cannot be told apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Cell {
    /// Where their stack ends.
    pub node: u32,
    pub event: u32,
    pub thread: u32,
    /// Their time, divided by the length of a slot.
    pub slot: Option<i64>,
}

pub(super) struct Cells {
    cells: Distinct<Cell>,
    weights: Vec<Weight>,
    /// In nanoseconds.
    slot_length: i64,
    /// The first slot and the last.
    span: Option<(i64, i64)>,
}

/// The stacks as a tree, and the weights that end at its nodes.
#[non_exhaustive]
pub struct Paths {
    /// The depth and the step of each node, depth first. The root is first, and has no step.
    pub nodes: Vec<(u32, u32)>,
    /// In the order of their nodes.
    pub cells: Vec<(Cell, Weight)>,
    /// In nanoseconds.
    pub slot_length: i64,
    /// The first slot and the last.
    pub span: Option<(i64, i64)>,
    /// For each event, the samples whose stacks lost frames.
    pub pruned: Vec<Weight>,
}

impl Default for Cells {
    fn default() -> Self {
        Self::new(1000)
    }
}

impl Cells {
    fn new(slot_length: i64) -> Self {
        Self { cells: Distinct::default(), weights: Vec::new(), slot_length, span: None }
    }

    /// Adds a cell whose `slot` is a time.
    pub fn add(&mut self, cell: Cell, weight: Weight) {
        self.insert(
            Cell { slot: cell.slot.map(|it| it.div_euclid(self.slot_length)), ..cell },
            weight,
        );
        while self.slots() > MOST_SLOTS {
            *self = self.coarser();
        }
    }

    fn insert(&mut self, cell: Cell, weight: Weight) {
        if let Some(slot) = cell.slot {
            let (first, last) = self.span.unwrap_or((slot, slot));
            self.span = Some((first.min(slot), last.max(slot)));
        }
        let id = self.cells.intern(cell) as usize;
        self.weights.resize(self.cells.len(), Weight::default());
        self.weights[id] += weight;
    }

    fn slots(&self) -> u64 {
        self.span.map_or(0, |(first, last)| last.abs_diff(first) + 1)
    }

    fn iter(&self) -> impl Iterator<Item = (Cell, Weight)> {
        self.cells.iter().copied().zip(self.weights.iter().copied())
    }

    fn coarser(&self) -> Self {
        let mut coarser = Self::new(self.slot_length.saturating_mul(10));
        for (cell, weight) in self.iter() {
            coarser.insert(Cell { slot: cell.slot.map(|it| it.div_euclid(10)), ..cell }, weight);
        }
        coarser
    }
}

impl Timeline {
    /// The stacks in about this many nodes and cells at most. The rarest stacks lose the frames
    /// before their leaves, and then slots grow. No weight is lost.
    pub fn paths(&self, most_nodes: usize, most_cells: usize) -> Paths {
        let mut pruned = vec![Weight::default(); self.events.len()];
        let smaller = (self.trie.len() > most_nodes).then(|| self.prune(most_nodes, &mut pruned));
        let (trie, mut cells) =
            smaller.as_ref().map_or((&self.trie, &self.cells), |it| (&it.0, &it.1));
        let mut coarser;
        while cells.cells.len() > most_cells && cells.slots() > MOST_SLOTS / 100 {
            coarser = cells.coarser();
            cells = &coarser;
        }

        let (mut nodes, mut places) = (Vec::with_capacity(trie.len()), vec![NONE; trie.len()]);
        let mut pending = vec![(ROOT, 0)];
        while let Some((node, depth)) = pending.pop() {
            places[node as usize] = nodes.len() as u32;
            nodes.push((depth, trie.link(node).step));
            let first = pending.len();
            pending.extend(trie.children(node).map(|child| (child, depth + 1)));
            // Subtrees that are alike then read alike, which compresses well.
            pending[first..].sort_unstable_by_key(|&(child, _)| trie.link(child).step);
        }
        let place =
            |(cell, weight): (Cell, _)| (Cell { node: places[cell.node as usize], ..cell }, weight);
        let mut sorted: Vec<(Cell, Weight)> = cells.iter().map(place).collect();
        sorted.sort_unstable_by_key(|&(cell, _)| cell);
        Paths { nodes, cells: sorted, slot_length: cells.slot_length, span: cells.span, pruned }
    }

    fn prune(&self, most_nodes: usize, pruned: &mut [Weight]) -> (Trie, Cells) {
        let is_kept = self.heaviest_nodes(most_nodes);
        let (mut trie, mut cells) = (Trie::default(), Cells::new(self.cells.slot_length));
        let mut path = Vec::new();
        for (cell, weight) in self.cells.iter() {
            let leaf = self.trie.link(cell.node);
            path.clear();
            path.push(leaf.step);
            if !is_kept[leaf.parent as usize] {
                path.push(self.steps.pruned);
                pruned[cell.event as usize] += weight;
            }
            let outwards =
                std::iter::successors(Some(leaf.parent), |&it| Some(self.trie.link(it).parent));
            let kept = outwards.take_while(|&it| it != ROOT).filter(|&it| is_kept[it as usize]);
            path.extend(kept.map(|node| self.trie.link(node).step));
            path.reverse();
            cells.insert(Cell { node: trie.add(&path, weight), ..cell }, weight);
        }
        (trie, cells)
    }

    /// Marks the nodes with the greatest shares of their events, and of equals those nearest the
    /// root. So the parent of a marked node is marked.
    fn heaviest_nodes(&self, most: usize) -> Vec<bool> {
        let (mut shares, mut depths) = (vec![0f32; self.trie.len()], vec![0u32; self.trie.len()]);
        for (cell, weight) in self.cells.iter() {
            let whole = self.events[cell.event as usize].weight.period.max(1);
            shares[cell.node as usize] += (weight.period as f32 / whole as f32).abs();
        }
        let parent = |node: usize| self.trie.link(node as u32).parent as usize;
        (1..shares.len()).rev().for_each(|node| shares[parent(node)] += shares[node]);
        (1..depths.len()).for_each(|node| depths[node] = depths[parent(node)] + 1);
        let mut order: Vec<u32> = (0..shares.len() as u32).collect();
        order.select_nth_unstable_by(most, |&a, &b| {
            let (a, b) = (a as usize, b as usize);
            shares[b].total_cmp(&shares[a]).then(depths[a].cmp(&depths[b]))
        });
        let mut is_kept = vec![false; shares.len()];
        order[..most.max(1)].iter().for_each(|&node| is_kept[node as usize] = true);
        is_kept
    }
}
