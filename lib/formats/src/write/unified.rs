//! One dictionary for each column of a table, as Arrow's file format demands.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use perfpipe_table::branches::{flatten, nest, structures};
use perfpipe_table::columns::Kind;
use perfpipe_table::convert::strictly;
use perfpipe_table::intern::{Strings, dictionary};
use perfpipe_table::lists::{Lists, list_of};
use perfpipe_table::view::Text;
use perfpipe_table::{RowSet, batch_of, named_columns, take};

/// Up to this many frames in all stacks, each is written out in full, because pandas cannot
/// decode a dictionary of structures into objects. It would need gigabytes for more, and a
/// dictionary is twenty times as fast to write and to read.
const MOST_PLAIN_FRAMES: usize = 2_000_000;

/// Readers hold all dictionaries in memory at once.
const MOST_BYTES: usize = 512 << 20;

enum Values {
    Text(Strings),
    /// Frames or branches.
    Rows(RowSet),
    /// A column of another type loses any dictionaries within it.
    Plain,
}

pub(super) struct UnifiedDictionaries {
    /// For each column its distinct values, and their array once all have been seen.
    columns: Vec<(Values, Option<ArrayRef>)>,
    frames: usize,
    bytes: usize,
}

impl UnifiedDictionaries {
    pub fn new(fields: &Fields) -> Self {
        let values = |field: &FieldRef| match field.data_type() {
            text if *text == Kind::Text.data_type() => Values::Text(Strings::default()),
            other => {
                row_set(&arrow_array::new_empty_array(other)).map_or(Values::Plain, Values::Rows)
            }
        };
        Self { columns: fields.iter().map(|it| (values(it), None)).collect(), frames: 0, bytes: 0 }
    }

    /// Takes note of a batch's dictionaries.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for ((values, _), array) in self.columns.iter_mut().zip(batch.columns()) {
            match (values, Lists::of(array)) {
                (Values::Text(strings), _) => {
                    for text in Text::of(array).dictionary() {
                        let is_new = strings.len() == strings.intern(text) as usize;
                        self.bytes += if is_new { text.len() } else { 0 };
                    }
                }
                (Values::Rows(rows), Some(lists)) => {
                    let before = rows.len();
                    rows.intern(&flatten(lists.table()))?;
                    self.bytes += (rows.len() - before) * lists.table().num_columns() * 8;
                    self.frames += array.as_list::<i32>().values().len();
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > MOST_BYTES
    }

    /// One of the batches that were added, with the dictionaries of all.
    pub fn apply(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for ((values, all), (name, array)) in self.columns.iter_mut().zip(named_columns(batch)) {
            let unified = match (values, Lists::of(&array)) {
                (Values::Text(strings), _) => {
                    let ids: Vec<u32> =
                        Text::of(&array).dictionary().map(|it| strings.intern(it)).collect();
                    let every = || strings.column(0..strings.len() as u32);
                    let all =
                        all.get_or_insert_with(|| every().as_any_dictionary().values().clone());
                    Arc::new(renumbered(&array, &ids, all)?)
                }
                (Values::Rows(rows), Some(lists)) => {
                    let ids = rows.intern(&flatten(lists.table()))?;
                    let all = all.get_or_insert_with(|| structures(nest(&rows.to_batch())));
                    let list = array.as_list::<i32>();
                    let entries = renumbered(list.values(), &ids, all)?;
                    let entries = match self.frames > MOST_PLAIN_FRAMES {
                        true => Arc::new(entries),
                        false => written_out(&entries),
                    };
                    list_of(list.offsets().clone(), entries, list.nulls().cloned())
                }
                _ => strictly(&array, &without_dictionaries(array.data_type()))?,
            };
            columns.push((name, unified));
        }
        Ok(batch_of(batch.num_rows(), columns))
    }
}

/// A set for the entries of such lists, if it can give them back in their own types.
fn row_set(empty: &ArrayRef) -> Option<RowSet> {
    let table = Lists::of(empty)?.table().clone();
    let flat = flatten(&table);
    let mut rows = RowSet::new(named_columns(&flat).map(|column| column.0)).ok()?;
    rows.intern(&flat).ok()?;
    (nest(&rows.to_batch()).schema_ref().fields() == table.schema_ref().fields()).then_some(rows)
}

/// The dictionary array over other values. `ids` has the new key for each old one.
fn renumbered(
    array: &ArrayRef,
    ids: &[u32],
    values: &ArrayRef,
) -> Result<DictionaryArray<Int32Type>> {
    let keys = array.as_dictionary::<Int32Type>().keys();
    let keys = keys.unary(|key| ids.get(key as usize).map_or(0, |&id| id as i32));
    Ok(dictionary(keys, values.clone())?)
}

fn written_out(entries: &DictionaryArray<Int32Type>) -> ArrayRef {
    let rows: Vec<u32> = entries.keys().values().iter().map(|&key| key as u32).collect();
    let table = RecordBatch::from(entries.values().as_struct());
    structures(batch_of(rows.len(), named_columns(&table).map(|it| (it.0, take(&it.1, &rows)))))
}

fn without_dictionaries(data_type: &DataType) -> DataType {
    let field = |it: &FieldRef| {
        FieldRef::new(Field::clone(it).with_data_type(without_dictionaries(it.data_type())))
    };
    match data_type {
        DataType::Dictionary(_, values) => without_dictionaries(values),
        DataType::List(entry) => DataType::List(field(entry)),
        DataType::LargeList(entry) => DataType::LargeList(field(entry)),
        DataType::FixedSizeList(entry, size) => DataType::FixedSizeList(field(entry), *size),
        DataType::Map(entry, is_sorted) => DataType::Map(field(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}
