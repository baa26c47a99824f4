//! The dictionary of one field of the frames in a row group.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use foldhash::HashMap;
use perfpipe_table::columns::Kind;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Text;

use super::layout::ListLayout;

/// Whether a [`FieldValues`] can hold a field of this type.
pub(super) fn can_encode(data_type: &DataType) -> bool {
    let kinds = [Kind::Text, Kind::Int32, Kind::Int64, Kind::Address, Kind::Bool];
    kinds.iter().any(|kind| kind.data_type() == *data_type)
}

#[derive(Default)]
pub(super) struct FieldValues<'a> {
    /// For each frame of the layout, the index of its value, or [`NONE`] for null. Parquet has no
    /// dictionaries of bools, so a bool is 0 or 1.
    pub indices: Vec<u32>,
    /// The distinct values, in Parquet's `PLAIN` encoding.
    pub plain: Vec<u8>,
    texts: HashMap<&'a str, u32>,
    numbers: HashMap<u64, u32>,
}

impl<'a> FieldValues<'a> {
    pub fn new(layout: &'a ListLayout, field: usize) -> Self {
        let mut values = Self::default();
        for frames in layout.frames.chunk_by(|a, b| a.0 == b.0) {
            let column = layout.tables[frames[0].0 as usize].column(field);
            values.add(column, frames.iter().map(|frame| frame.1 as usize));
        }
        values
    }

    /// The number of distinct values.
    pub fn count(&self) -> usize {
        self.texts.len() + self.numbers.len()
    }

    fn add(&mut self, column: &'a ArrayRef, rows: impl Iterator<Item = usize>) {
        let nulls = column.nulls();
        let rows = rows.map(|row| nulls.is_none_or(|it| it.is_valid(row)).then_some(row));
        match column.data_type() {
            DataType::Boolean => {
                let flags = column.as_boolean();
                self.indices.extend(rows.map(|row| row.map_or(NONE, |it| flags.value(it).into())));
            }
            DataType::Int32 => {
                let numbers = column.as_primitive::<Int32Type>();
                self.add_numbers(rows.map(|row| Some(numbers.value(row?) as u64)), 4);
            }
            DataType::Int64 => {
                let numbers = column.as_primitive::<Int64Type>();
                self.add_numbers(rows.map(|row| Some(numbers.value(row?) as u64)), 8);
            }
            DataType::UInt64 => {
                let numbers = column.as_primitive::<UInt64Type>();
                self.add_numbers(rows.map(|row| Some(numbers.value(row?))), 8);
            }
            _ => self.add_texts(Text::of(column), rows),
        }
    }

    fn add_numbers(&mut self, numbers: impl Iterator<Item = Option<u64>>, width: usize) {
        self.indices.extend(numbers.map(|number| {
            let (Some(number), next) = (number, self.numbers.len() as u32) else { return NONE };
            *self.numbers.entry(number).or_insert_with(|| {
                self.plain.extend(&number.to_le_bytes()[..width]);
                next
            })
        }));
    }

    /// Each string of the batch's own dictionary is hashed once.
    fn add_texts(&mut self, column: Text<'a>, rows: impl Iterator<Item = Option<usize>>) {
        let mut known = vec![None; column.dictionary().count()];
        let mut index_of = |row: usize| {
            let known = &mut known[column.key(row)?];
            if known.is_none() {
                let (text, next) = (column.get(row)?, self.texts.len() as u32);
                *known = Some(*self.texts.entry(text).or_insert_with(|| {
                    self.plain.extend((text.len() as u32).to_le_bytes());
                    self.plain.extend(text.as_bytes());
                    next
                }));
            }
            *known
        };
        self.indices.extend(rows.map(|row| row.and_then(&mut index_of).unwrap_or(NONE)));
    }
}
