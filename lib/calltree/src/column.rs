//! The column `stack` within a process: for each row, a node of the batch's call tree.
//!
//! It is an Arrow dictionary whose values are the nodes, so that slicing a batch or taking rows from
//! it needs no case of its own. A node has a `parent`, and a `frame` in the batch's table of frames.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch, StructArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, NullBufferBuilder, ScalarBuffer};
use perfpipe_table::batch_of;
use perfpipe_table::columns::STACK;
use perfpipe_table::intern::{Renumbering, dictionary};

use crate::builder::Nodes;
use crate::tree::{CallTree, FrameId, NodeId, ROOT};

const PARENT: &str = "parent";
const FRAME: &str = "frame";

/// A view of a stack column.
pub struct Stacks<'a> {
    rows: &'a Int32Array,
    /// [`ROOT`] where a row is null.
    leaves: &'a [NodeId],
    nodes: &'a StructArray,
    tree: CallTree<'a>,
    frames: RecordBatch,
}

fn unsigned(array: &Int32Array) -> &[u32] {
    array.values().inner().typed_data()
}

fn signed(ids: Vec<u32>, valid: Option<NullBuffer>) -> Int32Array {
    Int32Array::new(ScalarBuffer::from(ScalarBuffer::from(ids).into_inner()), valid)
}

impl<'a> Stacks<'a> {
    /// The batch's stacks, if it has the column.
    pub fn new(batch: &'a RecordBatch) -> Option<Self> {
        Self::of(batch.column_by_name(STACK)?)
    }

    pub fn of(array: &'a ArrayRef) -> Option<Self> {
        let array = array.as_dictionary_opt::<Int32Type>()?;
        let nodes = array.values().as_struct_opt()?;
        let parents = unsigned(nodes.column_by_name(PARENT)?.as_primitive_opt()?);
        let frames = nodes.column_by_name(FRAME)?.as_dictionary_opt::<Int32Type>()?;
        let tree = match parents {
            // Arrow's empty arrays lack even the root.
            [] => CallTree { parents: &[ROOT], frames: &[0] },
            _ => CallTree { parents, frames: unsigned(frames.keys()) },
        };
        Some(Self {
            rows: array.keys(),
            leaves: unsigned(array.keys()),
            nodes,
            tree,
            frames: frames.values().as_struct_opt()?.into(),
        })
    }

    /// A table with a row for each frame that the tree refers to.
    pub fn frames(&self) -> &RecordBatch {
        &self.frames
    }

    #[inline]
    pub fn tree(&self) -> CallTree<'a> {
        self.tree
    }

    pub fn rows(&self) -> usize {
        self.leaves.len()
    }

    /// The node of the row's leaf. A null and an empty stack have [`ROOT`].
    #[inline]
    pub fn node(&self, row: usize) -> NodeId {
        self.leaves[row]
    }

    /// The row's frames, leaf first.
    #[inline]
    pub fn get(&self, row: usize) -> impl Iterator<Item = FrameId> + 'a {
        self.tree.stack(self.node(row))
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.rows.is_null(row)
    }

    /// The same stacks over another table, whose rows correspond to those of [`Self::frames`].
    pub fn with_frames(&self, frames: RecordBatch) -> ArrayRef {
        let frames = self.nodes[FRAME].as_any_dictionary().with_values(structures(frames));
        assemble(self.rows.clone(), self.nodes[PARENT].clone(), frames)
    }

    /// The same stacks, with each frame replaced by the row of `frames` that `ids` has for it.
    pub fn renumbered(&self, ids: &[FrameId], frames: RecordBatch) -> ArrayRef {
        let of_nodes = self.tree.frames[1..].iter().map(|&frame| ids[frame as usize]);
        let of_nodes = [0].into_iter().chain(of_nodes).collect();
        column(
            self.rows.clone(),
            Nodes { parents: self.tree.parents.to_vec(), frames: of_nodes },
            frames,
        )
    }

    /// The same rows in another tree, where `image` gives the place of each node of this one.
    pub fn moved(
        &self,
        nodes: Nodes,
        image: impl Fn(NodeId) -> NodeId,
        frames: RecordBatch,
    ) -> ArrayRef {
        let leaves = self.leaves.iter().map(|&node| image(node)).collect();
        column(signed(leaves, self.rows.nulls().cloned()), nodes, frames)
    }
}

fn structures(table: RecordBatch) -> ArrayRef {
    Arc::new(StructArray::from(table))
}

fn frame_column(ids: Vec<FrameId>, frames: RecordBatch) -> ArrayRef {
    let mut has_frame = BooleanBufferBuilder::new(ids.len());
    has_frame.append(false);
    has_frame.append_n(ids.len() - 1, true);
    let ids = signed(ids, Some(has_frame.finish().into()));
    Arc::new(dictionary(ids, structures(frames)).expect("each frame is a row of the table"))
}

fn assemble(rows: Int32Array, parents: ArrayRef, frames: ArrayRef) -> ArrayRef {
    let nodes = batch_of(parents.len(), [(PARENT, parents), (FRAME, frames)]);
    Arc::new(dictionary(rows, structures(nodes)).expect("each row has a node of the tree"))
}

fn column(rows: Int32Array, nodes: Nodes, frames: RecordBatch) -> ArrayRef {
    assemble(rows, Arc::new(signed(nodes.parents, None)), frame_column(nodes.frames, frames))
}

/// Collects stacks whose frames are ids of the caller's choosing.
pub struct StacksBuilder {
    pub nodes: Nodes,
    leaves: Vec<NodeId>,
    valid: NullBufferBuilder,
}

impl Default for StacksBuilder {
    fn default() -> Self {
        Self::new(Nodes::default())
    }
}

impl StacksBuilder {
    /// For rows in a tree that has these nodes to begin with.
    pub fn new(nodes: Nodes) -> Self {
        Self { nodes, leaves: Vec::new(), valid: NullBufferBuilder::new(0) }
    }

    /// Adds a row that has one of [`Self::nodes`], or is null.
    #[inline]
    pub fn push_node(&mut self, node: Option<NodeId>) {
        self.leaves.push(node.unwrap_or(ROOT));
        self.valid.append(node.is_some());
    }

    /// The column, when the ids are rows of `frames`.
    pub fn finish(mut self, frames: RecordBatch) -> ArrayRef {
        column(signed(self.leaves, self.valid.finish()), self.nodes, frames)
    }

    /// The column, when the ids are any below `limit`. `frames` makes the table of those in use.
    pub fn finish_compact(
        mut self,
        limit: usize,
        frames: impl FnOnce(&[FrameId]) -> RecordBatch,
    ) -> ArrayRef {
        let mut used = Renumbering::new(limit);
        self.nodes.frames[1..].iter_mut().for_each(|id| *id = used.number(*id));
        self.finish(frames(used.ids()))
    }
}
