//! Holds all stacks of a report once, and makes the call tree of any row from them.

use std::sync::OnceLock;

use anyhow::Result;
use perfpipe_calltree::{
    CallTreeBuilder, Cursor, NodeId, NodeMap, PrunedTree, ROOT, Stacks, Threshold,
};
use perfpipe_table::RecordBatch;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Weight, Weights};

use super::index::Index;
use super::labels::{CodeKind, FrameKey, Label, Labeller};
use super::order::Order;
use super::wakers::with_waker_stacks;
use crate::aggregate::group::Grouper;

/// The stacks of a report.
pub struct CallGraph {
    /// Whether a row's tree has every sample that passes through it, or only its own.
    inclusive: bool,
    /// Whether callers start at the real function, past what was inlined into it.
    pub(crate) skips_inlined_start: bool,
    /// Which way the trees of waits with wakers will lead.
    pub(crate) order: Order,
    key: FrameKey,
    labeller: Labeller,
    labels: Distinct<Label>,
    builder: CallTreeBuilder,
    /// A frame of the tree is a label, and the row that it belongs to if that matters.
    frames: Distinct<(u32, u32)>,
    /// When inclusive: the weight that ends at each node.
    own: Vec<Weight>,
    /// Otherwise: for each row, the nodes at which its own stacks end.
    ends: Vec<Vec<(NodeId, Weight)>>,
    index: OnceLock<Index>,
}

/// A frame of a batch, and the frame of the graph that it last became.
#[derive(Clone, Copy)]
struct Recent {
    label: u32,
    owner: u32,
    id: u32,
}

impl Recent {
    #[inline]
    fn id(&mut self, owner: u32, frames: &mut Distinct<(u32, u32)>) -> u32 {
        if self.owner != owner || self.id == NONE {
            self.look_up(owner, frames);
        }
        self.id
    }

    /// Not inlined, to keep the loops over frames small.
    #[inline(never)]
    fn look_up(&mut self, owner: u32, frames: &mut Distinct<(u32, u32)>) {
        (self.owner, self.id) = (owner, frames.intern((self.label, owner)));
    }
}

impl CallGraph {
    pub(crate) fn new(key: FrameKey, inclusive: bool) -> Self {
        Self {
            inclusive,
            skips_inlined_start: false,
            order: Order::Callee,
            key,
            labeller: Labeller::new(key),
            labels: Distinct::default(),
            builder: CallTreeBuilder::default(),
            frames: Distinct::default(),
            own: Vec::new(),
            ends: Vec::new(),
            index: OnceLock::new(),
        }
    }

    /// Adds the stacks of a batch whose rows are in these groups.
    pub(crate) fn add(
        &mut self,
        batch: &RecordBatch,
        groups: &[u32],
        grouper: &mut Grouper,
    ) -> Result<()> {
        // A waker's functions have no part in the inclusive figures.
        let joined = if self.inclusive { None } else { with_waker_stacks(batch, self.order)? };
        let Some(stacks) = Stacks::new(joined.as_ref().unwrap_or(batch)) else { return Ok(()) };
        self.index.take();
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        // Only inlining shows in a tree, so that namesakes in other sorts of code merge.
        let merged = |label: Label| match label.code {
            CodeKind::Inlined => label,
            _ => Label { code: CodeKind::User, ..label },
        };
        let labels = self.labeller.label(stacks.frames(), |it| self.labels.intern(merged(it)))?;
        let truncated = self.labels.intern(Label::truncated());
        let mut frame_groups = self.inclusive.then(|| grouper.frames(&stacks)).transpose()?;
        let mut recent =
            Vec::from_iter(labels.iter().map(|&label| Recent { label, owner: NONE, id: NONE }));
        let (tree, is_one_row) = (stacks.tree(), !grouper.tells_frames_apart());
        let (mut map, builder) = (NodeMap::new(tree), &mut self.builder);
        // In the order of their callers, rows walk through both trees rather than jump about in
        // them. With other keys, that would reorder siblings that have one name and one weight.
        let mut order = Vec::from_iter(
            (0..groups.len()).map(|row| (tree.parent(stacks.node(row)), row as u32)),
        );
        if self.key == FrameKey::Function {
            order.sort_unstable();
        }
        for row in order.into_iter().map(|(_, row)| row as usize) {
            let (group, leaf, weight) = (groups[row], stacks.node(row), weights.get(row));
            if leaf == ROOT || weight.is_zero() {
                continue;
            }
            let (owner, context) =
                if self.inclusive { (group, grouper.context(group)) } else { (NONE, 0) };
            let (tag, base) = match quality(row).truncated {
                true => {
                    let frame =
                        self.frames.intern((truncated, if is_one_row { owner } else { NONE }));
                    (2 * context + 1, builder.child(ROOT, frame))
                }
                false => (2 * context, ROOT),
            };
            let mut child = |parent, node, owner| {
                builder.child(parent, recent[tree.frame(node) as usize].id(owner, &mut self.frames))
            };
            let callers = map.image(tree.parent(leaf), tag, base, |parent, node| {
                let owner =
                    frame_groups.as_mut().map_or(NONE, |it| grouper.of_node(it, context, node));
                child(parent, node, owner)
            });
            let end = child(callers, leaf, owner);
            if self.inclusive {
                self.own.resize(self.own.len().max(end as usize + 1), Weight::default());
                self.own[end as usize] += weight;
            } else {
                self.ends.resize(self.ends.len().max(group as usize + 1), Vec::new());
                self.ends[group as usize].push((end, weight));
            }
        }
        Ok(())
    }

    /// What the nodes of the trees point at.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Whether the trees hold the samples of callees too.
    pub fn is_inclusive(&self) -> bool {
        self.inclusive
    }

    /// The period of the stacks that pass through a row, in an inclusive graph.
    pub fn period_through(&self, row: usize) -> i64 {
        self.index().outermost(row).map(|cursor| cursor.weight.period).sum()
    }

    /// The tree of a row of the report, whose weight is `total`.
    pub fn tree(
        &self,
        row: usize,
        total: Weight,
        order: Order,
        threshold: Threshold,
    ) -> PrunedTree {
        let name = |label: u32| {
            let label = &self.labels[label as usize];
            (label.name.as_str(), self.key == FrameKey::Function && label.code == CodeKind::Inlined)
        };
        match (self.inclusive, order) {
            (false, Order::Callee) => {
                let tree = self.builder.tree();
                let ends = self.ends.get(row).into_iter().flatten().copied();
                let step = |node| (self.label_at(node), tree.parent(node));
                self.callers(total, ends, step, threshold, name)
            }
            (false, Order::Caller) => {
                let (stacks, own) = self.own_stacks(row, total);
                PrunedTree::new(stacks.tree(), own, threshold, name)
            }
            (true, Order::Callee) => {
                let index = self.index();
                self.callers(total, index.innermost(row), |node| index.step(node), threshold, name)
            }
            (true, Order::Caller) => {
                let index = self.index();
                let inwards =
                    |from: &Cursor, next: &mut Vec<Cursor>| index.children(from.node, next);
                PrunedTree::grow(total, index.outermost(row).collect(), threshold, inwards, name)
            }
        }
    }

    /// The tree that leads outwards from these nodes. `step` gives a node's label and parent.
    fn callers<K: Ord>(
        &self,
        total: Weight,
        ends: impl Iterator<Item = (NodeId, Weight)>,
        step: impl Fn(NodeId) -> (u32, NodeId),
        threshold: Threshold,
        name: impl Fn(u32) -> K,
    ) -> PrunedTree {
        let cursor = |node, weight| Cursor { label: step(node).0, node, weight };
        let start = |(mut node, weight)| {
            while let (label, parent) = step(node)
                && self.skips_inlined_start
                && self.labels[label as usize].code == CodeKind::Inlined
                && parent != ROOT
            {
                node = parent;
            }
            cursor(node, weight)
        };
        let outwards =
            |from: &Cursor, next: &mut Vec<Cursor>| match (step(from.node).1, next.last_mut()) {
                (ROOT, _) => {}
                (parent, Some(last)) if last.node == parent => last.weight += from.weight,
                (parent, _) => next.push(cursor(parent, from.weight)),
            };
        PrunedTree::grow(total, ends.map(start).collect(), threshold, outwards, name)
    }

    #[inline]
    fn label_at(&self, node: NodeId) -> u32 {
        self.frames[self.builder.tree().frame(node) as usize].0
    }

    /// The stacks of one row alone, as a tree of labels, and the weight that ends at each node.
    fn own_stacks(&self, row: usize, total: Weight) -> (CallTreeBuilder, Vec<Weight>) {
        let (mut stacks, mut own, mut labels) =
            (CallTreeBuilder::default(), vec![total], Vec::new());
        for &(end, weight) in self.ends.get(row).into_iter().flatten() {
            labels.extend(self.builder.tree().ancestors(end).map(|node| self.label_at(node)));
            let leaf = stacks.descend(ROOT, labels.drain(..).rev()) as usize;
            own.resize(own.len().max(leaf + 1), Weight::default());
            own[leaf] += weight;
            own[ROOT as usize] = own[ROOT as usize] - weight;
        }
        (stacks, own)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(self.builder.tree(), &self.frames, &self.own))
    }
}
