//! Parquet, with plain strings and lists of plain structures, as every other tool expects them.
//!
//! Rows wait until they fill a row group, whose columns are then encoded on all cores while the
//! rows of the next group arrive.

mod dictionary;
mod group;
mod hybrid;
mod layout;
mod pages;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Fields, Metadata, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use self::group::Chunk;
use self::pages::ZSTD_LEVEL;
use super::encoder::{self, Ending, Output, fit};
use crate::coalesce::Coalescer;
use crate::format::FORMAT_VERSION;
use crate::format::{TRUNCATION_KEY, VERSION_KEY};
use crate::schema::frame_fields;
use perfpipe_table::columns::{FUNC, Kind, TIME, stack_type};
use perfpipe_table::lists::Lists;

/// A row group is closed at this many rows, or entries of stacks. That bounds the memory of the
/// writer and of readers, and gives each core of a reader a group to itself.
const GROUP_ROWS: usize = 1 << 18;
const GROUP_ENTRIES: usize = 1 << 22;

/// Above this a column stops using its dictionary. The usual 1 MiB is too little for C++ names.
const DICTIONARY_BYTES: usize = 16 << 20;

pub(super) struct Encoder {
    output: Option<Output>,
    table: Option<Table>,
    small: Coalescer,
    metadata: Metadata,
}

struct Table {
    file: SerializedFileWriter<Output>,
    factory: ArrowRowGroupWriterFactory,
    fields: Fields,
    waiting: Vec<RecordBatch>,
    rows: usize,
    entries: usize,
    /// The latest row group, which has not been written yet.
    encoding: Option<JoinHandle<Result<Vec<Chunk>>>>,
}

impl Encoder {
    pub fn new(output: Output) -> Self {
        Self {
            output: Some(output),
            table: None,
            small: Coalescer::default(),
            metadata: Metadata::default(),
        }
    }
}

impl encoder::Encoder for Encoder {
    fn set_metadata(&mut self, metadata: Metadata) {
        self.metadata = metadata;
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(output) = self.output.take() {
            self.table = Some(Table::new(output, batch.schema_ref().fields(), &self.metadata)?);
        }
        let Some(table) = &mut self.table else { return Ok(()) };
        let ready = self.small.push(fit(batch, &table.fields)?)?;
        ready.iter().try_for_each(|batch| table.add(batch))
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        let Some(mut table) = self.table.take() else { return Ok(()) };
        self.small.take()?.map_or(Ok(()), |batch| table.add(&batch))?;
        table.end_group()?;
        table.write_group()?;
        if ending == Ending::Truncated {
            table.file.append_key_value_metadata(entry(TRUNCATION_KEY, "true"));
        }
        Ok(table.file.into_inner()?.flush()?)
    }
}

impl Table {
    fn new(output: Output, fields: &Fields, metadata: &Metadata) -> Result<Self> {
        let metadata = metadata.clone().with(VERSION_KEY, FORMAT_VERSION);
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_key_value_metadata(Some(metadata.iter().map(|it| entry(it.0, it.1)).collect()))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            // Profiles are read in full, so an index of the pages would only take time.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            // Times never repeat, but lie close together.
            .set_column_dictionary_enabled(TIME.into(), false)
            .set_column_encoding(TIME.into(), Encoding::DELTA_BINARY_PACKED)
            .build();
        // With the Arrow schema in the file, pandas would make categories of all strings.
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let fields: Fields = fields.iter().map(with_a_frame_field).collect();
        let stored = fields.iter().map(|field| match frame_fields(field.data_type()) {
            Some(frame) => group::list_of(field.name(), frame.clone()),
            None => Field::clone(field),
        });
        let schema = Arc::new(Schema::new(stored.collect::<Fields>()));
        let (file, factory) =
            ArrowWriter::try_new_with_options(output, schema, options)?.into_serialized_writer()?;
        Ok(Self { file, factory, fields, waiting: Vec::new(), rows: 0, entries: 0, encoding: None })
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let lists: Vec<Lists> = batch.columns().iter().filter_map(Lists::of).collect();
        let mut first = 0;
        for row in 0..batch.num_rows() {
            self.rows += 1;
            self.entries += lists.iter().map(|list| list.get(row).len()).sum::<usize>();
            let is_full = self.rows >= GROUP_ROWS || self.entries >= GROUP_ENTRIES;
            if is_full || row + 1 == batch.num_rows() {
                self.waiting.push(batch.slice(first, row + 1 - first));
                first = row + 1;
            }
            if is_full {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.waiting);
        (self.rows, self.entries) = (0, 0);
        if batches.is_empty() {
            return Ok(());
        }
        self.write_group()?;
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        let schema = self.file.schema_descr().clone();
        let encode = move || group::encode(&batches, writers, &schema);
        self.encoding = Some(thread::Builder::new().name("parquet".into()).spawn(encode)?);
        Ok(())
    }

    /// Waits for the row group that is being encoded, if there is one.
    fn write_group(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        let chunks = encoding.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to(&mut group))?;
        group.close()?;
        Ok(())
    }
}

fn entry(key: &str, value: &str) -> KeyValue {
    KeyValue::new(key.to_owned(), value.to_owned())
}

/// Parquet has no structures without fields, which frames are when every stack is empty.
fn with_a_frame_field(field: &FieldRef) -> FieldRef {
    if !frame_fields(field.data_type()).is_some_and(|frame| frame.is_empty()) {
        return field.clone();
    }
    let stack: DataType = stack_type(vec![Field::new(FUNC, Kind::Text.data_type(), true)].into());
    Arc::new(Field::new(field.name(), stack, true))
}
