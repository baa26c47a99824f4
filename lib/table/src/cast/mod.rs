//! Brings columns from any tool into the one encoding that stages work on, exactly or not at all.

mod branches;
pub(crate) mod numbers;
mod scalar;
mod stacks;
mod time;

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, make_array, new_null_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use arrow_select::take::take;

pub(crate) use self::time::is_duration;
pub use self::time::{instant, nanoseconds};
use crate::columns::{self, Kind};
use crate::intern::{NONE, Strings};
use crate::schema::{batch_of, named_columns};
use crate::write::json::Json;

/// The batch with known columns in their own types, and any other strings as dictionaries.
pub(crate) fn normalize(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = named_columns(batch).map(|(name, array)| {
        let array = match columns::find_reserved(name) {
            Some(column) if columns::is_amount(name) && is_duration(array.data_type()) => {
                nanoseconds(&array).and_then(|array| to_kind(&array, column.kind))
            }
            Some(column) => to_kind(&array, column.kind),
            None => to_own_type(&array),
        };
        Ok((name, array.with_context(|| format!("column `{name}`"))?))
    });
    Ok(batch_of(batch.num_rows(), columns.collect::<Result<Vec<_>>>()?))
}

/// Like [`normalize`] for frames. Stacks within them could nest without end.
fn normalize_frames(frames: &RecordBatch) -> Result<RecordBatch> {
    match [columns::STACK, columns::BRANCHES].iter().find(|it| frames.column_by_name(it).is_some())
    {
        Some(name) => bail!("a frame cannot have a field `{name}`; rename it"),
        None => normalize(frames),
    }
}

/// A user's column keeps its type, apart from how it is encoded.
fn to_own_type(array: &ArrayRef) -> Result<ArrayRef> {
    let plain = match array.data_type() {
        DataType::Dictionary(_, values) => values.as_ref(),
        other => other,
    };
    match plain {
        // Parquet stores a duration as a bare number, which is then read as nanoseconds.
        DataType::Duration(_) => strictly(array, &DataType::Duration(TimeUnit::Nanosecond)),
        _ if plain.is_string() || plain.is_null() => to_text(array),
        _ => Ok(cast(array, plain)?),
    }
}

pub(crate) fn to_kind(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
    match kind {
        Kind::Text => return to_text(array),
        Kind::Stack => return stacks::to_lists(array, &stacks::FRAMES),
        Kind::Branches => return stacks::to_lists(array, &branches::BRANCHES),
        _ => {}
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
        scalar::to_scalar(array, kind)
    }
}

/// The column in the type that earlier rows gave it.
pub(crate) fn to_earlier_type(
    name: &str,
    array: &ArrayRef,
    data_type: &DataType,
) -> Result<ArrayRef> {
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
        DataType::Timestamp(unit, _) if let DataType::Timestamp(own, _) = array.data_type() => {
            let zoneless = retyped(array, DataType::Timestamp(*own, None))?;
            retyped(&strictly(&zoneless, &DataType::Timestamp(*unit, None))?, data_type.clone())
        }
        _ if data_type.is_integer() => strictly(&to_kind(array, Kind::Int64)?, data_type),
        _ => strictly(array, data_type),
    }
}

/// Arrow's own cast, failing where it would give a null.
fn strictly(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, data_type, &CastOptions { safe: false, ..Default::default() })?)
}

/// Any column as text.
pub(crate) fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    if *array.data_type() == Kind::Text.data_type()
        && array.as_dictionary::<Int32Type>().values().null_count() == 0
    {
        return Ok(array.clone());
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Ok(take(&to_text(dictionary.values())?, dictionary.keys(), None)?);
    }
    let mut strings = Strings::default();
    let mut intern = |text: Option<&str>| strings.intern_optional(text);
    let ids: Vec<u32> = match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().map(intern).collect(),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().map(intern).collect(),
        DataType::Utf8View => array.as_string_view().iter().map(intern).collect(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            return to_text(&strictly(array, &DataType::LargeUtf8)?);
        }
        // As CSV holds them, so that a list is the same key in every format.
        DataType::List(_)
        | DataType::LargeList(_)
        | DataType::FixedSizeList(..)
        | DataType::Struct(_) => {
            let (json, mut cell) = (Json::new("", array)?, Vec::new());
            let id = |row| {
                cell.clear();
                json.write(&mut cell, row)?;
                Ok(intern(Some(str::from_utf8(&cell)?).filter(|_| array.is_valid(row))))
            };
            (0..array.len()).map(id).collect::<Result<_>>()?
        }
        _ => {
            let array = in_utc(array)?;
            let nulls = array.logical_nulls();
            let formatter = ArrayFormatter::try_new(&array, &FormatOptions::default())?;
            let mut text = String::new();
            let id = |row| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    return Ok(NONE);
                }
                text.clear();
                if write!(text, "{}", formatter.value(row)).is_err() {
                    bail!("a value of type {} cannot be written as text", array.data_type());
                }
                Ok(intern(Some(&text)))
            };
            (0..array.len()).map(id).collect::<Result<_>>()?
        }
    };
    Ok(strings.column(ids))
}

/// Timestamps with their zone given as an offset of zero. They hold UTC whatever their zone, and
/// Arrow needs a database for zones with names.
fn in_utc(array: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, Some(_)) = array.data_type() else {
        return Ok(Arc::clone(array));
    };
    retyped(array, DataType::Timestamp(*unit, Some("+00:00".into())))
}

/// The same bits under another type.
fn retyped(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}
