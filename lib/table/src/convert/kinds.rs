//! Exact casts to text, numbers, booleans and timestamps.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, UInt64Array,
    new_null_array,
};
use arrow_schema::{DataType, TimeUnit};
use arrow_select::take::take;

use super::exact::{retyped, strictly};
use super::numbers::{ROUNDED, address, float, has_dotted_thousands, integer};
use crate::columns::Kind;
use crate::json::to_text;
use crate::view::Text;

/// The column as a kind of single values.
pub fn to_kind(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
    if kind == Kind::Text {
        return to_text(array);
    }
    let data_type = kind.data_type();
    if *array.data_type() == data_type {
        Ok(array.clone())
    } else if array.logical_null_count() == array.len() {
        // Tools give a column of nulls any type that they like.
        Ok(new_null_array(&data_type, array.len()))
    } else if let Some(dictionary) = array.as_any_dictionary_opt() {
        Ok(take(&to_kind(dictionary.values(), kind)?, dictionary.keys(), None)?)
    } else {
        to_scalar(array, kind)
    }
}

/// The column in the type that earlier rows gave it.
pub fn to_earlier_type(name: &str, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    to_type(array, data_type).with_context(|| {
        format!("the column `{name}` changes its type; store it as text throughout")
    })
}

fn to_type(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        _ if array.data_type() == data_type => Ok(array.clone()),
        DataType::Dictionary(..) => to_text(array),
        DataType::Float64 => to_kind(array, Kind::Float),
        DataType::UInt64 => to_kind(array, Kind::Address),
        DataType::Boolean => to_kind(array, Kind::Bool),
        DataType::Timestamp(unit, _) => {
            let DataType::Timestamp(own, _) = array.data_type() else {
                return strictly(array, data_type);
            };
            let zoneless = retyped(array, DataType::Timestamp(*own, None))?;
            retyped(&strictly(&zoneless, &DataType::Timestamp(*unit, None))?, data_type.clone())
        }
        _ if data_type.is_integer() => strictly(&to_kind(array, Kind::Int64)?, data_type),
        _ => strictly(array, data_type),
    }
}

/// The array, which is no dictionary, as a kind other than text or stacks.
fn to_scalar(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
    let from = array.data_type();
    ensure!(!from.is_nested(), "expected {}, found a list or a structure", kind.type_name());
    match kind {
        Kind::Timestamp => to_timestamp(array),
        Kind::Bool => Ok(Arc::new(parse::<_, BooleanArray>(array, flag)?)),
        Kind::Float if from.is_numeric() => strictly(array, &DataType::Float64),
        Kind::Float => Ok(Arc::new(parse::<_, Float64Array>(array, float)?)),
        // Tools without an unsigned type keep an address's bits in a signed one.
        Kind::Address if *from == DataType::Int64 => {
            let signed = array.as_primitive::<Int64Type>();
            Ok(Arc::new(signed.unary(|bits| bits as u64) as UInt64Array))
        }
        // Spark makes such decimals of uint64, and DuckDB of sums.
        _ if from.is_integer() || matches!(from, DataType::Decimal128(_, 0)) => {
            strictly(array, &kind.data_type())
        }
        _ if from.is_decimal() => to_scalar(&whole_decimals(array)?, kind),
        _ if from.is_floating() => strictly(&whole_floats(array)?, &kind.data_type()),
        Kind::Address => Ok(Arc::new(parse::<_, UInt64Array>(array, address)?)),
        _ => {
            let numbers: ArrayRef = Arc::new(parse::<_, Int64Array>(array, integer)?);
            strictly(&numbers, &kind.data_type())
        }
    }
}

/// Reads each cell by way of its text, which is exact for decimals too.
fn parse<T, A>(array: &ArrayRef, read: fn(&str) -> Result<T>) -> Result<A>
where
    A: FromIterator<Option<T>>,
{
    let array = to_text(array)?;
    let text = Text::of(&array);
    let is_dotted = text.dictionary().any(has_dotted_thousands);
    let read = |cell: &str| if is_dotted { read(&cell.replace('.', " ")) } else { read(cell) };
    let cells = (0..array.len()).map(|row| text.get(row).map(str::trim));
    cells.map(|cell| cell.filter(|it| !it.is_empty()).map(read).transpose()).collect()
}

/// The text of decimals, without the point where only zeros follow it.
fn whole_decimals(array: &ArrayRef) -> Result<ArrayRef> {
    let text = strictly(array, &DataType::Utf8)?;
    let cells = text.as_string::<i32>().iter().map(|cell| {
        let Some((whole, fraction)) = cell.and_then(|it| it.split_once('.')) else {
            return Ok(cell);
        };
        ensure!(fraction.bytes().all(|it| it == b'0'), "{whole}.{fraction} is not a whole number");
        Ok(Some(whole))
    });
    Ok(Arc::new(cells.collect::<Result<StringArray>>()?))
}

/// Floats that hold whole numbers, as pandas makes of integers with nulls among them.
fn whole_floats(array: &ArrayRef) -> Result<ArrayRef> {
    let digits = match array.data_type() {
        DataType::Float64 => f64::MANTISSA_DIGITS,
        DataType::Float32 => f32::MANTISSA_DIGITS,
        _ => 11,
    };
    let floats = strictly(array, &DataType::Float64)?;
    let whole = |value: f64| {
        ensure!(value.abs() < (1u64 << digits) as f64, "{value:e} {ROUNDED}");
        ensure!(value.fract() == 0.0, "{value} is not a whole number");
        Ok(value as i64)
    };
    let cells = floats.as_primitive::<Float64Type>().iter();
    let cells = cells.map(|cell| cell.filter(|it| !it.is_nan()).map(whole).transpose());
    Ok(Arc::new(cells.collect::<Result<Int64Array>>()?))
}

fn flag(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "1.0" => Ok(true),
        "false" | "0" | "0.0" => Ok(false),
        _ => bail!("`{text}` is neither true nor false"),
    }
}

fn to_timestamp(array: &ArrayRef) -> Result<ArrayRef> {
    let zoneless = match array.data_type() {
        DataType::Timestamp(unit, _) => retyped(array, DataType::Timestamp(*unit, None))?,
        other if other.is_string() => array.clone(),
        other => bail!("expected a timestamp, found {other}; write it like 2026-01-31T12:00:00Z"),
    };
    let micros = strictly(&zoneless, &DataType::Timestamp(TimeUnit::Microsecond, None))
        .context("write a time like 2026-01-31T12:00:00Z")?;
    retyped(&micros, Kind::Timestamp.data_type())
}
