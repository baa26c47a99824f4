//! A short cut for rows of text and flags, which need not be hashed at all.
//!
//! The column with the most values nearly decides the others, as `sym` does `dso`. So each of its
//! values remembers the last row that it was in, and only a row that differs is looked up.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;

use super::codes::Codes;

/// The rows of one batch, each as one number with a bit field per column: 0 for a null, or else
/// one more than the place in the dictionary.
pub(super) struct Memo {
    rows: Vec<u64>,
    /// The width of the lowest field, which is the widest.
    low_bits: u32,
}

impl Memo {
    /// `None` if the columns do not fit, or have too many values for the rows to repeat.
    pub fn new(columns: &[Codes], rows: usize) -> Option<Self> {
        let mut fields = Vec::new();
        for codes in columns {
            let values = match codes {
                Codes::Missing => continue,
                Codes::Text(_, ids) => ids.len(),
                Codes::Flags(_) => 2,
                Codes::Numbers(_) => return None,
            };
            fields.push((usize::BITS - values.leading_zeros(), codes));
        }
        fields.sort_by_key(|(bits, _)| *bits);
        let low_bits = fields.last().map_or(0, |(bits, _)| *bits);
        // One bit is spare, so that no row looks like an unused slot.
        let fits = fields.iter().map(|(bits, _)| bits).sum::<u32>() < u64::BITS;
        if !fits || rows >> low_bits == 0 {
            return None;
        }
        let mut memo = Self { rows: vec![0; rows], low_bits };
        for (bits, codes) in fields {
            match codes {
                Codes::Text(array, _) => {
                    let keys = array.as_dictionary::<Int32Type>().keys();
                    memo.append(bits, keys, keys.values().iter().map(|&key| key as u32));
                }
                Codes::Flags(array) => {
                    memo.append(bits, array, array.as_boolean().values().iter().map(u32::from));
                }
                Codes::Missing | Codes::Numbers(_) => {}
            }
        }
        Some(memo)
    }

    fn append(&mut self, bits: u32, array: &dyn Array, places: impl Iterator<Item = u32>) {
        // The place of a null can be anything.
        let mask = (1 << bits) - 1;
        for (row, place) in self.rows.iter_mut().zip(places) {
            *row = *row << bits | (u64::from(place) + 1) & mask;
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner()).set_indices().for_each(|row| self.rows[row] &= !mask);
        }
    }

    /// The id of each row. `look_up` gives it for a row that is not remembered.
    pub fn ids(self, mut look_up: impl FnMut(usize) -> u32) -> Vec<u32> {
        // The other fields are folded in, for values such as null that occur in many rows. Their
        // slots are spread over a table of at least a few thousand.
        let bits = self.low_bits.max(self.rows.len().ilog2().min(12));
        let mut slots = vec![(u64::MAX, 0); 1 << bits];
        let id = |(index, &row): (usize, &u64)| {
            let others = (row >> self.low_bits).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let slot = &mut slots[(row ^ others) as usize & ((1 << bits) - 1)];
            if slot.0 != row {
                *slot = (row, look_up(index));
            }
            slot.1
        };
        self.rows.iter().enumerate().map(id).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, BooleanArray};

    use crate::intern::{Distinct, Strings};
    use crate::{RowSet, batch_of};

    #[test]
    fn remembered_rows_get_the_ids_that_hashing_gives() {
        let value = |row: usize, step, of| Some(row / step % of).filter(|&it| it > 0);
        let row = |it| (value(it, 1, 701), value(it, 3, 40), value(it, 5, 3).map(|it| it == 1));
        let rows: Vec<_> = (0..20_000).map(|it| row(it % 9000)).collect();
        let text = |values: Vec<Option<usize>>| {
            let mut strings = Strings::default();
            let id =
                |it: Option<usize>| strings.intern_optional(it.map(|n| n.to_string()).as_deref());
            let ids: Vec<u32> = values.into_iter().map(id).collect();
            strings.column(ids)
        };
        let flags: ArrayRef = Arc::new(BooleanArray::from_iter(rows.iter().map(|it| it.2)));
        let [sym, dso] =
            [rows.iter().map(|it| it.0).collect(), rows.iter().map(|it| it.1).collect()].map(text);
        let batch = batch_of(rows.len(), [("sym", sym), ("dso", dso), ("inlined", flags)]);

        let mut set = RowSet::new(["sym", "dso", "missing", "inlined"]).unwrap();
        // Ten rows are too few for the short cut.
        let parts = [batch.slice(0, 10), batch.slice(10, rows.len() - 10)];
        let ids = parts.map(|part| set.intern(&part).unwrap()).concat();
        let mut distinct = Distinct::default();
        assert_eq!(ids, rows.into_iter().map(|row| distinct.intern(row)).collect::<Vec<_>>());
    }
}
