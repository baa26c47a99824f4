//! Takes rows and fields of a batch, so that what was left out is gone from its dictionaries too.

use std::borrow::Cow;

use anyhow::Result;
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::columns::{PERIOD, UNSAMPLED};
use perfpipe_table::intern::{NONE, Renumbering, Strings};
use perfpipe_table::stack::{Stacks, StacksBuilder};
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns, with_columns};

/// The batch with periods of another unit, and so without `unsampled`.
pub(crate) fn with_periods(batch: &RecordBatch, periods: ArrayRef) -> RecordBatch {
    let others = named_columns(batch).filter(|(name, _)| *name != UNSAMPLED);
    with_columns(&batch_of(batch.num_rows(), others), [(PERIOD, periods)])
}

/// A text column with each value changed. `None` if none changes.
pub(crate) fn renamed<'a>(
    column: &'a ArrayRef,
    mut rename: impl FnMut(&'a str) -> Cow<'a, str>,
) -> Option<ArrayRef> {
    let (text, mut strings) = (Text::of(column), Strings::default());
    let ids: Vec<u32> = text.dictionary().map(|it| strings.intern(&rename(it))).collect();
    text.dictionary().zip(&ids).find(|&(old, &id)| old != strings.get(id))?;
    Some(strings.column((0..column.len()).map(|row| text.key(row).map_or(NONE, |key| ids[key]))))
}

/// These rows of the batch.
pub(crate) fn take_rows(batch: &RecordBatch, rows: &[u32]) -> Result<RecordBatch> {
    let indexes = UInt32Array::from(rows.to_vec());
    let column = |array: ArrayRef| -> Result<ArrayRef> {
        let text = Text::of(&array);
        if text.dictionary().next().is_some() {
            let mut strings = Strings::default();
            let id = text.ids(&mut strings);
            return Ok(strings.column(rows.iter().map(|&row| id(row as usize))));
        }
        let Some(stacks) = Stacks::of(&array) else { return Ok(take(&array, &indexes, None)?) };
        let mut used = Renumbering::new(stacks.frames().num_rows());
        let kept =
            rebuild(&stacks, rows.iter().map(|&row| row as usize), |frame| used.number(frame));
        Ok(kept.finish(take_rows(stacks.frames(), used.ids())?))
    };
    let columns = named_columns(batch).map(|(name, array)| Ok((name, column(array)?)));
    Ok(batch_of(rows.len(), columns.collect::<Result<Vec<_>>>()?))
}

/// The stacks of `rows` rows, with only these fields of `frames`, which has a row for each of their
/// frames. Frames that are then equal become one.
pub(crate) fn with_fields(
    stacks: &Stacks,
    rows: usize,
    frames: &RecordBatch,
    fields: &[&str],
) -> Result<ArrayRef> {
    let mut distinct = RowSet::new(fields)?;
    let ids = distinct.intern(frames)?;
    let all: Vec<u32> = (0..distinct.len() as u32).collect();
    Ok(rebuild(stacks, 0..rows, |frame| ids[frame as usize]).finish(distinct.take(&all)))
}

fn rebuild(
    stacks: &Stacks,
    rows: impl Iterator<Item = usize>,
    mut renumber: impl FnMut(u32) -> u32,
) -> StacksBuilder {
    let mut builder = StacksBuilder::default();
    for row in rows {
        builder.entries().extend(stacks.get(row).iter().map(|&frame| renumber(frame as u32)));
        if stacks.is_null(row) { builder.push_null() } else { builder.end_stack() }
    }
    builder
}
