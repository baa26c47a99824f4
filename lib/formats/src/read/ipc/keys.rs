//! Reads the keys of dictionaries as plain numbers, and then gives them their values.
//!
//! Most of a profile's bytes are keys, and Arrow's decoder checks them ten times slower than
//! [`dictionary`] does.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use perfpipe_table::intern::dictionary;

pub(super) struct Keys {
    schema: SchemaRef,
    /// The schema to decode by.
    pub plain: SchemaRef,
    /// For each column that is read as keys or as lists of them, the id of its dictionary.
    ids: Vec<Option<i64>>,
}

impl Keys {
    /// `stored` is what `schema` was read from.
    pub fn new(schema: SchemaRef, stored: arrow_ipc::Schema) -> Self {
        let fields = schema.fields().iter().zip(stored.fields().into_iter().flatten());
        let (plain, ids): (Vec<Field>, _) = fields
            .map(|(field, stored)| match plain(field, stored) {
                Some((plain, id)) => (plain, Some(id)),
                None => (Field::clone(field), None),
            })
            .unzip();
        Self { schema, plain: Arc::new(Schema::new(plain)), ids }
    }

    /// The batch in the true schema.
    pub fn join(
        &self,
        plain: &RecordBatch,
        dictionaries: &HashMap<i64, ArrayRef>,
    ) -> Result<RecordBatch> {
        let columns = plain.columns().iter().zip(self.schema.fields()).zip(&self.ids);
        let columns = columns.map(|((array, field), id)| match id {
            Some(id) => join(array, field.data_type(), dictionaries.get(id)),
            None => Ok(array.clone()),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(plain.num_rows()));
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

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
