//! Durations and timestamps, in whatever unit a tool has stored them.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_buffer::IntervalMonthDayNano;
use arrow_cast::parse::string_to_timestamp_nanos;
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::exact::{retyped, strictly};

const DAY: i64 = 86_400_000_000_000;

/// Some writers of Parquet store a duration as a time of day, and DuckDB as an interval.
pub fn is_duration(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Duration(_) | Time32(_) | Time64(_) | Interval(_))
}

/// Durations as int64 nanoseconds, and timestamps and dates as those since 1970. Any other column
/// stays as it is.
pub fn nanoseconds(array: &ArrayRef) -> Result<ArrayRef> {
    let length = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    let (plain, factor) = match array.data_type() {
        DataType::Duration(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
            (DataType::Int64, length(unit))
        }
        DataType::Time32(unit) => (DataType::Int32, length(unit)),
        DataType::Date32 => (DataType::Int32, DAY),
        DataType::Date64 => (DataType::Int64, length(&TimeUnit::Millisecond)),
        DataType::Interval(_) => return of_intervals(array),
        _ => return Ok(Arc::clone(array)),
    };
    let numbers = strictly(&retyped(array, plain)?, &DataType::Int64)?;
    let scale = |number: i64| number.checked_mul(factor).context(TOO_LONG);
    Ok(Arc::new(numbers.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(scale)?))
}

const TOO_LONG: &str = "a time has no exact length in int64 nanoseconds; store it as a number";

fn of_intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let intervals = strictly(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let length = |it: IntervalMonthDayNano| {
        let days = i64::from(it.days).checked_mul(DAY).filter(|_| it.months == 0);
        days.and_then(|days| days.checked_add(it.nanoseconds)).context(TOO_LONG)
    };
    let lengths: Int64Array =
        intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary(length)?;
    Ok(Arc::new(lengths))
}

/// The nanoseconds since 1970 of a date or a time as RFC 3339 has it. Without a zone it is UTC.
pub fn instant(text: &str) -> Option<i64> {
    (text.as_bytes().get(4) == Some(&b'-')).then(|| string_to_timestamp_nanos(text).ok())?
}
