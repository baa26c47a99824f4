//! Typed views of the columns of a batch that [`crate::Reader`] gave or a stage built.
//!
//! A column that is missing looks like a column of nulls, so a frame with only some of the
//! fields needs no case of its own.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Int32Array, PrimitiveArray, RecordBatch,
    StringArray,
};

use crate::columns::WEIGHTS;
use crate::intern::{NONE, Strings};

/// A text column.
#[derive(Clone, Copy)]
pub struct Text<'a>(Option<(&'a Int32Array, &'a StringArray)>);

impl<'a> Text<'a> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Self {
        batch.column_by_name(name).map_or(Self(None), Self::of)
    }

    pub fn of(array: &'a ArrayRef) -> Self {
        let dictionary = array.as_dictionary_opt::<Int32Type>();
        Self(dictionary.and_then(|it| Some((it.keys(), it.values().as_string_opt()?))))
    }

    /// The row's place in [`Self::dictionary`].
    #[inline]
    pub fn key(&self, row: usize) -> Option<usize> {
        let (keys, _) = self.0?;
        keys.is_valid(row).then(|| keys.value(row) as usize)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        Some(self.0?.1.value(self.key(row)?))
    }

    /// The strings that the rows point at. They may repeat, and some may be unused.
    pub fn dictionary(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = self.0.into_iter().map(|(_, values)| values);
        values.flat_map(|values| (0..values.len()).map(|index| values.value(index)))
    }

    /// Interns the dictionary, and gives a function from a row to its id or [`NONE`].
    pub fn ids(self, strings: &mut Strings) -> impl Fn(usize) -> u32 + use<'a> {
        let ids: Vec<u32> = self.dictionary().map(|text| strings.intern(text)).collect();
        move |row| self.key(row).map_or(NONE, |key| ids[key])
    }
}

/// A column of numbers.
pub struct Numbers<'a, T: ArrowPrimitiveType>(Option<&'a PrimitiveArray<T>>);

pub type Int32s<'a> = Numbers<'a, Int32Type>;
pub type Int64s<'a> = Numbers<'a, Int64Type>;
pub type Addresses<'a> = Numbers<'a, UInt64Type>;
pub type Floats<'a> = Numbers<'a, Float64Type>;

impl<'a, T: ArrowPrimitiveType> Numbers<'a, T> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Self {
        Self(batch.column_by_name(name).and_then(|array| array.as_primitive_opt()))
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<T::Native> {
        self.0.filter(|array| array.is_valid(row)).map(|array| array.value(row))
    }
}

/// A column of booleans, in which a null is false.
pub struct Flags<'a>(Option<&'a BooleanArray>);

impl<'a> Flags<'a> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Self {
        Self(batch.column_by_name(name).and_then(|array| array.as_boolean_opt()))
    }

    #[inline]
    pub fn get(&self, row: usize) -> bool {
        self.0.is_some_and(|array| array.is_valid(row) && array.value(row))
    }

    /// `None` for a null.
    #[inline]
    pub fn known(&self, row: usize) -> Option<bool> {
        self.0.filter(|array| array.is_valid(row)).map(|array| array.value(row))
    }
}

/// Samples and their summed periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub count: i64,
    pub period: i64,
}

impl std::ops::AddAssign for Weight {
    /// Wraps: whoever takes weights from an input checks their grand total instead.
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.period = self.period.wrapping_add(other.period);
    }
}

impl std::ops::Sub for Weight {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_sub(other.count),
            period: self.period.wrapping_sub(other.period),
        }
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
}

impl Weight {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

/// `count`, `period` and `lost`, with their defaults where they are missing.
pub struct Weights<'a>([Int64s<'a>; 3]);

impl<'a> Weights<'a> {
    pub fn new(batch: &'a RecordBatch) -> Self {
        Self(WEIGHTS.map(|(name, _)| Int64s::new(batch, name)))
    }

    #[inline]
    fn value(&self, column: usize, row: usize) -> i64 {
        self.0[column].get(row).unwrap_or(WEIGHTS[column].1)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Weight {
        Weight { count: self.value(0, row), period: self.value(1, row) }
    }

    #[inline]
    pub fn lost(&self, row: usize) -> i64 {
        self.value(2, row)
    }
}
