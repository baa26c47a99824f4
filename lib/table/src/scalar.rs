//! The cells of a column of single values.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, StringArray, UInt64Array,
};
use arrow_cast::cast;
use arrow_schema::DataType;

use crate::columns::is_address;
use crate::convert::text::scalars_to_text;
use crate::value::Value;

/// A type that [`Value`] lacks, such as a date, reads as text.
pub struct Scalars(Typed);

/// The array as its own type, so that reading a cell needs no downcast.
enum Typed {
    Signed(Int64Array),
    Unsigned { array: UInt64Array, hexadecimal: bool },
    Floats(Float64Array),
    Flags(BooleanArray),
    Text(Int32Array, StringArray),
}

impl Scalars {
    pub(crate) fn new(name: &str, array: &ArrayRef) -> Result<Self> {
        Ok(Self(match array.data_type() {
            DataType::UInt64 => Typed::Unsigned {
                array: array.as_primitive().clone(),
                hexadecimal: is_address(name),
            },
            DataType::Boolean => Typed::Flags(array.as_boolean().clone()),
            other if other.is_integer() => {
                Typed::Signed(cast(array, &DataType::Int64)?.as_primitive().clone())
            }
            other if other.is_floating() => {
                Typed::Floats(cast(array, &DataType::Float64)?.as_primitive().clone())
            }
            _ => {
                let text = scalars_to_text(array)?;
                let text = text.as_dictionary();
                Typed::Text(text.keys().clone(), text.values().as_string().clone())
            }
        }))
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        match &self.0 {
            Typed::Signed(array) if array.is_valid(row) => Value::Int(array.value(row).into()),
            Typed::Unsigned { array, hexadecimal } if array.is_valid(row) => match hexadecimal {
                true => Value::Address(array.value(row)),
                false => Value::Int(array.value(row).into()),
            },
            Typed::Floats(array) if array.is_valid(row) => Value::Float(array.value(row)),
            Typed::Flags(array) if array.is_valid(row) => Value::Bool(array.value(row)),
            Typed::Text(keys, values) if keys.is_valid(row) => {
                Value::Text(values.value(keys.value(row) as usize))
            }
            _ => Value::Null,
        }
    }

    /// Whether the cells are numbers, which a table aligns to the right.
    pub fn is_numeric(&self) -> bool {
        !matches!(self.0, Typed::Flags(_) | Typed::Text(..))
    }
}
