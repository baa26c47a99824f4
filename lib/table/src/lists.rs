//! Columns that have, for each row, a list of indices into the batch's dictionary of structures.
//!
//! `branches` is always held so. `stack` is on pipes and in files; within a process it is a call tree.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;

use crate::intern::{Renumbering, dictionary};

/// Entries at which a batch of lists is full. It bounds a stage's memory, however long they are.
pub const BATCH_ENTRIES: usize = 1 << 21;

/// A view of such a column.
pub struct Lists<'a> {
    list: &'a ListArray,
    entries: &'a [i32],
    table: RecordBatch,
}

impl<'a> Lists<'a> {
    pub fn of(array: &'a ArrayRef) -> Option<Self> {
        let list = array.as_list_opt::<i32>()?;
        let dictionary = list.values().as_dictionary_opt::<Int32Type>()?;
        let table = dictionary.values().as_struct_opt()?.into();
        Some(Self { list, entries: dictionary.keys().values(), table })
    }

    /// The dictionary, as a table with a row for each frame or branch.
    pub fn table(&self) -> &RecordBatch {
        &self.table
    }

    /// The row's entries. A null has none.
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

    /// The same lists over another dictionary, whose rows correspond to those of this one.
    pub fn with_table(&self, table: RecordBatch) -> ArrayRef {
        let table = Arc::new(StructArray::from(table));
        let entries = self.list.values().as_any_dictionary().with_values(table);
        list_of(self.list.offsets().clone(), entries, self.list.nulls().cloned())
    }
}

/// Collects lists whose entries are ids of the caller's choosing.
pub struct ListsBuilder {
    entries: Vec<u32>,
    bounds: Vec<i32>,
    valid: NullBufferBuilder,
}

impl Default for ListsBuilder {
    fn default() -> Self {
        Self { entries: Vec::new(), bounds: vec![0], valid: NullBufferBuilder::new(0) }
    }
}

impl ListsBuilder {
    /// The entries of all lists. What is appended here belongs to the next [`Self::end_list`].
    #[inline]
    pub fn entries(&mut self) -> &mut Vec<u32> {
        &mut self.entries
    }

    #[inline]
    pub fn end_list(&mut self) {
        self.bounds.push(self.entries.len() as i32);
        self.valid.append_non_null();
    }

    pub fn push(&mut self, list: &[u32]) {
        self.entries.extend_from_slice(list);
        self.end_list();
    }

    pub fn push_null(&mut self) {
        self.bounds.push(self.entries.len() as i32);
        self.valid.append_null();
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= BATCH_ENTRIES
    }

    /// The column, when the ids are rows of `table`.
    pub fn finish(mut self, table: RecordBatch) -> ArrayRef {
        let keys: Vec<i32> = self.entries.into_iter().map(|id| id as i32).collect();
        assemble(OffsetBuffer::new(self.bounds.into()), keys.into(), self.valid.finish(), table)
    }

    /// The column, when the ids are any below `limit`. `table` makes the rows of those in use.
    pub fn finish_compact(
        mut self,
        limit: usize,
        table: impl FnOnce(&[u32]) -> RecordBatch,
    ) -> ArrayRef {
        let mut used = Renumbering::new(limit);
        self.entries.iter_mut().for_each(|id| *id = used.number(*id));
        self.finish(table(used.ids()))
    }
}

pub fn assemble(
    bounds: OffsetBuffer<i32>,
    keys: Int32Array,
    valid: Option<NullBuffer>,
    table: RecordBatch,
) -> ArrayRef {
    let entries = dictionary(keys, Arc::new(StructArray::from(table)));
    list_of(bounds, Arc::new(entries.expect("each entry is a row of the table")), valid)
}

pub fn list_of(
    bounds: OffsetBuffer<i32>,
    entries: ArrayRef,
    valid: Option<NullBuffer>,
) -> ArrayRef {
    let field = Field::new_list_field(entries.data_type().clone(), true);
    Arc::new(ListArray::new(field.into(), bounds, entries, valid))
}
