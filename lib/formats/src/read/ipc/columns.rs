//! Decodes some of the columns in a message, and leaves the others compressed.
//!
//! The keys of dictionaries are read as plain numbers, and then given their values. Most of a
//! profile's bytes are keys, and Arrow's decoder checks them ten times slower than [`dictionary`].

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, new_empty_array};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::read_record_batch;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use perfpipe_table::intern::dictionary;

/// The values of the dictionaries so far, by their ids.
pub(super) type Dictionaries = HashMap<i64, ArrayRef>;

/// The columns in a message: those of a batch, or the values of a dictionary.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub layout: arrow_ipc::RecordBatch<'a>,
    pub body: &'a Buffer,
    pub version: MetadataVersion,
}

pub(super) struct ColumnDecoder {
    /// All columns, with keys as numbers.
    plain: SchemaRef,
    chosen: Vec<usize>,
    /// For each chosen column that is read as keys or as lists of them, its true type and the id of
    /// its dictionary.
    keyed: Vec<Option<(DataType, i64)>>,
}

impl ColumnDecoder {
    /// `stored` has what each field was read from. `chosen` is in ascending order.
    pub fn new(fields: &[FieldRef], stored: &[arrow_ipc::Field], chosen: Vec<usize>) -> Self {
        let mut all = fields.to_vec();
        let keyed = chosen.iter().map(|&index| {
            let (field, id) = plain(&fields[index], stored[index])?;
            all[index] = field.into();
            Some((fields[index].data_type().clone(), id))
        });
        let keyed = keyed.collect();
        Self { plain: Arc::new(Schema::new(all)), chosen, keyed }
    }

    pub fn chosen(&self) -> &[usize] {
        &self.chosen
    }

    /// The chosen columns.
    pub fn decode(&self, encoded: Encoded, dictionaries: &Dictionaries) -> Result<Vec<ArrayRef>> {
        let Encoded { layout, body, version } = encoded;
        let chosen = Some(self.chosen()).filter(|it| it.len() < self.plain.fields().len());
        let plain =
            read_record_batch(body, layout, self.plain.clone(), dictionaries, chosen, &version)?;
        let columns = plain.columns().iter().zip(&self.keyed).map(|(array, keyed)| match keyed {
            Some((data_type, id)) => join(array, data_type, dictionaries.get(id)),
            None => Ok(array.clone()),
        });
        columns.collect()
    }
}

/// Adds the ids of the dictionaries of the field, and of all fields within it.
pub(super) fn add_dictionary_ids(field: arrow_ipc::Field, ids: &mut Vec<i64>) {
    ids.extend(field.dictionary().map(|it| it.id()));
    field.children().into_iter().flatten().for_each(|child| add_dictionary_ids(child, ids));
}

/// The field with numbers in place of its keys, and the id of their dictionary.
fn plain(field: &Field, stored: arrow_ipc::Field) -> Option<(Field, i64)> {
    let (data_type, id) = match field.data_type() {
        DataType::Dictionary(keys, _) if **keys == DataType::Int32 => {
            (DataType::Int32, stored.dictionary()?.id())
        }
        DataType::List(entry) => {
            let (entry, id) = plain(entry, stored.children()?.iter().next()?)?;
            (DataType::List(entry.into()), id)
        }
        _ => return None,
    };
    Some((field.clone().with_data_type(data_type), id))
}

/// A column of nulls may come without its dictionary.
fn join(plain: &ArrayRef, data_type: &DataType, values: Option<&ArrayRef>) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Dictionary(_, value_type) => {
            let values = values.cloned().unwrap_or_else(|| new_empty_array(value_type));
            Arc::new(dictionary(plain.as_primitive().clone(), values)?)
        }
        DataType::List(entry) => {
            let list = plain.as_list();
            let entries = join(list.values(), entry.data_type(), values)?;
            let (bounds, nulls) = (list.offsets().clone(), list.nulls().cloned());
            Arc::new(ListArray::try_new(entry.clone(), bounds, entries, nulls)?)
        }
        _ => plain.clone(),
    })
}
