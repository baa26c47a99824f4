//! Makes long columns from short ones.
//!
//! The rows of a batch share few distinct values, such as the functions that they are in. So a
//! stage builds short columns of those, and takes each row's values from them by an index.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, UInt32Array, UInt64Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use crate::intern::dictionary;

/// The values of `column` at these indices. As Arrow's `take`, in a third of the
/// time for the types of a profile.
pub fn take(column: &ArrayRef, indices: &[u32]) -> ArrayRef {
    if let Some(text) = column.as_dictionary_opt::<Int32Type>() {
        let keys = numbers(text.keys(), indices);
        return Arc::new(dictionary(keys, text.values().clone()).expect("the keys are its own"));
    }
    match column.data_type() {
        DataType::Int32 => Arc::new(numbers(column.as_primitive::<Int32Type>(), indices)),
        DataType::Int64 => Arc::new(numbers(column.as_primitive::<Int64Type>(), indices)),
        DataType::UInt64 => Arc::new(numbers(column.as_primitive::<UInt64Type>(), indices)),
        DataType::Boolean => {
            let flags = bits(column.as_boolean().values(), indices);
            Arc::new(BooleanArray::new(flags, nulls(column.nulls(), indices)))
        }
        _ => arrow_select::take::take(column, &UInt32Array::from(indices.to_vec()), None)
            .expect("each index is a row"),
    }
}

/// How far each row's offset is past the origin at its index, or null where that has none.
pub fn distances(origins: &[Option<u64>], indices: &[u32], offsets: &[u64]) -> ArrayRef {
    let known = NullBuffer::from_iter(origins.iter().map(Option::is_some));
    // A mask spares a branch that no processor could predict.
    let origins: Vec<(u64, u64)> =
        origins.iter().map(|origin| origin.map_or((0, 0), |origin| (origin, u64::MAX))).collect();
    let distances = indices.iter().zip(offsets).map(|(&index, offset)| {
        let (origin, mask) = origins[index as usize];
        offset.wrapping_sub(origin) & mask
    });
    Arc::new(UInt64Array::new(distances.collect::<Vec<_>>().into(), nulls(Some(&known), indices)))
}

fn numbers<T: ArrowPrimitiveType>(
    column: &PrimitiveArray<T>,
    indices: &[u32],
) -> PrimitiveArray<T> {
    let values: &[T::Native] = column.values();
    let taken = match values.first() {
        Some(&first) if values.iter().all(|&it| it == first) => vec![first; indices.len()],
        _ => indices.iter().map(|&index| values[index as usize]).collect(),
    };
    PrimitiveArray::new(taken.into(), nulls(column.nulls(), indices))
}

fn nulls(nulls: Option<&NullBuffer>, indices: &[u32]) -> Option<NullBuffer> {
    Some(NullBuffer::new(bits(nulls?.inner(), indices))).filter(|nulls| nulls.null_count() > 0)
}

fn bits(bits: &BooleanBuffer, indices: &[u32]) -> BooleanBuffer {
    match bits.count_set_bits() {
        0 => BooleanBuffer::new_unset(indices.len()),
        all if all == bits.len() => BooleanBuffer::new_set(indices.len()),
        _ => {
            let flags: Vec<u8> = bits.iter().map(u8::from).collect();
            let byte = |indices: &[u32]| {
                indices.iter().rev().fold(0, |byte, &index| byte << 1 | flags[index as usize])
            };
            let (whole, rest) = indices.as_chunks::<8>();
            let bytes: Vec<u8> = whole.iter().map(|it| byte(it)).chain([byte(rest)]).collect();
            BooleanBuffer::new(bytes.into(), 0, indices.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{Float64Array, Int32Array, Int64Array};

    use super::*;
    use crate::intern::{NONE, Strings};

    #[test]
    fn it_gives_what_arrows_take_gives() {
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
            let indices: Vec<u32> = (0..rows).map(|row| row * row % 7 % 3).collect();
            for column in &columns {
                let taken =
                    arrow_select::take::take(column, &UInt32Array::from(indices.clone()), None)
                        .unwrap();
                assert_eq!(&take(column, &indices), &taken);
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
