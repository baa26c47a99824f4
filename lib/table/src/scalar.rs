//! The cells of a column of single values.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::DataType;

use crate::columns::is_address;
use crate::convert::text::scalars_to_text;
use crate::value::Value;
use crate::view::Text;

/// A type that [`Value`] lacks, such as a date, reads as text.
pub struct Scalars {
    array: ArrayRef,
    hexadecimal: bool,
}

impl Scalars {
    pub(crate) fn new(name: &str, array: &ArrayRef) -> Result<Self> {
        let array = match array.data_type() {
            DataType::UInt64 | DataType::Boolean => array.clone(),
            other if other.is_integer() => cast(array, &DataType::Int64)?,
            other if other.is_floating() => cast(array, &DataType::Float64)?,
            _ => scalars_to_text(array)?,
        };
        Ok(Self { array, hexadecimal: is_address(name) })
    }

    pub fn get(&self, row: usize) -> Value<'_> {
        let array = &self.array;
        if array.is_null(row) {
            return Value::Null;
        }
        match array.data_type() {
            DataType::Int64 => Value::Int(array.as_primitive::<Int64Type>().value(row).into()),
            DataType::UInt64 => match array.as_primitive::<UInt64Type>().value(row) {
                address if self.hexadecimal => Value::Address(address),
                number => Value::Int(number.into()),
            },
            DataType::Float64 => Value::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Boolean => Value::Bool(array.as_boolean().value(row)),
            _ => Text::of(array).get(row).map_or(Value::Null, Value::Text),
        }
    }

    /// Whether the cells are numbers, which a table aligns to the right.
    pub fn is_numeric(&self) -> bool {
        self.array.data_type().is_numeric()
    }
}
