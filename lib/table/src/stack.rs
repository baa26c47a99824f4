//! The `stack` column: for each row, a list of indexes into the batch's dictionary of frames.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int32Array, ListArray, RecordBatch, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;

use crate::columns::{STACK, STACK_FAULT, STACK_TRUNCATED};
use crate::intern::{NONE, Renumbering, Strings, dictionary};
use crate::view::{Flags, Text};

/// Entries at which a batch of stacks is full. It bounds a stage's memory, however deep they are.
pub const BATCH_ENTRIES: usize = 1 << 21;

/// A view of a stack column.
pub struct Stacks<'a> {
    list: &'a ListArray,
    entries: &'a [i32],
    frames: RecordBatch,
}

impl<'a> Stacks<'a> {
    /// The batch's stacks, if it has the column.
    pub fn new(batch: &'a RecordBatch) -> Option<Self> {
        Self::of(batch.column_by_name(STACK)?)
    }

    pub fn of(array: &'a ArrayRef) -> Option<Self> {
        let list = array.as_list_opt::<i32>()?;
        let dictionary = list.values().as_dictionary_opt::<Int32Type>()?;
        let frames = dictionary.values().as_struct_opt()?.into();
        Some(Self { list, entries: dictionary.keys().values(), frames })
    }

    /// The dictionary, as a table with a row per frame.
    pub fn frames(&self) -> &RecordBatch {
        &self.frames
    }

    /// The row's frames, leaf first. A row without a stack has none.
    #[inline]
    pub fn get(&self, row: usize) -> &'a [i32] {
        if self.is_null(row) {
            return &[];
        }
        let bounds = self.list.value_offsets();
        &self.entries[bounds[row] as usize..bounds[row + 1] as usize]
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.list.is_null(row)
    }

    /// The same stacks over another dictionary, whose rows correspond to those of this one.
    pub fn with_frames(&self, frames: RecordBatch) -> ArrayRef {
        let frames = Arc::new(StructArray::from(frames));
        let entries = self.list.values().as_any_dictionary().with_values(frames);
        list_of(self.list.offsets().clone(), entries, self.list.nulls().cloned())
    }
}

/// Collects stacks whose entries are frame ids of the caller's choosing.
pub struct StacksBuilder {
    entries: Vec<u32>,
    bounds: Vec<i32>,
    valid: NullBufferBuilder,
}

impl Default for StacksBuilder {
    fn default() -> Self {
        Self { entries: Vec::new(), bounds: vec![0], valid: NullBufferBuilder::new(0) }
    }
}

impl StacksBuilder {
    /// The entries of all stacks. What is appended here belongs to the next [`Self::end_stack`].
    #[inline]
    pub fn entries(&mut self) -> &mut Vec<u32> {
        &mut self.entries
    }

    #[inline]
    pub fn end_stack(&mut self) {
        self.bounds.push(self.entries.len() as i32);
        self.valid.append_non_null();
    }

    pub fn push(&mut self, stack: &[u32]) {
        self.entries.extend_from_slice(stack);
        self.end_stack();
    }

    pub fn push_null(&mut self) {
        self.bounds.push(self.entries.len() as i32);
        self.valid.append_null();
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= BATCH_ENTRIES
    }

    /// The column, when the ids are rows of `frames`.
    pub fn finish(mut self, frames: RecordBatch) -> ArrayRef {
        let keys: Vec<i32> = self.entries.into_iter().map(|id| id as i32).collect();
        assemble(OffsetBuffer::new(self.bounds.into()), keys.into(), self.valid.finish(), frames)
    }

    /// The column, when the ids are any below `limit`. `frames` makes the table of those in use.
    pub fn finish_compact(
        mut self,
        limit: usize,
        frames: impl FnOnce(&[u32]) -> RecordBatch,
    ) -> ArrayRef {
        let mut used = Renumbering::new(limit);
        self.entries.iter_mut().for_each(|id| *id = used.number(*id));
        self.finish(frames(used.ids()))
    }
}

pub fn assemble(
    bounds: OffsetBuffer<i32>,
    keys: Int32Array,
    valid: Option<NullBuffer>,
    frames: RecordBatch,
) -> ArrayRef {
    let entries = dictionary(keys, Arc::new(StructArray::from(frames)));
    list_of(bounds, Arc::new(entries.expect("each entry is a frame")), valid)
}

pub fn list_of(
    bounds: OffsetBuffer<i32>,
    entries: ArrayRef,
    valid: Option<NullBuffer>,
) -> ArrayRef {
    let field = Field::new_list_field(entries.data_type().clone(), true);
    Arc::new(ListArray::new(field.into(), bounds, entries, valid))
}

/// Why a stack cannot be trusted to its root: the values of the column `stack_fault`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TruncationReason {
    /// The copy of the stack's memory ended before the stack did.
    CopySize,
    /// The kernel or the hardware stopped at its greatest depth.
    DepthLimit,
    /// A walk by frame pointers met code that keeps none, and ended there or skipped callers.
    NoFramePointer,
    /// An unwind table was missing, or led nowhere.
    FailedStep,
}

impl TruncationReason {
    pub const ALL: [TruncationReason; 4] = [
        TruncationReason::CopySize,
        TruncationReason::DepthLimit,
        TruncationReason::NoFramePointer,
        TruncationReason::FailedStep,
    ];

    pub fn name(self) -> &'static str {
        match self {
            TruncationReason::CopySize => "copy_size",
            TruncationReason::DepthLimit => "depth_limit",
            TruncationReason::NoFramePointer => "no_frame_pointer",
            TruncationReason::FailedStep => "failed_step",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fault| fault.name() == name)
    }
}

/// How a stack ends: its `stack_truncated` and `stack_fault`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quality {
    pub truncated: bool,
    pub fault: Option<TruncationReason>,
}

impl Quality {
    pub const COMPLETE: Self = Self { truncated: false, fault: None };

    pub fn truncated_by(fault: TruncationReason) -> Self {
        Self { truncated: true, fault: Some(fault) }
    }

    /// A function from a row of the batch to the quality of its stack.
    pub fn reader(batch: &RecordBatch) -> impl Fn(usize) -> Self + '_ {
        let truncated = Flags::new(batch, STACK_TRUNCATED);
        let text = Text::new(batch, STACK_FAULT);
        let faults: Vec<_> = text.dictionary().map(TruncationReason::from_name).collect();
        move |row| Self {
            truncated: truncated.get(row),
            fault: text.key(row).and_then(|key| faults[key]),
        }
    }

    /// The two columns, for stacks of these qualities.
    pub fn columns(qualities: &[Self]) -> [(&'static str, ArrayRef); 2] {
        let mut names = Strings::default();
        let ids = TruncationReason::ALL.map(|fault| names.intern(fault.name()));
        let faults = qualities.iter().map(|it| it.fault.map_or(NONE, |fault| ids[fault as usize]));
        let truncated =
            BooleanBuffer::collect_bool(qualities.len(), |row| qualities[row].truncated);
        [
            (STACK_TRUNCATED, Arc::new(BooleanArray::from(truncated))),
            (STACK_FAULT, names.column(faults)),
        ]
    }
}
