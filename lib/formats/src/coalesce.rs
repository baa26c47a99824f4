//! Joins small batches. A slow source gives one for every few rows, and each has dictionaries and
//! buffers that cost a few kilobytes however few its rows are.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use perfpipe_calltree::{Stacks, from_lists, lists_column};
use perfpipe_table::RowSet;
use perfpipe_table::columns::{Kind, STACK};
use perfpipe_table::intern::Strings;
use perfpipe_table::lists::{BATCH_ENTRIES, Lists, ListsBuilder};
use perfpipe_table::view::Text;
use perfpipe_table::{batch_of, fields_of, named_columns};

/// From this many rows on, a batch's own cost is small beside theirs.
const SMALL: usize = 1 << 10;
/// Joined batches are handed on at this many rows.
const FULL: usize = 1 << 14;
/// So many batches of one size are joined at a time, so that no row is copied often.
const FAN_IN: usize = 32;

/// Holds small batches back until together they make a large one. Rows keep their order.
#[derive(Default)]
pub struct Coalescer {
    /// Each with the number of times that its rows have been joined.
    parts: Vec<(RecordBatch, usize)>,
    rows: usize,
    entries: usize,
}

impl Coalescer {
    pub fn is_small(batch: &RecordBatch) -> bool {
        batch.num_rows() < SMALL && entries(batch) < BATCH_ENTRIES / FAN_IN
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The rows that are held back.
    pub fn parts(&self) -> impl Iterator<Item = &RecordBatch> {
        self.parts.iter().map(|part| &part.0)
    }

    /// Takes a batch, and gives those that are ready.
    pub fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let is_small = Self::is_small(&batch);
        let fits = is_small && self.parts().all(|it| it.schema_ref() == batch.schema_ref());
        let mut ready = Vec::from_iter(if fits { None } else { self.take()? });
        if !is_small {
            ready.push(batch);
            return Ok(ready);
        }
        (self.rows, self.entries) = (self.rows + batch.num_rows(), self.entries + entries(&batch));
        self.parts.push((batch, 0));
        while let Some(first) = self.parts.len().checked_sub(FAN_IN)
            && let level = self.parts[first].1
            && self.parts.last().is_some_and(|last| last.1 == level)
        {
            let joined = self.join_from(first)?;
            self.parts.push((joined, level + 1));
        }
        if self.rows >= FULL || self.entries >= BATCH_ENTRIES / 2 {
            ready.extend(self.take()?);
        }
        Ok(ready)
    }

    /// All rows that are held back, as one batch.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        (self.rows, self.entries) = (0, 0);
        (!self.is_empty()).then(|| self.join_from(0)).transpose()
    }

    fn join_from(&mut self, first: usize) -> Result<RecordBatch> {
        concat(&self.parts.drain(first..).map(|part| part.0).collect::<Vec<_>>())
    }
}

fn entries(batch: &RecordBatch) -> usize {
    let lists = batch.columns().iter().filter_map(|column| column.as_list_opt::<i32>());
    let nodes = Stacks::new(batch).map(|stacks| stacks.tree().node_count());
    lists.map(|list| list.values().len()).chain(nodes).sum()
}

/// The rows of batches that have the same columns.
fn concat(batches: &[RecordBatch]) -> Result<RecordBatch> {
    if let [only] = batches {
        return Ok(only.clone());
    }
    let columns = named_columns(&batches[0]).enumerate().map(|(index, (name, _))| {
        Ok((name, concat_column(&batches.iter().map(|it| it.column(index)).collect::<Vec<_>>())?))
    });
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    Ok(batch_of(rows, columns.collect::<Result<Vec<_>>>()?))
}

/// Arrow's own `concat` would repeat each batch's dictionary.
fn concat_column(arrays: &[&ArrayRef]) -> Result<ArrayRef> {
    if *arrays[0].data_type() == Kind::Text.data_type() {
        let (mut strings, mut ids) = (Strings::default(), Vec::new());
        for array in arrays {
            ids.extend((0..array.len()).map(Text::of(array).ids(&mut strings)));
        }
        Ok(strings.column(ids))
    } else if Lists::of(arrays[0]).is_some() {
        concat_lists(arrays)
    } else if let Some(lists) = arrays.iter().map(|it| lists_column(it)).collect::<Option<Vec<_>>>()
    {
        let lists = concat_lists(&Vec::from_iter(&lists))?;
        Ok(from_lists(&batch_of(lists.len(), [(STACK, lists)]))[STACK].clone())
    } else if let DataType::Struct(fields) = arrays[0].data_type() {
        let tables: Vec<_> = arrays.iter().map(|it| fields_of(it.as_struct())).collect();
        let valid = arrays.iter().flat_map(|it| (0..it.len()).map(|row| it.is_valid(row)));
        let (table, valid) = (concat(&tables)?, NullBuffer::from_iter(valid));
        let (columns, rows) = (table.columns().to_vec(), table.num_rows());
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, Some(valid), rows)?))
    } else {
        Ok(arrow_select::concat::concat(&arrays.iter().map(|it| it.as_ref()).collect::<Vec<_>>())?)
    }
}

fn concat_lists(arrays: &[&ArrayRef]) -> Result<ArrayRef> {
    let lists = arrays.iter().map(|it| Lists::of(it).context("the column holds no stacks"));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    let all = concat(&lists.iter().map(|it| it.table().clone()).collect::<Vec<_>>())?;
    let (ids, frames) =
        distinct(&all).unwrap_or_else(|| ((0..all.num_rows() as u32).collect(), all));
    let (mut builder, mut ids) = (ListsBuilder::default(), &ids[..]);
    for (stacks, array) in lists.iter().zip(arrays) {
        for row in 0..array.len() {
            builder.entries().extend(stacks.get(row).iter().map(|&frame| ids[frame as usize]));
            if stacks.is_null(row) { builder.push_null() } else { builder.end_list() }
        }
        ids = &ids[stacks.table().num_rows()..];
    }
    Ok(builder.finish(frames))
}

/// The id of each frame and the distinct ones, if a [`RowSet`] holds their fields as they are.
fn distinct(frames: &RecordBatch) -> Option<(Vec<u32>, RecordBatch)> {
    if frames.columns().iter().any(|column| matches!(column.data_type(), DataType::Struct(_))) {
        return None;
    }
    let mut set = RowSet::new(named_columns(frames).map(|column| column.0)).ok()?;
    let ids = set.intern(frames).ok()?;
    Some((ids, set.to_batch())).filter(|(_, it)| it.schema_ref() == frames.schema_ref())
}
