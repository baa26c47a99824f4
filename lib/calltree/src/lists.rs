//! Converts stacks from and to lists of frames, which is how pipes and files have them.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use perfpipe_table::columns::STACK;
use perfpipe_table::lists::{BATCH_ENTRIES, Lists, ListsBuilder};
use perfpipe_table::{batch_of, named_columns, with_columns};

use crate::builder::Nodes;
use crate::column::{Stacks, StacksBuilder};
use crate::compact::{take_column, take_rows};
use crate::prefixes::Prefixes;
use crate::tree::{CallTree, ROOT};

/// The most rows in a batch of lists.
const BATCH_ROWS: usize = 1 << 16;

/// The batch with its stacks as a call tree. One that has a tree already stays as it is.
pub fn from_lists(batch: &RecordBatch) -> RecordBatch {
    let Some(lists) = batch.column_by_name(STACK).and_then(Lists::of) else { return batch.clone() };
    let entries: usize = (0..batch.num_rows()).map(|row| lists.get(row).len()).sum();
    let mut stacks = StacksBuilder::new(Nodes::with_capacity(entries / 3));
    let mut prefixes = Prefixes::new(entries);
    for row in 0..batch.num_rows() {
        let node = (!lists.is_null(row)).then(|| prefixes.add(&lists, row, &mut stacks.nodes));
        stacks.push_node(node);
    }
    with_columns(batch, [(STACK, stacks.finish(lists.table().clone()))])
}

/// The rows with their stacks as lists. A tree can hold far more frames than a batch of lists
/// should, so there may be several batches. There is at least one.
pub fn to_lists(batch: &RecordBatch) -> Box<dyn Iterator<Item = RecordBatch> + '_> {
    let Some(stacks) = Stacks::new(batch) else { return Box::new([batch.clone()].into_iter()) };
    let mut next = Some(0);
    Box::new(std::iter::from_fn(move || {
        let first = next?;
        // Inlined functions make a full batch somewhat larger, which is no reason to split it.
        let (lists, end) = write(&stacks, first..first + BATCH_ROWS, BATCH_ENTRIES * 3 / 2);
        next = Some(end).filter(|&end| end < batch.num_rows());
        if first == 0 && next.is_none() {
            return Some(with_columns(batch, [(STACK, lists.finish(stacks.frames().clone()))]));
        }
        let frames = stacks.frames();
        let lists = lists.finish_compact(frames.num_rows(), |ids| take_rows(frames, ids));
        let rows = Vec::from_iter(first as u32..end as u32);
        let column =
            |name, array| if name == STACK { lists.clone() } else { take_column(&array, &rows) };
        Some(batch_of(rows.len(), named_columns(batch).map(|(name, it)| (name, column(name, it)))))
    }))
}

/// One column as lists, if it is a call tree.
pub fn lists_column(array: &ArrayRef) -> Option<ArrayRef> {
    let stacks = Stacks::of(array)?;
    Some(write(&stacks, 0..usize::MAX, usize::MAX).0.finish(stacks.frames().clone()))
}

/// The lists of these rows, or of as many as first reach `most_entries`, and the row after them.
/// Each node is visited once: a later list that shares it copies from the first.
fn write(stacks: &Stacks, rows: Range<usize>, most_entries: usize) -> (ListsBuilder, usize) {
    let (CallTree { parents, frames }, mut lists) = (stacks.tree(), ListsBuilder::default());
    lists.entries().reserve((4 * parents.len()).min(most_entries));
    // For each node, where its stack starts among the entries and where it ends. Both are 0 until
    // it has been written.
    let mut places = vec![[0u32; 2]; parents.len()];
    // The runs of new nodes in a stack, in which each is the parent of the next.
    let mut runs: Vec<Range<usize>> = Vec::new();
    let end = rows.end.min(stacks.rows());
    for row in rows.start..end {
        let (mut node, entries) = (stacks.node(row) as usize, lists.entries());
        let mut start = entries.len() as u32;
        if entries.len() >= most_entries {
            return (lists, row);
        }
        while node != ROOT as usize && places[node][1] == 0 {
            let mut first = node;
            while first > 1 && (parents[first] as usize + 1 == first) & (places[first - 1][1] == 0)
            {
                first -= 1;
            }
            entries.extend(frames[first..=node].iter().rev());
            runs.push(first..node + 1);
            node = parents[first] as usize;
        }
        entries.extend_from_within(places[node][0] as usize..places[node][1] as usize);
        for run in runs.drain(..) {
            let after = start + run.len() as u32;
            let starts = (start..after).rev();
            places[run]
                .iter_mut()
                .zip(starts)
                .for_each(|(it, at)| *it = [at, entries.len() as u32]);
            start = after;
        }
        if stacks.is_null(row) { lists.push_null() } else { lists.end_list() }
    }
    (lists, end)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use perfpipe_table::view::Int64s;

    use super::*;

    type Rows = Vec<Option<Vec<i64>>>;

    /// A frame is its number.
    fn batch(rows: &Rows) -> RecordBatch {
        let mut lists = ListsBuilder::default();
        for row in rows {
            match row {
                Some(stack) => lists.push(&Vec::from_iter(stack.iter().map(|&it| it as u32))),
                None => lists.push_null(),
            }
        }
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..100));
        batch_of(rows.len(), [(STACK, lists.finish(batch_of(100, [("number", numbers)])))])
    }

    fn rows_of(batch: RecordBatch) -> Rows {
        let lists = Lists::of(&batch[STACK]).unwrap();
        let numbers = Int64s::new(lists.table(), "number");
        let stack =
            |row| lists.get(row).iter().map(|&it| numbers.get(it as usize).unwrap()).collect();
        (0..batch.num_rows()).map(|row| (!lists.is_null(row)).then(|| stack(row))).collect()
    }

    #[test]
    fn lists_come_back_as_they_were_and_share_their_callers() {
        let rows: Rows = vec![
            Some(vec![5, 4, 3, 2, 1]),
            None,
            Some(vec![9]),
            Some(vec![6, 4, 3, 2, 1]),
            Some(vec![2, 1]),
            Some(vec![]),
        ];
        let tree = from_lists(&batch(&rows));
        assert_eq!(Stacks::new(&tree).unwrap().tree().node_count(), 10);
        assert_eq!(to_lists(&tree).map(rows_of).collect::<Vec<_>>(), std::slice::from_ref(&rows));

        let taken = take_rows(&tree, &[4, 1]);
        assert_eq!(Stacks::new(&taken).unwrap().frames().num_rows(), 2);
        assert_eq!(to_lists(&taken).flat_map(rows_of).collect::<Rows>(), [rows[4].clone(), None]);
    }

    #[test]
    fn a_large_tree_becomes_several_batches() {
        let stack = |row: i64| (row % 5 > 0).then(|| vec![row % 97, row / 1000, 7]);
        let rows: Rows = (0..BATCH_ROWS as i64 + 10).map(stack).collect();
        let batches: Vec<Rows> = to_lists(&from_lists(&batch(&rows))).map(rows_of).collect();
        assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [BATCH_ROWS, 10]);
        assert_eq!(batches.concat(), rows);
    }
}
