//! The distinct stacks of each group, with their weights.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_calltree::{CallTreeBuilder, FrameId, NodeId, NodeMap, ROOT, Stacks, StacksBuilder};
use perfpipe_table::columns::{self, BRANCHES, STACK, WAKER_STACK};
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::lists::Lists;
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Losses, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns};

use super::kept_lists::KeptLists;

/// The columns of lists that can be kept with a stack.
const LISTS: [&str; 2] = [BRANCHES, WAKER_STACK];

/// The most rows in a batch without stacks.
const BATCH_ROWS: usize = 1 << 16;

/// All the weights of some rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sums {
    pub weight: Weight,
    pub losses: Losses,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, other: Sums) {
        self.weight += other.weight;
        self.losses += other.losses;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct KeptStack {
    group: u32,
    /// Those of the leaf, or [`NONE`] for a null stack.
    callers: NodeId,
    /// [`NONE`] for an empty stack. Most leaves are new, so they are not looked for in the tree.
    leaf: FrameId,
    /// For each of [`LISTS`], the id of its list, or [`NONE`].
    lists: [u32; 2],
    quality: Quality,
}

#[derive(Default)]
pub(crate) struct KeptStacks {
    /// Made when the first frames show which fields of their own they have.
    frames: Option<RowSet>,
    tree: CallTreeBuilder,
    stacks: Distinct<KeptStack>,
    keeps_lists: bool,
    /// Each is made when the first batch has its column.
    lists: [Option<KeptLists>; 2],
    pub(super) sums: Vec<Sums>,
}

impl KeptStacks {
    pub fn with_lists() -> Self {
        Self { keeps_lists: true, ..Self::default() }
    }

    fn intern_lists(&mut self, batch: &RecordBatch, which: usize) -> Result<Option<Vec<u32>>> {
        let column = batch.column_by_name(LISTS[which]).filter(|_| self.keeps_lists);
        let Some(lists) = column.and_then(Lists::of) else { return Ok(None) };
        let kept = match &mut self.lists[which] {
            Some(kept) => kept,
            none => none.insert(KeptLists::new(LISTS[which])?),
        };
        kept.intern(batch, &lists).map(Some)
    }

    pub fn add(&mut self, batch: &RecordBatch, groups: &[u32]) -> Result<()> {
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let stacks = Stacks::new(batch);
        let frames = stacks.as_ref().map(|it| self.intern_frames(it.frames())).transpose()?;
        let mut stacks =
            stacks.zip(frames).map(|(it, frames)| (NodeMap::new(it.tree()), it, frames));
        let lists = [self.intern_lists(batch, 0)?, self.intern_lists(batch, 1)?];
        for (row, &group) in groups.iter().enumerate() {
            let sums = Sums { weight: weights.get(row), losses: weights.losses(row) };
            if sums == Sums::default() {
                continue;
            }
            let stack = stacks.as_mut().filter(|(_, stacks, _)| !stacks.is_null(row));
            let (callers, leaf) = stack.map_or((NONE, NONE), |(map, stacks, frames)| {
                let (tree, leaf) = (stacks.tree(), stacks.node(row));
                let frame = |node| frames[tree.frame(node) as usize];
                let child = |parent, node| self.tree.child(parent, frame(node));
                (
                    map.image(tree.parent(leaf), 0, ROOT, child),
                    if leaf == ROOT { NONE } else { frame(leaf) },
                )
            });
            let lists = lists.each_ref().map(|ids| ids.as_ref().map_or(NONE, |ids| ids[row]));
            let id = self.stacks.intern(KeptStack {
                group,
                callers,
                leaf,
                lists,
                quality: quality(row),
            });
            let id = id as usize;
            self.sums.resize(self.stacks.len(), Sums::default());
            self.sums[id].add(sums);
        }
        Ok(())
    }

    fn intern_frames(&mut self, frames: &RecordBatch) -> Result<Vec<u32>> {
        let set = match &mut self.frames {
            Some(set) if !set.is_empty() => set,
            unused => {
                let own = named_columns(frames).map(|(name, _)| name);
                let own = own.filter(|name| !columns::is_frame_field(name));
                let known = columns::FRAME_COLUMNS.iter().map(|column| column.name);
                unused.insert(RowSet::new(known.chain(own))?)
            }
        };
        set.intern(frames)
    }

    pub fn group(&self, stack: u32) -> u32 {
        self.stacks[stack as usize].group
    }

    /// The weight of each stack since the last call.
    pub fn take_weights(&mut self) -> Vec<Weight> {
        self.sums.iter_mut().map(|sums| std::mem::take(sums).weight).collect()
    }

    /// The rows in batches, of which there is at least one. Rows with stacks share one tree, and so
    /// make one batch.
    pub fn batches<'a, R>(&self, rows: &'a [R]) -> impl Iterator<Item = &'a [R]> {
        let has_tree = self.tree.tree().node_count() > 1;
        let batches = rows.chunks(if has_tree { usize::MAX } else { BATCH_ROWS });
        batches.chain(rows.is_empty().then_some(rows))
    }

    /// `stack`, the columns of its quality, and any lists. A row without a kept stack gets a null.
    pub fn columns(
        &self,
        rows: impl ExactSizeIterator<Item = Option<u32>>,
    ) -> impl Iterator<Item = (&'static str, ArrayRef)> {
        let mut builder = StacksBuilder::new(self.tree.nodes().copy_with_room(rows.len()));
        let (mut qualities, mut lists) = (Vec::new(), Vec::new());
        let null = KeptStack {
            group: NONE,
            callers: NONE,
            leaf: NONE,
            lists: [NONE; 2],
            quality: Quality::COMPLETE,
        };
        for stack in rows.map(|row| row.map_or(null, |it| self.stacks[it as usize])) {
            let node = match (stack.callers, stack.leaf) {
                (NONE, _) => None,
                (_, NONE) => Some(ROOT),
                (callers, leaf) => Some(builder.nodes.push(callers, leaf)),
            };
            builder.push_node(node);
            qualities.push(stack.quality);
            lists.push(stack.lists);
        }
        let stacks = match &self.frames {
            Some(frames) => builder.finish_compact(frames.len(), |ids| frames.take_seen(ids)),
            None => builder.finish(batch_of::<&str>(0, [])),
        };
        let column = |which: usize| {
            let kept = self.lists[which].as_ref()?;
            Some((kept.name, kept.column(lists.iter().map(|it| it[which]))))
        };
        let lists = [0, 1].map(column).into_iter().flatten();
        [(STACK, stacks)].into_iter().chain(Quality::columns(&qualities)).chain(lists)
    }
}
