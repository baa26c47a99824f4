//! Decodes only the wanted fields of the dictionary of frames.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{Array, ArrayRef, StructArray};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use perfpipe_table::Projection;

use super::columns::{ColumnDecoder, Dictionaries, Encoded, add_dictionary_ids};
use crate::schema::frame_fields;

pub(super) struct FrameDecoder {
    /// The id of the dictionary of frames.
    pub id: i64,
    /// The wanted fields.
    pub fields: Fields,
    /// That id, and those of the wanted fields' dictionaries.
    pub needed_ids: Vec<i64>,
    columns: ColumnDecoder,
}

impl FrameDecoder {
    /// `None` if every field is wanted, or if the stacks are not encoded as perfpipe's are.
    pub fn new(stack: &Field, stored: arrow_ipc::Field, wanted: &Projection) -> Option<Self> {
        let (all, entry) = (frame_fields(stack.data_type())?, stored.children()?.iter().next()?);
        let has_int32_keys =
            entry.dictionary()?.indexType().is_none_or(|it| it.bitWidth() == 32 && it.is_signed());
        let mut chosen: Vec<usize> =
            (0..all.len()).filter(|&index| wanted.has_field(all[index].name())).collect();
        if chosen.len() == all.len() || !has_int32_keys {
            return None;
        }
        // As from Parquet, frames have at least one field.
        chosen.extend(chosen.is_empty().then_some(0));
        let fields = chosen.iter().map(|&index| all[index].clone()).collect();

        // A column of structures is laid out like one of structures without fields, followed by a
        // column for each field. So its fields can be chosen as columns are.
        let bare = FieldRef::new(Field::new("", DataType::Struct(Fields::empty()), true));
        let nullable = all.iter().map(|field| Field::clone(field).with_nullable(true).into());
        let columns: Vec<FieldRef> = [bare].into_iter().chain(nullable).collect();
        let stored: Vec<_> = [entry].into_iter().chain(entry.children()?).collect();
        let chosen: Vec<usize> = [0].into_iter().chain(chosen.iter().map(|it| it + 1)).collect();

        let id = entry.dictionary()?.id();
        let mut needed_ids = vec![id];
        chosen[1..].iter().for_each(|&index| add_dictionary_ids(stored[index], &mut needed_ids));
        Some(Self {
            id,
            fields,
            needed_ids,
            columns: ColumnDecoder::new(&columns, &stored, chosen),
        })
    }

    pub fn decode(&self, encoded: Encoded, dictionaries: &Dictionaries) -> Result<ArrayRef> {
        let mut columns = self.columns.decode(encoded, dictionaries)?;
        let nulls = columns.remove(0).nulls().cloned();
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), columns, nulls)?))
    }
}
