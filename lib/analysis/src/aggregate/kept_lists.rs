//! The distinct lists that belong to kept stacks: their branches, and the stacks of their wakers.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::branches::{CYCLES, FROM, MISPREDICTED, TO, flat_name, flatten, nest};
use perfpipe_table::columns::{BRANCHES, FRAME_COLUMNS};
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::lists::{Lists, ListsBuilder};
use perfpipe_table::{RecordBatch, RowSet};

pub(super) struct KeptLists {
    pub name: &'static str,
    entries: RowSet,
    lists: Slices<u32>,
}

impl KeptLists {
    pub fn new(name: &'static str) -> Result<Self> {
        let fields = || FRAME_COLUMNS.iter().map(|field| field.name);
        let of_end = |end| fields().map(move |field| flat_name(end, field));
        let entries = match name {
            BRANCHES => RowSet::new(
                of_end(FROM).chain(of_end(TO)).chain([MISPREDICTED, CYCLES].map(str::to_owned)),
            )?,
            _ => RowSet::new(fields())?,
        };
        Ok(Self { name, entries, lists: Slices::default() })
    }

    /// The id of each row's list, or [`NONE`].
    pub fn intern(&mut self, batch: &RecordBatch, lists: &Lists) -> Result<Vec<u32>> {
        let table =
            if self.name == BRANCHES { flatten(lists.table()) } else { lists.table().clone() };
        let (ids, mut list) = (self.entries.intern(&table)?, Vec::new());
        let id = |row| {
            list.clear();
            list.extend(lists.get(row).iter().map(|&entry| ids[entry as usize]));
            if lists.is_null(row) { NONE } else { self.lists.intern(&list) }
        };
        Ok((0..batch.num_rows()).map(id).collect())
    }

    pub fn column(&self, lists: impl Iterator<Item = u32>) -> ArrayRef {
        let mut builder = ListsBuilder::default();
        for list in lists {
            if list == NONE { builder.push_null() } else { builder.push(self.lists.get(list)) }
        }
        builder.finish_compact(self.entries.len(), |ids| match self.entries.take_seen(ids) {
            table if self.name == BRANCHES => nest(&table),
            table => table,
        })
    }
}
