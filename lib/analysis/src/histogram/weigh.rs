//! Weighs samples by a column of theirs, such as a load's latency or an allocation's size.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::Int64Array;
use perfpipe_table::convert::nanoseconds;
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, Value, Values};

use crate::reshape::with_periods;

/// The batch with the column's value, for each of a row's samples, as its period. A null is 0.
pub(super) fn weighed_by(batch: &RecordBatch, column: &str) -> Result<RecordBatch> {
    let refusal = || format!("`{column}` cannot weigh samples; name a column of whole numbers");
    let values =
        Values::new(column, &nanoseconds(batch.column_by_name(column).with_context(refusal)?)?)?;
    let weights = Weights::new(batch);
    let period = |row| {
        let each = match values.get(row) {
            Value::Null => Some(0),
            Value::Int(number) => number.try_into().ok(),
            Value::Address(number) => number.try_into().ok(),
            // pandas makes floats of integers with nulls among them.
            Value::Float(number) => Some(number as i64).filter(|&whole| whole as f64 == number),
            _ => None,
        };
        each.and_then(|each| each.checked_mul(weights.get(row).count)).with_context(refusal)
    };
    let periods = (0..batch.num_rows()).map(period).collect::<Result<Vec<i64>>>()?;
    Ok(with_periods(batch, Arc::new(Int64Array::from(periods))))
}
