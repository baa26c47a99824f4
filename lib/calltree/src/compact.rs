//! Takes rows of a batch, so that what is left out is gone from its dictionaries too.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch};
use perfpipe_table::intern::{Renumbering, dictionary};
use perfpipe_table::lists::{Lists, ListsBuilder};
use perfpipe_table::{batch_of, named_columns, take};

use crate::column::{Stacks, StacksBuilder};
use crate::map::NodeMap;
use crate::tree::ROOT;

/// These rows of the batch.
pub fn take_rows(batch: &RecordBatch, rows: &[u32]) -> RecordBatch {
    batch_of(
        rows.len(),
        named_columns(batch).map(|(name, array)| (name, take_column(&array, rows))),
    )
}

/// The batch with only the values that it uses in its large dictionaries, since the work of every
/// stage grows with their sizes.
pub fn compact(batch: &RecordBatch) -> RecordBatch {
    const LARGE: usize = 1024;
    let rows = Vec::from_iter(0..batch.num_rows() as u32);
    let column = |array: ArrayRef| {
        let entries = array.as_list_opt::<i32>().map_or(&array, |list| list.values());
        let is_large = entries.as_any_dictionary_opt().is_some_and(|it| it.values().len() > LARGE);
        if is_large { take_column(&array, &rows) } else { array }
    };
    batch_of(rows.len(), named_columns(batch).map(|(name, array)| (name, column(array))))
}

pub(crate) fn take_column(array: &ArrayRef, rows: &[u32]) -> ArrayRef {
    if let Some(stacks) = Stacks::of(array) {
        return take_stacks(&stacks, rows);
    } else if let Some(lists) = Lists::of(array) {
        return take_lists(&lists, rows);
    }
    let taken = take(array, rows);
    let Some(text) = taken.as_dictionary_opt::<Int32Type>() else { return taken };
    let mut used = Renumbering::new(text.values().len());
    let keys = text.keys().iter().map(|key| key.map_or(0, |key| used.number(key as u32) as i32));
    let keys = Int32Array::new(keys.collect(), text.nulls().cloned());
    Arc::new(dictionary(keys, take(text.values(), used.ids())).expect("each key has its value"))
}

fn take_stacks(stacks: &Stacks, rows: &[u32]) -> ArrayRef {
    let tree = stacks.tree();
    let (mut kept, mut map) = (StacksBuilder::default(), NodeMap::new(tree));
    for row in rows.iter().map(|&row| row as usize) {
        let copy = |parent, node| kept.nodes.push(parent, tree.frame(node));
        let node = map.image(stacks.node(row), 0, ROOT, copy);
        kept.push_node((!stacks.is_null(row)).then_some(node));
    }
    kept.finish_compact(stacks.frames().num_rows(), |ids| take_rows(stacks.frames(), ids))
}

fn take_lists(lists: &Lists, rows: &[u32]) -> ArrayRef {
    let mut kept = ListsBuilder::default();
    for row in rows.iter().map(|&row| row as usize) {
        kept.entries().extend(lists.get(row).iter().map(|&entry| entry as u32));
        if lists.is_null(row) { kept.push_null() } else { kept.end_list() }
    }
    kept.finish_compact(lists.table().num_rows(), |ids| take_rows(lists.table(), ids))
}
