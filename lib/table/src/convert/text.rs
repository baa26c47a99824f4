//! Columns of single values as text.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use arrow_select::take::take;

use super::exact::{retyped, strictly};
use crate::columns::Kind;
use crate::intern::{NONE, Strings};

/// The column as a dictionary of strings.
pub(crate) fn scalars_to_text(array: &ArrayRef) -> Result<ArrayRef> {
    if *array.data_type() == Kind::Text.data_type()
        && array.as_dictionary::<Int32Type>().values().null_count() == 0
    {
        return Ok(array.clone());
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Ok(take(&scalars_to_text(dictionary.values())?, dictionary.keys(), None)?);
    }
    let mut strings = Strings::default();
    let mut intern = |text: Option<&str>| strings.intern_optional(text);
    let ids: Vec<u32> = match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().map(intern).collect(),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().map(intern).collect(),
        DataType::Utf8View => array.as_string_view().iter().map(intern).collect(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            return scalars_to_text(&strictly(array, &DataType::LargeUtf8)?);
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
