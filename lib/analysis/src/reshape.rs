//! Changes the columns of a batch, and the fields of its frames.

use std::borrow::Cow;

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_calltree::Stacks;
use perfpipe_table::columns::{PERIOD, UNIT, UNSAMPLED};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, RowSet, Unit, batch_of, named_columns, with_columns};

/// The batch with periods that measure something else, and so without `unsampled`.
pub(crate) fn with_periods(
    batch: &RecordBatch,
    periods: ArrayRef,
    unit: Option<Unit>,
) -> RecordBatch {
    let others = named_columns(batch).filter(|(name, _)| *name != UNSAMPLED);
    // A column `unit` that has other values than ours is the user's.
    let is_ours =
        |it: &&ArrayRef| Text::of(it).dictionary().all(|it| Unit::from_name(it).is_some());
    let units = batch.column_by_name(UNIT).filter(is_ours);
    let units = units.map(|it| (UNIT, Unit::column(std::iter::repeat_n(unit, it.len()))));
    with_columns(&batch_of(batch.num_rows(), others), [(PERIOD, periods)].into_iter().chain(units))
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

/// The stacks with only these fields of their frames. Frames that are then equal become one.
pub(crate) fn with_fields(stacks: &Stacks, fields: &[&str]) -> Result<ArrayRef> {
    let mut distinct = RowSet::new(fields)?;
    let ids = distinct.intern(stacks.frames())?;
    let all: Vec<u32> = (0..distinct.len() as u32).collect();
    Ok(stacks.renumbered(&ids, distinct.take(&all)))
}
