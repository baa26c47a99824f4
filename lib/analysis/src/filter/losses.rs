//! No filter can tell what a lost sample or unsampled time was, so none may drop it. Only a
//! test of `unsampled` itself can drop that.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType};
use perfpipe_table::columns::{COUNT, LOST, UNSAMPLED, is_measure};
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, named_columns, numbers_of, with_columns};

const KEPT: [&str; 2] = [LOST, UNSAMPLED];

/// Sets `keeps` for the rows that count losses. In a report such a row may have samples too, whose
/// keys are as unknown. If it was not to be kept, all its other measures become 0.
pub(super) fn keep_losses(
    batch: RecordBatch,
    keeps: &mut [bool],
    tested: &[String],
) -> RecordBatch {
    let spares_unsampled = !tested.iter().any(|key| key == UNSAMPLED);
    let weights = Weights::new(&batch);
    let is_spared = |&row: &usize| {
        let losses = (!keeps[row]).then(|| weights.losses(row));
        losses.is_some_and(|it| it.lost != 0 || it.unsampled != 0 && spares_unsampled)
    };
    let spared: Vec<usize> = (0..keeps.len()).filter(is_spared).collect();
    // Without the column, every row is a sample.
    if spared.is_empty() || batch.column_by_name(COUNT).is_none() {
        return batch;
    }
    spared.iter().for_each(|&row| keeps[row] = true);
    let measures =
        named_columns(&batch).filter(|(name, _)| is_measure(name) && !KEPT.contains(name));
    let changes = measures.filter_map(|(name, array)| {
        let integers = zeroed::<Int64Type>(&array, &spared);
        Some((name, integers.or_else(|| zeroed::<Float64Type>(&array, &spared))?))
    });
    with_columns(&batch, changes)
}

/// `None` if the column has another type.
fn zeroed<T: ArrowPrimitiveType>(array: &ArrayRef, rows: &[usize]) -> Option<ArrayRef> {
    let mut values: Vec<_> = array.as_primitive_opt::<T>()?.iter().collect();
    rows.iter().for_each(|&row| values[row] = Some(T::default_value()));
    Some(numbers_of::<T, _>(&values, |value| *value))
}
