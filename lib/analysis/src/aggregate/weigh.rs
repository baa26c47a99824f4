//! Weighs samples by a column of theirs, such as a load's latency or an allocation's size.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::Int64Array;
use perfpipe_table::columns::{Quantity, UNIT, quantity};
use perfpipe_table::convert::{is_duration, nanoseconds};
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, Unit, Value, Values, with_columns};

use crate::reshape::with_periods;

/// The batch with the column's value, for each of a row's samples, as its period. A null is 0.
pub(super) fn weighed_by(batch: &RecordBatch, column: &str) -> Result<RecordBatch> {
    let refusal = || format!("`{column}` cannot weigh samples; name a column of whole numbers");
    let given = batch.column_by_name(column).with_context(refusal)?;
    let values = Values::new(column, &nanoseconds(given)?)?;
    let unit = match quantity(column) {
        Quantity::Nanoseconds => Some(Unit::Nanoseconds),
        Quantity::Bytes => Some(Unit::Bytes),
        _ => is_duration(given.data_type()).then_some(Unit::Nanoseconds),
    };
    let weights = Weights::new(batch);
    let period = |row| {
        let each = match values.get(row) {
            Value::Null => Some(0),
            Value::Int(number) => number.try_into().ok(),
            Value::Address(number) => number.try_into().ok(),
            // pandas makes floats of integers with nulls among them.
            Value::Float(number) => Some(number as i64).filter(|&it| it as f64 == number),
            _ => None,
        };
        each.and_then(|each| each.checked_mul(weights.get(row).count)).with_context(refusal)
    };
    let periods = (0..batch.num_rows()).map(period).collect::<Result<Vec<i64>>>()?;
    let weighed = with_periods(batch, Arc::new(Int64Array::from(periods)), unit);
    // A part of the period, as `latency` is, has the period's unit.
    let own_unit = batch.column_by_name(UNIT).filter(|_| quantity(column) == Quantity::Period);
    Ok(with_columns(&weighed, own_unit.map(|it| (UNIT, it.clone()))))
}
