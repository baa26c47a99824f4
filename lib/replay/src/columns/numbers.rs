//! A column of numbers in which nulls are rare or everywhere.

use std::sync::Arc;

use arrow_array::builder::NullBufferBuilder;
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};

/// Arrow's own builder takes a call for each value, which is a tenth of a flat import.
pub(super) struct NumbersBuilder<T: ArrowPrimitiveType> {
    values: Vec<T::Native>,
    /// The rows that are null, in order.
    nulls: Vec<u32>,
}

impl<T: ArrowPrimitiveType> NumbersBuilder<T> {
    pub fn with_capacity(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), nulls: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Option<T::Native>) {
        if value.is_none() {
            self.nulls.push(self.values.len() as u32);
        }
        self.values.push(value.unwrap_or_default());
    }

    pub fn finish(self) -> ArrayRef {
        let rows = self.values.len();
        if self.nulls.len() == rows {
            return Arc::new(PrimitiveArray::<T>::new_null(rows));
        }
        let mut valid = NullBufferBuilder::new(rows);
        valid.append_n_non_nulls(rows);
        self.nulls.iter().for_each(|&row| valid.set_bit(row as usize, false));
        Arc::new(PrimitiveArray::<T>::new(self.values.into(), valid.finish()))
    }
}
