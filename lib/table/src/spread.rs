//! Makes long columns from short ones.
//!
//! The rows of a batch are of a few kinds, such as the functions that they are in. So a stage
//! builds columns with a row for each kind, and spreads them over the rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, UInt32Array, UInt64Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use arrow_select::take::take;

use crate::intern::dictionary;

/// The value of each row's kind, which is a row of `column`. As Arrow's `take`, in a third of the
/// time for the types of a profile.
pub fn spread(column: &ArrayRef, kinds: &[u32]) -> ArrayRef {
    if let Some(text) = column.as_dictionary_opt::<Int32Type>() {
        let keys = numbers(text.keys(), kinds);
        return Arc::new(dictionary(keys, text.values().clone()).expect("the keys are its own"));
    }
    match column.data_type() {
        DataType::Int32 => Arc::new(numbers(column.as_primitive::<Int32Type>(), kinds)),
        DataType::Int64 => Arc::new(numbers(column.as_primitive::<Int64Type>(), kinds)),
        DataType::UInt64 => Arc::new(numbers(column.as_primitive::<UInt64Type>(), kinds)),
        DataType::Boolean => {
            let flags = bits(column.as_boolean().values(), kinds);
            Arc::new(BooleanArray::new(flags, nulls(column.nulls(), kinds)))
        }
        _ => take(column, &UInt32Array::from(kinds.to_vec()), None).expect("each kind is a row"),
    }
}

/// How far each row's offset is past the origin of its kind, or null where that has none.
pub fn distances(origins: &[Option<u64>], kinds: &[u32], offsets: &[u64]) -> ArrayRef {
    let known = NullBuffer::from_iter(origins.iter().map(Option::is_some));
    // A mask spares a branch that no processor could predict.
    let origins: Vec<(u64, u64)> =
        origins.iter().map(|origin| origin.map_or((0, 0), |origin| (origin, u64::MAX))).collect();
    let distances = kinds.iter().zip(offsets).map(|(&kind, offset)| {
        let (origin, mask) = origins[kind as usize];
        offset.wrapping_sub(origin) & mask
    });
    Arc::new(UInt64Array::new(distances.collect::<Vec<_>>().into(), nulls(Some(&known), kinds)))
}

fn numbers<T: ArrowPrimitiveType>(column: &PrimitiveArray<T>, kinds: &[u32]) -> PrimitiveArray<T> {
    let values: &[T::Native] = column.values();
    let spread = match values.first() {
        Some(&first) if values.iter().all(|&it| it == first) => vec![first; kinds.len()],
        _ => kinds.iter().map(|&kind| values[kind as usize]).collect(),
    };
    PrimitiveArray::new(spread.into(), nulls(column.nulls(), kinds))
}

fn nulls(nulls: Option<&NullBuffer>, kinds: &[u32]) -> Option<NullBuffer> {
    Some(NullBuffer::new(bits(nulls?.inner(), kinds))).filter(|nulls| nulls.null_count() > 0)
}

fn bits(bits: &BooleanBuffer, kinds: &[u32]) -> BooleanBuffer {
    match bits.count_set_bits() {
        0 => BooleanBuffer::new_unset(kinds.len()),
        all if all == bits.len() => BooleanBuffer::new_set(kinds.len()),
        _ => {
            let flags: Vec<u8> = bits.iter().map(u8::from).collect();
            let byte = |kinds: &[u32]| {
                kinds.iter().rev().fold(0, |byte, &kind| byte << 1 | flags[kind as usize])
            };
            let (whole, rest) = kinds.as_chunks::<8>();
            let bytes: Vec<u8> = whole.iter().map(|it| byte(it)).chain([byte(rest)]).collect();
            BooleanBuffer::new(bytes.into(), 0, kinds.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{Float64Array, Int32Array, Int64Array};

    use super::*;
    use crate::intern::{NONE, Strings};

    #[test]
    fn spreading_is_taking() {
        let mut strings = Strings::default();
        let names = [strings.intern("a"), NONE, strings.intern("b")];
        let columns: [ArrayRef; 7] = [
            strings.column(names),
            strings.column([NONE; 3]),
            Arc::new(Int32Array::from(vec![Some(1), None, Some(3)])),
            Arc::new(Int64Array::from(vec![7; 3])),
            Arc::new(UInt64Array::from(vec![Some(9), Some(0), None, Some(0)]).slice(1, 3)),
            Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
            Arc::new(Float64Array::from(vec![0.5, 1.5, 2.5])),
        ];
        for rows in [0, 1, 8, 67] {
            let kinds: Vec<u32> = (0..rows).map(|row| row * row % 7 % 3).collect();
            for column in &columns {
                let taken = take(column, &UInt32Array::from(kinds.clone()), None).unwrap();
                assert_eq!(&spread(column, &kinds), &taken);
            }
        }
    }

    #[test]
    fn distances_count_from_origins_on_either_side() {
        let origins = [Some(16), None, Some(0u64.wrapping_sub(4096))];
        let expected: ArrayRef = Arc::new(UInt64Array::from(vec![Some(4101), Some(4), None]));
        assert_eq!(&distances(&origins, &[2, 0, 1], &[5, 20, 9]), &expected);
    }
}
