//! Builds batches from named columns.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch, RecordBatchOptions,
    StructArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{Field, Schema};

/// A batch of `rows` rows with these columns, which must all have that length.
pub fn batch_of<S: Into<String>>(
    rows: usize,
    columns: impl IntoIterator<Item = (S, ArrayRef)>,
) -> RecordBatch {
    let (fields, arrays): (Vec<Field>, Vec<ArrayRef>) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .expect("the columns have one length")
}

/// A column with a number for each of `rows`. Twice as fast as collecting the options.
pub fn numbers_of<T: ArrowPrimitiveType, R>(
    rows: &[R],
    number: impl Fn(&R) -> Option<T::Native>,
) -> ArrayRef {
    let values: Vec<T::Native> = rows.iter().map(|row| number(row).unwrap_or_default()).collect();
    let valid = BooleanBuffer::collect_bool(rows.len(), |row| number(&rows[row]).is_some());
    let valid = Some(NullBuffer::new(valid)).filter(|valid| valid.null_count() > 0);
    Arc::new(PrimitiveArray::<T>::new(values.into(), valid))
}

/// The batch's columns with their names.
pub fn named_columns(batch: &RecordBatch) -> impl Iterator<Item = (&str, ArrayRef)> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    names.zip(batch.columns().iter().cloned())
}

/// The fields of structures, as a table.
pub fn fields_of(structures: &StructArray) -> RecordBatch {
    let names = structures.fields().iter().map(|field| field.name());
    batch_of(structures.len(), names.zip(structures.columns().iter().cloned()))
}

/// The batch with these columns in place of their namesakes, or else at its end.
pub fn with_columns<'a>(
    batch: &'a RecordBatch,
    changes: impl IntoIterator<Item = (&'a str, ArrayRef)>,
) -> RecordBatch {
    let mut columns: Vec<_> = named_columns(batch).collect();
    for (name, array) in changes {
        match columns.iter_mut().find(|(other, _)| *other == name) {
            Some(column) => column.1 = array,
            None => columns.push((name, array)),
        }
    }
    batch_of(batch.num_rows(), columns)
}
