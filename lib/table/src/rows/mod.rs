//! Numbers the distinct rows of some columns, across batches: the heart of every grouping.

mod codes;
mod memo;

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, UInt64Array};
use arrow_cast::cast;
use arrow_schema::DataType;

use self::codes::Codes;
use self::memo::Memo;
use crate::batch::batch_of;
use crate::columns::{self, Kind};
use crate::convert::{to_earlier_type, to_text};
use crate::intern::{Index, NONE, Strings};
use crate::view::Text;

/// Rows whose codes are laid out at once: few enough to stay in the cache.
const BLOCK: usize = 512;

/// A set of rows, each with an id, numbered from 0 in the order of their first appearance.
///
/// A row is held as one 64-bit code per column, then a word with a bit for each null. Strings are
/// hashed once per dictionary entry, never per row.
pub struct RowSet {
    coders: Vec<Coder>,
    rows: Vec<u64>,
    index: Index,
}

struct Coder {
    name: String,
    /// The type that values come back as, once the column has been met.
    data_type: Option<DataType>,
    strings: Strings,
    /// The last dictionary, and the ids of its strings. The batches of a Parquet file share theirs.
    last: Option<(ArrayRef, Arc<[u32]>)>,
}

impl RowSet {
    /// The most columns that a set can have.
    pub const MAX_COLUMNS: usize = 64;

    pub fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Result<Self> {
        let coder = |name: S| Coder {
            name: name.as_ref().to_owned(),
            data_type: None,
            strings: Strings::default(),
            last: None,
        };
        let coders: Vec<Coder> = names.into_iter().map(coder).collect();
        ensure!(
            coders.len() <= Self::MAX_COLUMNS,
            "rows can be told apart by {} columns at most; use fewer keys",
            Self::MAX_COLUMNS
        );
        Ok(Self { coders, rows: Vec::new(), index: Index::default() })
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The id of each row of the batch. A column that the batch lacks counts as null.
    pub fn intern(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let columns = self.coders.iter_mut().map(|coder| coder.prepare(batch));
        let columns = columns.collect::<Result<Vec<Codes>>>()?;
        let width = columns.len() + 1;
        if let Some(memo) = Memo::new(&columns, batch.num_rows()) {
            let mut row = vec![0; width];
            return Ok(memo.ids(|index| {
                row.fill(0);
                for (column, codes) in columns.iter().enumerate() {
                    codes.fill(index, row.chunks_exact_mut(width), column);
                }
                self.id_of(&row)
            }));
        }
        let mut ids = Vec::with_capacity(batch.num_rows());
        let mut block = Vec::new();
        for first in (0..batch.num_rows()).step_by(BLOCK) {
            block.clear();
            block.resize(BLOCK.min(batch.num_rows() - first) * width, 0);
            for (column, codes) in columns.iter().enumerate() {
                codes.fill(first, block.chunks_exact_mut(width), column);
            }
            let mut last: (&[u64], u32) = (&[], 0);
            for row in block.chunks_exact(width) {
                if last.0.is_empty() || !same(row, last.0) {
                    last = (row, self.id_of(row));
                }
                ids.push(last.1);
            }
        }
        Ok(ids)
    }

    #[inline]
    fn id_of(&mut self, row: &[u64]) -> u32 {
        let found = self.index.find(row, |id| same(row, &self.rows[id as usize * row.len()..]));
        found.inspect_err(|_| self.rows.extend(row)).unwrap_or_else(|id| id)
    }

    /// The rows with these ids, in all of the set's columns.
    pub fn take(&self, ids: &[u32]) -> RecordBatch {
        self.take_columns(ids, |_| true)
    }

    /// The rows with these ids, in the columns that some batch had.
    pub fn take_seen(&self, ids: &[u32]) -> RecordBatch {
        self.take_columns(ids, |coder| coder.data_type.is_some())
    }

    /// Every row, in the order of the ids and in the columns that some batch had.
    pub fn to_batch(&self) -> RecordBatch {
        self.take_seen(&(0..self.len() as u32).collect::<Vec<_>>())
    }

    fn take_columns(&self, ids: &[u32], keep: impl Fn(&Coder) -> bool) -> RecordBatch {
        // Each row is a cache miss, so it is read once, for all of its columns.
        let width = self.coders.len() + 1;
        let mut words: Vec<Vec<u64>> = (0..width).map(|_| Vec::with_capacity(ids.len())).collect();
        for block in ids.chunks(BLOCK) {
            for (column, words) in words.iter_mut().enumerate() {
                words.extend(block.iter().map(|&id| self.rows[id as usize * width + column]));
            }
        }
        let coders = self.coders.iter().enumerate().filter(|(_, coder)| keep(coder));
        let columns = coders.map(|(column, coder)| {
            let codes = words[column].iter().zip(&words[width - 1]);
            let codes = codes.map(|(&code, nulls)| (nulls >> column & 1 == 0).then_some(code));
            (coder.name.as_str(), coder.decode(codes))
        });
        batch_of(ids.len(), columns)
    }
}

/// Whether `other` starts with the row. Rows are too short for a call of `memcmp` to pay.
#[inline]
fn same(row: &[u64], other: &[u64]) -> bool {
    row.iter().zip(other).all(|(a, b)| a == b)
}

impl Coder {
    fn prepare(&mut self, batch: &RecordBatch) -> Result<Codes> {
        let Some(array) = batch.column_by_name(&self.name) else { return Ok(Codes::Missing) };
        // Codes mean nothing across types.
        let conformed = self.data_type.as_ref().map(|it| to_earlier_type(&self.name, array, it));
        let conformed = conformed.transpose()?;
        let array = conformed.as_ref().unwrap_or(array);
        let numbers = match array.data_type() {
            DataType::Boolean => {
                self.data_type = Some(DataType::Boolean);
                return Ok(Codes::Flags(array.clone()));
            }
            DataType::Int32 | DataType::UInt64 => Some(array.clone()),
            DataType::Timestamp(..) | DataType::Date32 | DataType::Duration(_) => {
                Some(cast(array, &DataType::Int64)?)
            }
            other if other.is_floating() => Some(cast(array, &DataType::Float64)?),
            other if other.is_integer() => Some(cast(array, &DataType::Int64)?),
            _ => None,
        };
        if let Some(numbers) = numbers {
            self.data_type = Some(array.data_type().clone());
            return Ok(Codes::Numbers(numbers));
        }
        let text = to_text(array)?;
        self.data_type = Some(Kind::Text.data_type());
        let dictionary = text.as_any_dictionary().values().clone();
        let ids = match self.last.take() {
            Some((last, ids)) if Arc::ptr_eq(&last, &dictionary) => ids,
            _ => Text::of(&text).dictionary().map(|it| self.strings.intern(it)).collect(),
        };
        self.last = Some((dictionary, ids.clone()));
        Ok(Codes::Text(text, ids))
    }

    fn decode(&self, codes: impl Iterator<Item = Option<u64>>) -> ArrayRef {
        let known = || columns::find(&self.name).map_or(Kind::Text, |it| it.kind).data_type();
        let data_type = self.data_type.clone().unwrap_or_else(known);
        let numbers: ArrayRef = match &data_type {
            DataType::Dictionary(..) => {
                return self.strings.column(codes.map(|code| code.map_or(NONE, |id| id as u32)));
            }
            DataType::UInt64 => Arc::new(UInt64Array::from_iter(codes)),
            other if other.is_floating() => {
                Arc::new(Float64Array::from_iter(codes.map(|code| code.map(f64::from_bits))))
            }
            _ => Arc::new(Int64Array::from_iter(codes.map(|code| code.map(|it| it as i64)))),
        };
        cast(&numbers, &data_type).expect("the values were cast from this type")
    }
}
