//! Makes batches with different columns into one table.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StructArray, new_null_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Fields};
use perfpipe_table::columns::{Kind, STACK, STACK_TRUNCATED, WEIGHTS, stack_type};
use perfpipe_table::convert::to_earlier_type;
use perfpipe_table::lists::Lists;
use perfpipe_table::view::Weights;
use perfpipe_table::{batch_of, fields_of};

/// What [`union`] does with a column that has one type here and another there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    /// Takes a type that holds both.
    Widen,
    /// Keeps the first, because rows of that type have been handed on.
    KeepFirst,
}

/// The columns of two inputs. If only one has stacks, `stack_truncated` will mark the other's rows.
pub(crate) fn joined(first: &Fields, second: &Fields, on_conflict: OnConflict) -> Fields {
    let fields = union(first, second, on_conflict);
    if first.is_empty() || first.find(STACK).is_some() == second.find(STACK).is_some() {
        return fields;
    }
    union(&fields, &vec![Field::new(STACK_TRUNCATED, DataType::Boolean, true)].into(), on_conflict)
}

/// The columns of `first`, then those that only `second` has. The same goes for frames' fields.
pub(crate) fn union(first: &Fields, second: &Fields, on_conflict: OnConflict) -> Fields {
    let merged = first.iter().map(|field| {
        let Some((_, other)) = second.find(field.name()) else { return field.clone() };
        let (ours, theirs) = (field.data_type(), other.data_type());
        let data_type = match (frame_fields(ours).zip(frame_fields(theirs)), ours, theirs) {
            (Some((ours, theirs)), ..) => stack_type(union(ours, theirs, on_conflict)),
            (_, DataType::Struct(ours), DataType::Struct(theirs)) => {
                DataType::Struct(union(ours, theirs, on_conflict))
            }
            _ if ours == theirs || on_conflict == OnConflict::KeepFirst => ours.clone(),
            (_, DataType::Timestamp(ours, zone), DataType::Timestamp(theirs, _)) => {
                DataType::Timestamp(*ours.max(theirs), zone.clone())
            }
            _ if ours.is_signed_integer() && theirs.is_signed_integer() => DataType::Int64,
            _ if ours.is_floating() && theirs.is_numeric() => DataType::Float64,
            _ if ours.is_numeric() && theirs.is_floating() => DataType::Float64,
            _ => Kind::Text.data_type(),
        };
        Arc::new(Field::new(field.name(), data_type, true))
    });
    let added = second.iter().filter(|field| first.find(field.name()).is_none());
    merged.chain(added.cloned()).collect()
}

/// The batch in exactly these columns. One that it lacks is null, or a weight's default.
pub(crate) fn conform(batch: &RecordBatch, fields: &Fields) -> Result<RecordBatch> {
    if batch.schema_ref().fields() == fields {
        return Ok(batch.clone());
    }
    let rows = batch.num_rows();
    let columns = fields.iter().map(|field| {
        let name = field.name();
        let array: ArrayRef = match (batch.column_by_name(name), frame_fields(field.data_type())) {
            (Some(array), Some(frame)) => {
                let stacks = Lists::of(array).context("the column holds no stacks")?;
                stacks.with_table(conform(stacks.table(), frame)?)
            }
            (Some(array), None) => match (field.data_type(), array.as_struct_opt()) {
                (DataType::Struct(inner), Some(given)) => {
                    let columns = conform(&fields_of(given), inner)?.columns().to_vec();
                    let nulls = given.nulls().cloned();
                    Arc::new(StructArray::try_new_with_length(inner.clone(), columns, nulls, rows)?)
                }
                (data_type, _) => to_earlier_type(name, array, data_type)?,
            },
            (None, _) => match WEIGHTS.iter().position(|weight| weight == name) {
                Some(index) => {
                    let weights = Weights::new(batch);
                    Arc::new(Int64Array::from_iter_values(
                        (0..rows).map(|it| weights.all(it)[index]),
                    ))
                }
                // Its leaf is all that is known of a sample from a recording without stacks.
                None if name == STACK_TRUNCATED && batch.column_by_name(STACK).is_none() => {
                    let weights = Weights::new(batch);
                    let is_sample = |row| !weights.get(row).is_zero();
                    Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(rows, is_sample)))
                }
                None => new_null_array(field.data_type(), rows),
            },
        };
        Ok((name, array))
    });
    Ok(batch_of(rows, columns.collect::<Result<Vec<_>>>()?))
}

/// The fields of the frames, if this is the type of a stack column.
pub(crate) fn frame_fields(data_type: &DataType) -> Option<&Fields> {
    if let DataType::List(entry) = data_type
        && let DataType::Dictionary(_, frame) = entry.data_type()
        && let DataType::Struct(fields) = frame.as_ref()
    {
        return Some(fields);
    }
    None
}
