//! The distinct lists of branches that belong to kept stacks.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::branches::{
    Branches, CYCLES, FROM, MISPREDICTED, TO, flat_name, flatten, nest,
};
use perfpipe_table::columns::FRAME_COLUMNS;
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::{RecordBatch, RowSet};

pub(super) struct KeptBranches {
    branches: RowSet,
    lists: Slices<u32>,
}

impl KeptBranches {
    pub fn new() -> Result<Self> {
        let of_end = |end| FRAME_COLUMNS.iter().map(move |field| flat_name(end, field.name));
        let names = of_end(FROM).chain(of_end(TO)).chain([MISPREDICTED, CYCLES].map(str::to_owned));
        Ok(Self { branches: RowSet::new(names)?, lists: Slices::default() })
    }

    /// The id of each row's list, or [`NONE`].
    pub fn intern(&mut self, batch: &RecordBatch, branches: &Branches) -> Result<Vec<u32>> {
        let (ids, mut list) = (self.branches.intern(&flatten(branches.table()))?, Vec::new());
        let id = |row| {
            list.clear();
            list.extend(branches.get(row).iter().map(|&branch| ids[branch as usize]));
            if branches.is_null(row) { NONE } else { self.lists.intern(&list) }
        };
        Ok((0..batch.num_rows()).map(id).collect())
    }

    pub fn column(&self, lists: impl Iterator<Item = u32>) -> ArrayRef {
        let mut builder = ListsBuilder::default();
        for list in lists {
            if list == NONE { builder.push_null() } else { builder.push(self.lists.get(list)) }
        }
        builder.finish_compact(self.branches.len(), |ids| nest(&self.branches.take_seen(ids)))
    }
}
