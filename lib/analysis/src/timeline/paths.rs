//! A timeline's stacks and their weights, cut down to a given size.

use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::Weight;

use super::Timeline;
use perfpipe_calltree::{CallTreeBuilder, NodeMap, ROOT};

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

    pub fn iter(&self) -> impl Iterator<Item = (Cell, Weight)> {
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
        let smaller = (self.stacks.tree().node_count() > most_nodes)
            .then(|| self.prune(most_nodes, &mut pruned));
        let (stacks, mut cells) =
            smaller.as_ref().map_or((&self.stacks, &self.cells), |it| (&it.0, &it.1));
        let mut coarser;
        while cells.cells.len() > most_cells && cells.slots() > MOST_SLOTS / 100 {
            coarser = cells.coarser();
            cells = &coarser;
        }

        let (tree, children) = (stacks.tree(), stacks.tree().children());
        let (mut nodes, mut places) =
            (Vec::with_capacity(tree.node_count()), vec![NONE; tree.node_count()]);
        let mut pending = vec![(ROOT, 0)];
        while let Some((node, depth)) = pending.pop() {
            places[node as usize] = nodes.len() as u32;
            nodes.push((depth, if node == ROOT { NONE } else { tree.frame(node) }));
            let first = pending.len();
            pending.extend(children.of(node).map(|child| (child, depth + 1)));
            // Subtrees that are alike then read alike, which compresses well.
            pending[first..].sort_unstable_by_key(|&(child, _)| tree.frame(child));
        }
        let place =
            |(cell, weight): (Cell, _)| (Cell { node: places[cell.node as usize], ..cell }, weight);
        let mut sorted: Vec<(Cell, Weight)> = cells.iter().map(place).collect();
        sorted.sort_unstable_by_key(|&(cell, _)| cell);
        Paths { nodes, cells: sorted, slot_length: cells.slot_length, span: cells.span, pruned }
    }

    fn prune(&self, most_nodes: usize, pruned: &mut [Weight]) -> (CallTreeBuilder, Cells) {
        let (tree, is_kept) = (self.stacks.tree(), self.heaviest_nodes(most_nodes));
        let (mut smaller, mut cells) =
            (CallTreeBuilder::default(), Cells::new(self.cells.slot_length));
        let mut map = NodeMap::new(tree);
        for (cell, weight) in self.cells.iter() {
            let parent = tree.parent(cell.node);
            let mut callers =
                map.image(parent, 0, ROOT, |outer, node| match is_kept[node as usize] {
                    true => smaller.child(outer, tree.frame(node)),
                    false => outer,
                });
            if !is_kept[parent as usize] {
                callers = smaller.child(callers, self.steps.pruned);
                pruned[cell.event as usize] += weight;
            }
            cells.insert(
                Cell { node: smaller.child(callers, tree.frame(cell.node)), ..cell },
                weight,
            );
        }
        (smaller, cells)
    }

    /// Marks the nodes with the greatest shares of their events, and of equals those nearest the
    /// root. So the parent of a marked node is marked.
    fn heaviest_nodes(&self, most: usize) -> Vec<bool> {
        let tree = self.stacks.tree();
        let mut shares = vec![0f32; tree.node_count()];
        for (cell, weight) in self.cells.iter() {
            let whole = self.events[cell.event as usize].weight.period.max(1);
            shares[cell.node as usize] += (weight.period as f32 / whole as f32).abs();
        }
        let (shares, depths) = (tree.totals(shares), tree.depths());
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
