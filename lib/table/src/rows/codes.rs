//! A column's values as 64-bit codes, which are equal where the values are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

/// One column of one batch, ready to give codes.
pub(super) enum Codes {
    Missing,
    Text(ArrayRef, Arc<[u32]>),
    Flags(ArrayRef),
    Numbers(ArrayRef),
}

impl Codes {
    /// Writes the codes of the rows from `first` on into place `column` of `rows`.
    pub fn fill<'a>(&self, first: usize, rows: impl Iterator<Item = &'a mut [u64]>, column: usize) {
        fn write<'a, T: Copy>(
            array: &dyn Array,
            values: &[T],
            code: impl Fn(T) -> u64,
            (first, rows, column): (usize, impl Iterator<Item = &'a mut [u64]>, usize),
        ) {
            let nulls = array.nulls();
            for ((row, &value), index) in rows.zip(&values[first..]).zip(first..) {
                if nulls.is_some_and(|nulls| nulls.is_null(index)) {
                    row[row.len() - 1] |= 1 << column;
                } else {
                    row[column] = code(value);
                }
            }
        }
        let place = (first, rows, column);
        match self {
            Codes::Missing => place.1.for_each(|row| row[row.len() - 1] |= 1 << column),
            Codes::Text(array, ids) => {
                let keys = array.as_dictionary::<Int32Type>().keys();
                write(keys, keys.values(), |key| ids[key as usize].into(), place);
            }
            Codes::Flags(array) => {
                let flags = array.as_boolean();
                for (row, index) in place.1.zip(first..) {
                    row[row.len() - 1] |= u64::from(flags.is_null(index)) << column;
                    row[column] = u64::from(flags.is_valid(index) && flags.value(index));
                }
            }
            Codes::Numbers(array) => match array.data_type() {
                DataType::Int32 => {
                    write(array, array.as_primitive::<Int32Type>().values(), |it| it as u64, place);
                }
                DataType::UInt64 => {
                    write(array, array.as_primitive::<UInt64Type>().values(), |it| it, place);
                }
                DataType::Float64 => {
                    // Adding zero turns -0.0 into 0.0, which is the same key.
                    let bits = |it: f64| (it + 0.0).to_bits();
                    write(array, array.as_primitive::<Float64Type>().values(), bits, place);
                }
                _ => {
                    write(array, array.as_primitive::<Int64Type>().values(), |it| it as u64, place)
                }
            },
        }
    }
}
