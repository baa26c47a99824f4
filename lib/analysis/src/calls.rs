//! Holds all stacks of a report once, and makes the call tree of any row from them.

use std::sync::OnceLock;

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::stack::{Quality, Stacks};
use perfpipe_table::view::{Weight, Weights};

use crate::group::Grouper;
use crate::labels::{Code, FrameKey, Label, Labeller};
use crate::tree::{Cursor, Threshold, Tree};
use crate::trie::{ROOT, Trie};

/// Which end of a chain comes first in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From the root inwards. A row with children starts at its own outermost frame instead.
    Caller,
    /// From the row's innermost frame outwards.
    Callee,
}

/// The stacks of a report.
pub struct CallGraph {
    /// Whether a row's tree has every sample that passes through it, or only its own.
    inclusive: bool,
    /// Whether callers start at the real function, past what was inlined into it.
    pub(crate) skips_inlined_start: bool,
    labeller: Labeller,
    labels: Distinct<Label>,
    trie: Trie,
    /// A step of the trie is a label, and the row that the frame belongs to if that matters.
    steps: Distinct<(u32, u32)>,
    /// For each row, the nodes at which its own stacks end. Unused when inclusive.
    ends: Vec<Vec<(u32, Weight)>>,
    index: OnceLock<Index>,
}

/// Where the rows occur in the trie.
struct Index {
    totals: Vec<Weight>,
    /// For each row its nodes, each with the place in this list of the nearest one outside it.
    occurrences: Vec<Vec<(u32, u32)>>,
}

/// Not inlined, to keep the loops over frames small.
#[inline(never)]
fn new_step(
    steps: &mut Distinct<(u32, u32)>,
    label: u32,
    owner: u32,
    last: &mut (u32, u32),
) -> u32 {
    *last = (owner, steps.intern((label, owner)));
    last.1
}

impl CallGraph {
    pub(crate) fn new(key: FrameKey, inclusive: bool) -> Self {
        Self {
            inclusive,
            skips_inlined_start: false,
            labeller: Labeller::new(key),
            labels: Distinct::default(),
            trie: Trie::default(),
            steps: Distinct::default(),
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
        let Some(stacks) = Stacks::new(batch) else { return Ok(()) };
        self.index.take();
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        // Only inlining shows in a tree, so that namesakes in other sorts of code merge.
        let merged = |label: Label| match label.code {
            Code::Inlined => label,
            _ => Label { code: Code::User, ..label },
        };
        let labels = self.labeller.label(stacks.frames(), |it| self.labels.intern(merged(it)))?;
        let truncated = self.labels.intern(Label::truncated());
        let mut frames = self.inclusive.then(|| grouper.frames(stacks.frames())).transpose()?;
        // For each frame, its last owner and the step that they make.
        let mut last = vec![(NONE, NONE); labels.len()];
        let (mut path, is_one_row) = (Vec::new(), !grouper.tells_frames_apart());
        for (row, &group) in groups.iter().enumerate() {
            let (stack, weight) = (stacks.get(row), weights.get(row));
            let Some(&leaf) = stack.first().filter(|_| !weight.is_zero()) else { continue };
            path.clear();
            if quality(row).truncated {
                let owner = if self.inclusive && is_one_row { group } else { NONE };
                path.push(self.steps.intern((truncated, owner)));
            }
            let (last, steps) = (&mut last[..], &mut self.steps);
            let mut step = |(frame, owner): (usize, u32)| match last[frame] {
                (known, step) if known == owner && step != NONE => step,
                _ => new_step(steps, labels[frame], owner, &mut last[frame]),
            };
            match &mut frames {
                Some(frames) => {
                    path.extend(grouper.outer_frames(group, stack, frames).map(&mut step));
                    path.push(step((leaf as usize, group)));
                }
                None => path.extend(stack.iter().rev().map(|&frame| step((frame as usize, NONE)))),
            }
            let end = self.trie.add(&path, weight);
            if !self.inclusive {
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
        let (totals, occurrences) = self.occurrences(row);
        let outermost = occurrences.iter().filter(|(_, outer)| *outer == NONE);
        outermost.map(|&(node, _)| totals[node as usize].period).sum()
    }

    /// The tree of a row of the report, whose whole weight is `total`.
    pub fn tree(&self, row: usize, total: Weight, order: Order, threshold: Threshold) -> Tree {
        let name = |label: u32| self.labels[label as usize].name.as_str();
        let cursor = |node, weight| Cursor { label: self.label_at(node), node, weight };
        let outwards = |from: &Cursor, next: &mut Vec<Cursor>| match (
            self.trie.link(from.node).parent,
            next.last_mut(),
        ) {
            (ROOT, _) => {}
            (parent, Some(last)) if last.node == parent => last.weight += from.weight,
            (parent, _) => next.push(cursor(parent, from.weight)),
        };
        match (self.inclusive, order) {
            (false, Order::Callee) => {
                let ends = self.ends.get(row).into_iter().flatten();
                let first = ends.map(|&(node, weight)| cursor(self.start(node), weight)).collect();
                Tree::grow(total, first, threshold, outwards, name)
            }
            (false, Order::Caller) => self.own_stacks(row, total).tree(threshold, name),
            (true, Order::Callee) => {
                let (totals, occurrences) = self.occurrences(row);
                let mut first: Vec<_> = occurrences
                    .iter()
                    .map(|&(node, _)| cursor(self.start(node), totals[node as usize]))
                    .collect();
                // A sample counts at its innermost occurrence alone.
                for &(node, outer) in occurrences.iter().filter(|(_, outer)| *outer != NONE) {
                    let outer = &mut first[outer as usize].weight;
                    *outer = *outer - totals[node as usize];
                }
                first.retain(|cursor| !cursor.weight.is_zero());
                Tree::grow(total, first, threshold, outwards, name)
            }
            (true, Order::Caller) => {
                let (totals, occurrences) = self.occurrences(row);
                let whole = |node: u32| cursor(node, totals[node as usize]);
                let outermost = occurrences.iter().filter(|(_, outer)| *outer == NONE);
                let inwards = |from: &Cursor, next: &mut Vec<Cursor>| {
                    next.extend(self.trie.children(from.node).map(whole));
                };
                let first = outermost.map(|&(node, _)| whole(node)).collect();
                Tree::grow(total, first, threshold, inwards, name)
            }
        }
    }

    /// The node at which the callers of this one start.
    fn start(&self, mut node: u32) -> u32 {
        while self.skips_inlined_start
            && self.labels[self.label_at(node) as usize].code == Code::Inlined
            && self.trie.link(node).parent != ROOT
        {
            node = self.trie.link(node).parent;
        }
        node
    }

    #[inline]
    fn label_at(&self, node: u32) -> u32 {
        self.steps[self.trie.link(node).step as usize].0
    }

    /// The stacks of one row alone, as a trie whose steps are labels.
    fn own_stacks(&self, row: usize, total: Weight) -> Trie {
        let (mut own, mut path, mut rest) = (Trie::default(), Vec::new(), total);
        for &(end, weight) in self.ends.get(row).into_iter().flatten() {
            let nodes = std::iter::successors(Some(end), |&it| Some(self.trie.link(it).parent));
            path.clear();
            path.extend(nodes.take_while(|&node| node != ROOT).map(|node| self.label_at(node)));
            path.reverse();
            own.add(&path, weight);
            rest = rest - weight;
        }
        own.add(&[], rest);
        own
    }

    fn occurrences(&self, row: usize) -> (&[Weight], &[(u32, u32)]) {
        let index = self.index.get_or_init(|| self.index());
        (&index.totals, index.occurrences.get(row).map_or(&[], Vec::as_slice))
    }

    fn index(&self) -> Index {
        let owners = self.steps.iter().map(|&(_, owner)| owner).filter(|&owner| owner != NONE);
        let rows = owners.max().map_or(0, |last| last as usize + 1);
        let mut occurrences = vec![Vec::new(); rows];
        // For each row, its innermost occurrence on the path that is being walked.
        let mut open = vec![NONE; rows];
        let mut pending: Vec<(u32, bool)> =
            self.trie.children(ROOT).map(|it| (it, false)).collect();
        while let Some((node, is_done)) = pending.pop() {
            let owner = self.steps[self.trie.link(node).step as usize].1 as usize;
            if let Some((open, list)) = open.get_mut(owner).zip(occurrences.get_mut(owner)) {
                if is_done {
                    (_, *open) = list[*open as usize];
                    continue;
                }
                list.push((node, *open));
                *open = list.len() as u32 - 1;
                pending.push((node, true));
            }
            pending.extend(self.trie.children(node).map(|child| (child, false)));
        }
        Index { totals: self.trie.totals(), occurrences }
    }
}
