//! Converts stacks from and to lists of frames, which is how pipes and files have them.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use perfpipe_table::columns::STACK;
use perfpipe_table::intern::Renumbering;
use perfpipe_table::lists::{BATCH_ENTRIES, Lists, ListsBuilder};
use perfpipe_table::{batch_of, named_columns, with_columns};

use crate::builder::{Nodes, Path};
use crate::column::{Stacks, StacksBuilder};
use crate::compact::{take_column, take_rows};
use crate::tree::{FrameId, ROOT};

/// The most rows in a batch of lists.
const BATCH_ROWS: usize = 1 << 16;

/// The batch with its stacks as a call tree. A row gets new nodes only for the frames in which it
/// differs from the row before.
pub fn from_lists(batch: &RecordBatch) -> RecordBatch {
    let Some(lists) = batch.column_by_name(STACK).and_then(Lists::of) else { return batch.clone() };
    let entries: usize = (0..batch.num_rows()).map(|row| lists.get(row).len()).sum();
    let mut stacks = StacksBuilder::new(Nodes::with_capacity(entries / 2));
    let (mut last, mut path) = (&[][..], Path::default());
    for row in 0..batch.num_rows() {
        if lists.is_null(row) {
            stacks.push_node(None);
            continue;
        }
        let list = lists.get(row);
        let shared = Path::shared(std::mem::replace(&mut last, list), list);
        let inner = list[..list.len() - shared].iter().map(|&frame| frame as FrameId);
        let leaf = path.branch(&mut stacks.nodes, shared, inner);
        stacks.push_node(Some(leaf));
    }
    with_columns(batch, [(STACK, stacks.finish(lists.table().clone()))])
}

/// The rows with their stacks as lists. A tree can hold far more frames than a batch of lists
/// should, so there may be several batches. There is at least one.
pub fn to_lists(batch: &RecordBatch) -> Box<dyn Iterator<Item = RecordBatch> + '_> {
    let Some(stacks) = Stacks::new(batch) else { return Box::new([batch.clone()].into_iter()) };
    let (rows, mut writer) = (batch.num_rows(), ListWriter::new(stacks));
    // Inlined functions make a full batch somewhat larger, which is no reason to split it.
    if rows <= BATCH_ROWS && writer.entries(0..rows) <= 2 * BATCH_ENTRIES {
        return Box::new([with_columns(batch, [(STACK, writer.all())])].into_iter());
    }
    let mut first = 0;
    Box::new(std::iter::from_fn(move || {
        let part = (first < rows).then(|| writer.batch_from(first))?;
        first = part.end;
        let indices: Vec<u32> = part.clone().map(|row| row as u32).collect();
        let columns = named_columns(batch).map(|(name, array)| match name {
            STACK => (name, writer.part(part.clone())),
            _ => (name, take_column(&array, &indices)),
        });
        Some(batch_of(indices.len(), columns))
    }))
}

/// One column as lists, if it is a call tree.
pub fn lists_column(array: &ArrayRef) -> Option<ArrayRef> {
    Some(ListWriter::new(Stacks::of(array)?).all())
}

/// Writes each node's frame once for each batch. The lists that share the node copy from there.
struct ListWriter<'a> {
    stacks: Stacks<'a>,
    /// For each node, its depth, and one more than the entry at which its stack was last written.
    /// Entries are counted through all batches.
    nodes: Vec<(u32, u64)>,
    written: u64,
}

impl<'a> ListWriter<'a> {
    fn new(stacks: Stacks<'a>) -> Self {
        let nodes = stacks.tree().map((0, 0), |(depth, _), _| (depth + 1, 0));
        Self { stacks, nodes, written: 0 }
    }

    fn entries(&self, rows: Range<usize>) -> usize {
        rows.map(|row| self.nodes[self.stacks.node(row) as usize].0 as usize).sum()
    }

    /// The rows that fill a batch.
    fn batch_from(&self, first: usize) -> Range<usize> {
        let (mut end, mut entries) = (first, 0);
        while end < self.stacks.rows().min(first + BATCH_ROWS) && entries < BATCH_ENTRIES {
            entries += self.entries(end..end + 1);
            end += 1;
        }
        first..end
    }

    fn all(&mut self) -> ArrayRef {
        self.write(0..self.stacks.rows(), |frame| frame).finish(self.stacks.frames().clone())
    }

    /// With only the frames that these rows have.
    fn part(&mut self, rows: Range<usize>) -> ArrayRef {
        let mut used = Renumbering::new(self.stacks.frames().num_rows());
        let lists = self.write(rows, |frame| used.number(frame));
        lists.finish(take_rows(self.stacks.frames(), used.ids()))
    }

    fn write(&mut self, rows: Range<usize>, mut id: impl FnMut(FrameId) -> u32) -> ListsBuilder {
        let (tree, mut lists) = (self.stacks.tree(), ListsBuilder::default());
        lists.entries().reserve_exact(self.entries(rows.clone()));
        for row in rows {
            let (mut node, entries) = (self.stacks.node(row), lists.entries());
            while node != ROOT {
                let (depth, place) = &mut self.nodes[node as usize];
                if *place > self.written {
                    let start = (*place - self.written - 1) as usize;
                    entries.extend_from_within(start..start + *depth as usize);
                    break;
                }
                entries.push(id(tree.frame(node)));
                *place = self.written + entries.len() as u64;
                node = tree.parent(node);
            }
            if self.stacks.is_null(row) { lists.push_null() } else { lists.end_list() }
        }
        self.written += lists.entries().len() as u64;
        lists
    }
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
        let rows: Rows =
            vec![Some(vec![3, 2, 1]), None, Some(vec![4, 2, 1]), Some(vec![2, 1]), Some(vec![])];
        let tree = from_lists(&batch(&rows));
        assert_eq!(Stacks::new(&tree).unwrap().tree().node_count(), 5);
        assert_eq!(to_lists(&tree).map(rows_of).collect::<Vec<_>>(), std::slice::from_ref(&rows));

        let taken = take_rows(&tree, &[3, 1]);
        assert_eq!(Stacks::new(&taken).unwrap().frames().num_rows(), 2);
        assert_eq!(to_lists(&taken).flat_map(rows_of).collect::<Rows>(), [rows[3].clone(), None]);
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
