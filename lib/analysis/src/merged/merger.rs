//! Merges the stacks of batches into one tree, whose first level is the threads.

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_calltree::{CallTreeBuilder, FrameId, NodeId, NodeMap, ROOT, Stacks};
use perfpipe_table::columns::{COMM, DERIVED_COLUMNS, FRAME_COLUMNS};
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Text, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch, RowSet};

use super::index::{Frame, Leaf, StackIndex, THREAD_KEYS, sort};
use crate::calls::health::StackCoverage;
use crate::calls::labels::{CodeKind, FrameKey, Label, Labeller};
use crate::events::{GrandTotal, UNKNOWN};

/// Takes the rows of a table of samples. Its memory follows the distinct stacks of each thread.
pub struct StackMerger {
    threads: RowSet,
    thread_nodes: Vec<NodeId>,
    locations: RowSet,
    /// For each location, the frame of a caller that is there.
    location_frames: Vec<FrameId>,
    labeller: Labeller,
    labels: Distinct<Label>,
    frames: Distinct<Frame>,
    builder: CallTreeBuilder,
    leaves: HashMap<NodeId, Weight>,
    units: EventUnits,
    excluded: Vec<&'static str>,
    grand_total: GrandTotal,
    coverage: StackCoverage,
    has_negative_periods: bool,
}

impl StackMerger {
    pub fn new(frame_key: FrameKey) -> Result<Self> {
        Ok(Self {
            threads: RowSet::new(THREAD_KEYS)?,
            thread_nodes: Vec::new(),
            locations: RowSet::new(FRAME_COLUMNS.iter().map(|column| column.name))?,
            location_frames: Vec::new(),
            labeller: Labeller::new(frame_key),
            labels: Distinct::default(),
            frames: Distinct::default(),
            builder: CallTreeBuilder::default(),
            leaves: HashMap::default(),
            units: EventUnits::default(),
            excluded: Vec::new(),
            grand_total: GrandTotal::default(),
            coverage: StackCoverage::default(),
            has_negative_periods: false,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        self.coverage.add(batch);
        let stacks = Stacks::new(batch);
        self.note_excluded(batch, stacks.as_ref().map(Stacks::frames));
        let (threads, leaves) = (self.intern_threads(batch)?, self.intern_locations(batch)?);
        let callers = stacks.as_ref().map(|it| self.intern_locations(it.frames())).transpose()?;
        let (callers, mut stacks) =
            (callers.unwrap_or_default(), stacks.map(|it| (NodeMap::new(it.tree()), it)));
        let label = self.labels.intern(Label::truncated());
        let [truncated, truncated_without_stack] = [label, NONE].map(|tree_label| {
            self.frames.intern(Frame {
                thread: NONE,
                location: NONE,
                flame_label: label,
                tree_label,
            })
        });

        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        for row in (0..batch.num_rows()).filter(|&row| !weights.get(row).is_zero()) {
            let stack = stacks.as_mut().filter(|(_, stacks)| stacks.node(row) != ROOT);
            let mut base = self.thread_nodes[threads[row] as usize];
            if quality(row).truncated {
                let frame = if stack.is_some() { truncated } else { truncated_without_stack };
                base = self.builder.child(base, frame);
            }
            // A leaf has the keys of its row, and the labels of its stack's innermost frame.
            let own = self.location_frames[leaves[row] as usize];
            let (parent, frame) = match stack {
                Some((map, stacks)) => {
                    let (tree, leaf) = (stacks.tree(), stacks.node(row));
                    let frame =
                        |node| self.location_frames[callers[tree.frame(node) as usize] as usize];
                    let child = |parent, node| self.builder.child(parent, frame(node));
                    let parent = map.image(tree.parent(leaf), base, base, child);
                    let labelled = (frame(leaf) != own).then(|| self.frames[frame(leaf) as usize]);
                    (parent, labelled.map(|it| Frame { location: leaves[row], ..it }))
                }
                None => (base, Some(Frame { tree_label: NONE, ..self.frames[own as usize] })),
            };
            let leaf = self.builder.child(parent, frame.map_or(own, |it| self.frames.intern(it)));
            *self.leaves.entry(leaf).or_default() += weights.get(row);
            self.has_negative_periods |= weights.get(row).period < 0;
        }
        Ok(())
    }

    /// A derived key that the rows store cannot be derived again, and callers have no value for a
    /// field that their frames lack.
    fn note_excluded(&mut self, batch: &RecordBatch, frames: Option<&RecordBatch>) {
        let stored = DERIVED_COLUMNS.iter().filter(|it| batch.column_by_name(it.name).is_some());
        let frames = frames.filter(|frames| frames.num_rows() > 0);
        let lacks = |name| frames.is_some_and(|frames| frames.column_by_name(name).is_none());
        for column in stored.chain(FRAME_COLUMNS.iter().filter(|it| lacks(it.name))) {
            self.excluded.extend(Some(column.name).filter(|it| !self.excluded.contains(it)));
        }
    }

    fn intern_threads(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let (ids, comms) = (self.threads.intern(batch)?, Text::new(batch, COMM));
        for (row, &thread) in ids.iter().enumerate() {
            if thread as usize == self.thread_nodes.len() {
                let name = comms.get(row).map(|it| if it.is_empty() { UNKNOWN } else { it });
                let flame_label =
                    name.map_or(NONE, |it| self.labels.intern(Label::plain(it.into())));
                let frame = Frame { thread, location: NONE, flame_label, tree_label: NONE };
                self.thread_nodes.push(self.builder.child(ROOT, self.frames.intern(frame)));
            }
        }
        Ok(ids)
    }

    fn intern_locations(&mut self, table: &RecordBatch) -> Result<Vec<u32>> {
        let ids = self.locations.intern(table)?;
        let new = Vec::from_iter(self.location_frames.len() as u32..self.locations.len() as u32);
        let mut tree_labels = HashMap::default();
        let labels =
            self.labeller.label(&self.locations.take_seen(&new), |it| self.labels.intern(it))?;
        for (location, flame_label) in new.into_iter().zip(labels) {
            // Only inlining shows in a tree, so that namesakes in other sorts of code merge.
            let tree_label = *tree_labels.entry(flame_label).or_insert_with(|| {
                match &self.labels[flame_label as usize] {
                    Label { code: CodeKind::Inlined | CodeKind::User, .. } => flame_label,
                    label => self.labels.intern(Label { code: CodeKind::User, ..label.clone() }),
                }
            });
            let frame = Frame { thread: NONE, location, flame_label, tree_label };
            self.location_frames.push(self.frames.intern(frame));
        }
        Ok(ids)
    }

    /// The stacks so far. `None` if some periods are negative, or recordings with and without stacks
    /// are mixed: the stages that sum rows know what to do about those.
    pub fn index(&self) -> Option<StackIndex> {
        if self.has_negative_periods || self.coverage.check().is_err() {
            return None;
        }
        let tree = self.builder.tree();
        let leaf = |(&node, &weight)| Leaf {
            node,
            location: self.frames[tree.frame(node) as usize].location,
            weight,
        };
        let (nodes, leaves) = sort(tree, self.leaves.iter().map(leaf).collect());
        Some(StackIndex {
            threads: self.threads.to_batch(),
            locations: self.locations.to_batch(),
            labels: self.labels.to_vec(),
            frames: self.frames.to_vec(),
            nodes,
            leaves,
            units: self.units.clone(),
            excluded: self.excluded.clone(),
        })
    }
}
