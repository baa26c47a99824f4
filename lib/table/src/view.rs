//! Typed views of the columns of a batch that a reader gave or a stage built.
//!
//! A column that is missing looks like a column of nulls, so a frame with only some of the
//! fields needs no case of its own.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, RecordBatch, StringArray,
};
use arrow_buffer::ArrowNativeType;

use crate::columns::WEIGHTS;
use crate::intern::{NONE, Strings};

/// The values of a column as plain slices, which a loop keeps in registers.
#[derive(Clone, Copy, Default)]
struct Cells<'a, T> {
    /// Empty if all are null.
    values: &'a [T],
    /// A bit for each value from the bit `first` on. Empty if none is null.
    valid: &'a [u8],
    first: usize,
}

impl<'a, T: ArrowNativeType> Cells<'a, T> {
    fn of<P: ArrowPrimitiveType<Native = T>>(array: &'a PrimitiveArray<P>) -> Self {
        let values = &array.values()[..];
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) if nulls.null_count() == nulls.len() => Self::default(),
            Some(nulls) => Self { values, valid: nulls.validity(), first: nulls.offset() },
            None => Self { values, ..Self::default() },
        }
    }

    #[inline]
    fn get(&self, row: usize) -> Option<T> {
        let (value, bit) = (*self.values.get(row)?, self.first + row);
        self.valid.get(bit / 8).is_none_or(|byte| byte >> (bit % 8) & 1 == 1).then_some(value)
    }
}

/// A text column.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    keys: Cells<'a, i32>,
    values: Option<&'a StringArray>,
}

impl<'a> Text<'a> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Self {
        batch.column_by_name(name).map_or_else(Self::missing, Self::of)
    }

    pub fn of(array: &'a ArrayRef) -> Self {
        let dictionary = array.as_dictionary_opt::<Int32Type>();
        match dictionary.and_then(|it| Some((it.keys(), it.values().as_string_opt()?))) {
            Some((keys, values)) => Self { keys: Cells::of(keys), values: Some(values) },
            None => Self::missing(),
        }
    }

    fn missing() -> Self {
        Self { keys: Cells::default(), values: None }
    }

    /// The row's place in [`Self::dictionary`].
    #[inline]
    pub fn key(&self, row: usize) -> Option<usize> {
        self.keys.get(row).map(|key| key as usize)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        Some(self.values?.value(self.key(row)?))
    }

    /// The strings that the rows point at. They may repeat, and some may be unused.
    pub fn dictionary(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = self.values.into_iter();
        values.flat_map(|values| (0..values.len()).map(|index| values.value(index)))
    }

    /// Interns the dictionary, and gives a function from a row to its id or [`NONE`].
    pub fn ids(self, strings: &mut Strings) -> impl Fn(usize) -> u32 + use<'a> {
        let ids: Vec<u32> = self.dictionary().map(|text| strings.intern(text)).collect();
        move |row| self.key(row).map_or(NONE, |key| ids[key])
    }
}

/// A column of numbers.
pub struct Numbers<'a, T: ArrowPrimitiveType>(Cells<'a, T::Native>);

pub type Int32s<'a> = Numbers<'a, Int32Type>;
pub type Int64s<'a> = Numbers<'a, Int64Type>;
pub type Addresses<'a> = Numbers<'a, UInt64Type>;
pub type Floats<'a> = Numbers<'a, Float64Type>;

impl<'a, T: ArrowPrimitiveType> Numbers<'a, T> {
    pub fn new(batch: &'a RecordBatch, name: &str) -> Self {
        let array = batch.column_by_name(name).and_then(|array| array.as_primitive_opt::<T>());
        Self(array.map(Cells::of).unwrap_or_default())
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<T::Native> {
        self.0.get(row)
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

/// What happened in a recording, but is in none of its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Samples that were dropped.
    pub lost: i64,
    /// The part of the period that no sample stands for.
    pub unsampled: i64,
}

impl std::ops::AddAssign for Losses {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.lost = self.lost.saturating_add(other.lost);
        self.unsampled = self.unsampled.saturating_add(other.unsampled);
    }
}

impl std::iter::Sum for Losses {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|losses| sum += losses);
        sum
    }
}

impl Losses {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

/// The weights of a batch. Where they are missing, `count` is 1, `period` is the count, and the
/// losses are 0.
pub struct Weights<'a>([Int64s<'a>; 4]);

impl<'a> Weights<'a> {
    pub fn new(batch: &'a RecordBatch) -> Self {
        Self(WEIGHTS.map(|name| Int64s::new(batch, name)))
    }

    #[inline]
    pub fn get(&self, row: usize) -> Weight {
        let count = self.0[0].get(row).unwrap_or(1);
        Weight { count, period: self.0[1].get(row).unwrap_or(count) }
    }

    #[inline]
    pub fn losses(&self, row: usize) -> Losses {
        let [lost, unsampled] = [2, 3].map(|column| self.0[column].get(row).unwrap_or(0));
        Losses { lost, unsampled }
    }

    /// In the order of [`WEIGHTS`].
    #[inline]
    pub fn all(&self, row: usize) -> [i64; 4] {
        let (weight, losses) = (self.get(row), self.losses(row));
        [weight.count, weight.period, losses.lost, losses.unsampled]
    }
}
