//! Cells and rows as JSON, which JSONL uses for everything and CSV for lists.

use std::io::Write;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use arrow_select::take::take;

use crate::batch::{fields_of, named_columns};
use crate::convert::text::scalars_to_text;
use crate::escape::write_json;
use crate::intern::Strings;
use crate::lists::Lists;
use crate::scalar::Scalars;
use crate::value::Value;

/// A column, ready to write its cells.
pub enum Json {
    Scalar(Scalars),
    List(ListArray, Box<Json>),
    Object(Option<NullBuffer>, Objects),
    /// Frames by their index, each of which was written once.
    Frames(ArrayRef, Vec<Vec<u8>>),
}

impl Json {
    pub fn new(name: &str, array: &ArrayRef) -> Result<Self> {
        if let Some(stacks) = Lists::of(array) {
            let objects = Objects::new(stacks.table())?;
            let text = |row| {
                let mut text = Vec::new();
                objects.write(&mut text, row).map(|()| text)
            };
            let frames = (0..stacks.table().num_rows()).map(text).collect::<Result<_>>()?;
            let list = array.as_list::<i32>().clone();
            let entries = Json::Frames(list.values().clone(), frames);
            return Ok(Json::List(list, Box::new(entries)));
        }
        Ok(match array.data_type() {
            DataType::List(entry)
            | DataType::LargeList(entry)
            | DataType::FixedSizeList(entry, _) => {
                let list = arrow_cast::cast(array, &DataType::List(entry.clone()))?;
                let list = list.as_list::<i32>().clone();
                let entries = Json::new("", list.values())?;
                Json::List(list, Box::new(entries))
            }
            DataType::Struct(_) => {
                Json::Object(array.nulls().cloned(), Objects::new(&fields_of(array.as_struct()))?)
            }
            _ => Json::Scalar(Scalars::new(name, array)?),
        })
    }

    pub fn write(&self, out: &mut Vec<u8>, row: usize) -> Result<()> {
        match self {
            Json::Scalar(values) => match values.get(row) {
                Value::Null => out.extend(b"null"),
                Value::Text(text) => write_json(out, text)?,
                Value::Float(number) => serde_json::to_writer(out, &number)?,
                Value::Int(number) => serde_json::to_writer(out, &number)?,
                address @ Value::Address(_) => write!(out, "\"{address}\"")?,
                flag @ Value::Bool(_) => write!(out, "{flag}")?,
            },
            Json::List(list, _) if list.is_null(row) => out.extend(b"null"),
            Json::List(list, entries) => {
                let bounds = &list.value_offsets()[row..];
                out.push(b'[');
                for entry in bounds[0]..bounds[1] {
                    if entry > bounds[0] {
                        out.push(b',');
                    }
                    entries.write(out, entry as usize)?;
                }
                out.push(b']');
            }
            Json::Object(Some(nulls), _) if nulls.is_null(row) => out.extend(b"null"),
            Json::Object(_, objects) => objects.write(out, row)?,
            Json::Frames(entries, frames) => {
                let keys = entries.as_dictionary::<arrow_array::types::Int32Type>().keys();
                out.extend(&frames[keys.value(row) as usize]);
            }
        }
        Ok(())
    }
}

/// A table, ready to write its rows as objects.
pub struct Objects(Vec<(Vec<u8>, Json)>);

impl Objects {
    pub fn new(batch: &RecordBatch) -> Result<Self> {
        let column = |(name, array)| {
            let mut key = Vec::new();
            write_json(&mut key, name)?;
            Ok((key, Json::new(name, &array)?))
        };
        Ok(Self(named_columns(batch).map(column).collect::<Result<_>>()?))
    }

    pub fn write(&self, out: &mut Vec<u8>, row: usize) -> Result<()> {
        out.push(b'{');
        for (index, (key, column)) in self.0.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend(key);
            out.push(b':');
            column.write(out, row)?;
        }
        out.push(b'}');
        Ok(())
    }
}

/// Any column as text. Lists and structures become JSON, as CSV holds them, so that a list is the
/// same key in every format.
pub fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Dictionary(_, values) if values.is_nested() => {
            let dictionary = array.as_any_dictionary();
            Ok(take(&to_text(dictionary.values())?, dictionary.keys(), None)?)
        }
        DataType::List(_)
        | DataType::LargeList(_)
        | DataType::FixedSizeList(..)
        | DataType::Struct(_) => {
            let (json, mut cell, mut strings) =
                (Json::new("", array)?, Vec::new(), Strings::default());
            let id = |row| {
                cell.clear();
                json.write(&mut cell, row)?;
                let text = Some(str::from_utf8(&cell)?).filter(|_| array.is_valid(row));
                Ok(strings.intern_optional(text))
            };
            let ids: Vec<u32> = (0..array.len()).map(id).collect::<Result<_>>()?;
            Ok(strings.column(ids))
        }
        _ => scalars_to_text(array),
    }
}
