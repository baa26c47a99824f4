//! Turns Arrow messages into batches, once the sizes that they claim are within the limits.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{NullArray, RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::read_dictionary;
use arrow_ipc::{DictionaryBatch, Message};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat;

use super::columns::{ColumnDecoder, Dictionaries, Encoded, add_dictionary_ids};
use super::frames::FrameDecoder;
use super::messages::DAMAGED;
use crate::read::selection::{needed_columns, too_wide};
use perfpipe_table::Projection;
use perfpipe_table::columns::{STACK, stack_type};
use perfpipe_table::limits::{LARGEST_BATCH, check_columns, check_nesting};

/// Nulls and runs take no bytes, but do once they are cast. A batch may have this many cells, and
/// this many more for each of its bytes.
const FREE_CELLS: u64 = 1 << 24;
const CELLS_PER_BYTE: u64 = 64;

/// A column that is not needed keeps its name, but has the type null.
pub(super) struct Decoder {
    stored: Schema,
    schema: SchemaRef,
    columns: ColumnDecoder,
    frames: Option<FrameDecoder>,
    dictionaries: Dictionaries,
    /// The ids of the dictionaries that nothing needs, in order.
    skipped: Vec<i64>,
    /// The bytes that each dictionary decompresses to.
    sizes: HashMap<i64, u64>,
}

impl Decoder {
    pub fn new(schema: Option<arrow_ipc::Schema>, wanted: &Projection) -> Result<Self> {
        let schema = schema.context(DAMAGED)?;
        ensure!(
            schema.endianness().equals_to_target_endianness(),
            "the Arrow data has the other byte order; write it as Parquet"
        );
        check_fields(schema.fields().into_iter().flatten(), 1)?;
        let encodings: Vec<_> = schema.fields().into_iter().flatten().collect();
        let stored = try_fb_to_schema(schema).context(DAMAGED)?;
        let names: Vec<&str> = stored.fields().iter().map(|it| it.name().as_str()).collect();
        let wanted = &wanted.for_table(&names);
        let chosen = needed_columns(&names, wanted);

        let (mut fields, mut frames, mut needed) = (stored.fields().to_vec(), None, Vec::new());
        for &index in &chosen {
            let is_stack = names[index] == STACK && frames.is_none();
            let decoder = || FrameDecoder::new(&fields[index], encodings[index], wanted);
            let Some(decoder) = is_stack.then(decoder).flatten() else {
                add_dictionary_ids(encodings[index], &mut needed);
                continue;
            };
            fields[index] = Field::new(STACK, stack_type(decoder.fields.clone()), true).into();
            needed.extend(&decoder.needed_ids);
            frames = Some(decoder);
        }
        let mut skipped = Vec::new();
        encodings.iter().for_each(|&field| add_dictionary_ids(field, &mut skipped));
        needed.sort_unstable();
        skipped.retain(|id| needed.binary_search(id).is_err());
        skipped.sort_unstable();

        let columns = ColumnDecoder::new(&fields, &encodings, chosen);
        for index in (0..fields.len()).filter(|it| columns.chosen().binary_search(it).is_err()) {
            fields[index] = Field::new(names[index], DataType::Null, true).into();
        }
        let (schema, (dictionaries, sizes)) = (
            Arc::new(Schema::new_with_metadata(fields, stored.metadata.clone())),
            Default::default(),
        );
        Ok(Self { stored, schema, columns, frames, dictionaries, skipped, sizes })
    }

    /// A batch without rows.
    pub fn columns(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// A dictionary is kept, and gives no batch.
    pub fn decode(&mut self, message: Message, body: &Buffer) -> Result<Option<RecordBatch>> {
        let version = message.version();
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            if !dictionary.isDelta() {
                self.sizes.remove(&dictionary.id());
            }
            let layout = dictionary.data().context(DAMAGED)?;
            let size = self.check_sizes(layout, body)?;
            self.add_dictionary(dictionary, Encoded { layout, body, version }).context(DAMAGED)?;
            *self.sizes.entry(dictionary.id()).or_default() += size;
            return Ok(None);
        }
        let layout = message.header_as_record_batch().context(DAMAGED)?;
        self.check_sizes(layout, body)?;
        self.batch(Encoded { layout, body, version }).map(Some).context(DAMAGED)
    }

    fn add_dictionary(&mut self, header: DictionaryBatch, encoded: Encoded) -> Result<()> {
        let id = header.id();
        if let Some(frames) = self.frames.as_ref().filter(|it| it.id == id) {
            let mut values = frames.decode(encoded, &self.dictionaries)?;
            if header.isDelta() {
                let earlier = self.dictionaries.get(&id).context("a delta comes first")?;
                values = concat(&[earlier, &values])?;
            }
            self.dictionaries.insert(id, values);
        } else if self.skipped.binary_search(&id).is_err() {
            let Encoded { body, version, .. } = encoded;
            read_dictionary(body, header, &self.stored, &mut self.dictionaries, &version)?;
        }
        Ok(())
    }

    fn batch(&self, encoded: Encoded) -> Result<RecordBatch> {
        let rows = usize::try_from(encoded.layout.length())?;
        let mut all = vec![Arc::new(NullArray::new(rows)) as _; self.schema.fields().len()];
        let decoded = self.columns.decode(encoded, &self.dictionaries)?;
        self.columns.chosen().iter().zip(decoded).for_each(|(&index, array)| all[index] = array);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), all, &options)?)
    }

    /// Gives the bytes that the batch decompresses to, which is 0 if it is not compressed.
    fn check_sizes(&self, batch: arrow_ipc::RecordBatch, body: &[u8]) -> Result<u64> {
        // A compressed buffer starts with its size, or with -1 if it was left as it is.
        let claim = |buffer: &arrow_ipc::Buffer| {
            let start = body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk()?;
            u64::try_from(i64::from_le_bytes(*start)).ok().filter(|_| buffer.length() > 0)
        };
        let compressed = batch.compression().and(batch.buffers()).into_iter().flatten();
        let decompressed = compressed.filter_map(claim).fold(0, u64::saturating_add);
        ensure!(
            decompressed.saturating_add(self.sizes.values().sum()) <= LARGEST_BATCH,
            "a batch unpacks to more than the limit of {} GiB; write it in smaller batches",
            LARGEST_BATCH >> 30
        );
        let lengths = batch.nodes().into_iter().flatten().map(|node| node.length() as u64);
        let cells = lengths.fold(0, u64::saturating_add).max(batch.length() as u64);
        ensure!(
            cells <= FREE_CELLS + CELLS_PER_BYTE * (decompressed + body.len() as u64),
            "a batch claims {cells} cells, more than the limit for its size; write it again, in \
             smaller batches"
        );
        Ok(decompressed)
    }
}

fn check_fields<'a>(
    fields: impl Iterator<Item = arrow_ipc::Field<'a>>,
    depth: usize,
) -> Result<()> {
    for (index, field) in fields.enumerate() {
        check_columns(index + 1)?;
        check_nesting(depth)?;
        ensure!(
            field.type_as_int().is_none_or(|it| it.bitWidth() != 128),
            too_wide(field.name().unwrap_or_default())
        );
        check_fields(field.children().into_iter().flatten(), depth + 1)?;
    }
    Ok(())
}
