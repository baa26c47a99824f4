//! Exact casts to numbers, booleans and timestamps.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, UInt64Array};
use arrow_schema::{DataType, TimeUnit};

use super::{retyped, strictly, to_text};
use crate::columns::Kind;
use crate::view::Text;

const ROUNDED: &str = "was rounded to a float; have the tool that wrote it keep 64-bit integers \
                       (in pandas, read with dtype_backend=\"pyarrow\")";

/// The array, which is no dictionary, as a kind other than text or stacks.
pub(super) fn to_scalar(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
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
    let cells = (0..array.len()).map(|row| text.get(row).map(str::trim));
    cells.map(|cell| cell.filter(|it| !it.is_empty()).map(read).transpose()).collect()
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

fn whole_number(text: &str) -> Result<i128> {
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        let number = u64::from_str_radix(digits, 16).map(i128::from);
        return number.with_context(|| format!("`{text}` is not a hexadecimal number"));
    }
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    if let Some((digits, fraction)) = text.split_once('.')
        && let Ok(number) = digits.parse::<i128>()
        && fraction.bytes().all(|digit| digit == b'0')
    {
        ensure!(number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS, "{text} {ROUNDED}");
        // In a semicolon-separated file this is as likely to be a thousand times more.
        ensure!(
            fraction.len() != 3 || digits.len() > 3 || number == 0,
            "`{text}` is ambiguous; write whole numbers without separators"
        );
        return Ok(number);
    }
    match text.parse::<f64>() {
        Ok(_) if text.contains(['e', 'E']) => bail!("{text} {ROUNDED}"),
        _ => bail!("`{text}` is not a whole number; write digits alone, or 0x and hex digits"),
    }
}

fn integer(text: &str) -> Result<i64> {
    i64::try_from(whole_number(text)?).map_err(|_| anyhow!("{text} does not fit in 64 bits"))
}

fn address(text: &str) -> Result<u64> {
    u64::try_from(whole_number(text)?).map_err(|_| anyhow!("{text} is not a 64-bit address"))
}

fn float(text: &str) -> Result<f64> {
    text.parse().map_err(|_| anyhow!("`{text}` is not a number; write it like 12.5"))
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
