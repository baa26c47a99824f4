//! Turns Arrow messages into batches, once the sizes that they claim are within the limits.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::Message;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::SchemaRef;

use super::keys::Keys;
use super::messages::DAMAGED;
use perfpipe_table::limits::{LARGEST_BATCH, check_columns, check_nesting};

/// Nulls and runs take no bytes, but do once they are cast. A batch may have this many cells, and
/// this many more for each of its bytes.
const FREE_CELLS: u64 = 1 << 24;
const CELLS_PER_BYTE: u64 = 64;

pub(super) struct Decoder {
    schema: SchemaRef,
    keys: Keys,
    dictionaries: HashMap<i64, ArrayRef>,
    /// The bytes that each dictionary decompressed to.
    sizes: HashMap<i64, u64>,
}

impl Decoder {
    pub fn new(schema: Option<arrow_ipc::Schema>) -> Result<Self> {
        let stored = schema.context(DAMAGED)?;
        ensure!(
            stored.endianness().equals_to_target_endianness(),
            "the Arrow data has the other byte order; write it as Parquet"
        );
        check_fields(stored.fields().into_iter().flatten(), 1)?;
        let schema = Arc::new(try_fb_to_schema(stored).context(DAMAGED)?);
        let keys = Keys::new(schema.clone(), stored);
        Ok(Self { schema, keys, dictionaries: HashMap::new(), sizes: HashMap::new() })
    }

    /// A batch without rows.
    pub fn columns(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// A dictionary is kept, and gives no batch.
    pub fn decode(&mut self, message: Message, body: &Buffer) -> Result<Option<RecordBatch>> {
        let version = &message.version();
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            if !dictionary.isDelta() {
                self.sizes.remove(&dictionary.id());
            }
            let size = self.check_sizes(dictionary.data().context(DAMAGED)?, body)?;
            read_dictionary(body, dictionary, &self.schema, &mut self.dictionaries, version)
                .context(DAMAGED)?;
            *self.sizes.entry(dictionary.id()).or_default() += size;
            return Ok(None);
        }
        let batch = message.header_as_record_batch().context(DAMAGED)?;
        self.check_sizes(batch, body)?;
        let Self { keys, dictionaries, .. } = self;
        let plain = read_record_batch(body, batch, keys.plain.clone(), dictionaries, None, version);
        keys.join(&plain.context(DAMAGED)?, dictionaries).map(Some).context(DAMAGED)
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
        check_fields(field.children().into_iter().flatten(), depth + 1)?;
    }
    Ok(())
}
