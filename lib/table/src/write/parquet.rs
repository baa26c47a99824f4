//! Parquet, with plain strings and lists of plain structures, as every other tool expects them.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{Field, Fields};
use arrow_select::take::take;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::{Ending, Output, fit};
use crate::FORMAT_VERSION;
use crate::columns::STACK;
use crate::format::{CUT_KEY, VERSION_KEY};
use crate::schema::with_columns;

/// Rows whose stacks are expanded at once.
const STACK_ROWS: usize = 1 << 11;

/// The encoded size at which a row group is closed, since it waits in memory until then.
const GROUP_BYTES: usize = 128 << 20;

pub(super) struct Encoder {
    output: Option<Output>,
    writer: Option<(ArrowWriter<Output>, Fields)>,
}

impl Encoder {
    pub fn new(output: Output) -> Self {
        Self { output: Some(output), writer: None }
    }
}

impl super::Encoder for Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(output) = self.output.take() {
            let version = KeyValue::new(VERSION_KEY.to_owned(), FORMAT_VERSION.to_owned());
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
                .set_key_value_metadata(Some(vec![version]))
                .build();
            // With the Arrow schema in the file, pandas would make categories of all strings.
            let options = ArrowWriterOptions::new()
                .with_properties(properties)
                .with_skip_arrow_metadata(true);
            let schema = expand(&batch.slice(0, 0))?.schema();
            let writer = ArrowWriter::try_new_with_options(output, schema, options)?;
            self.writer = Some((writer, batch.schema_ref().fields().clone()));
        }
        let Some((writer, fields)) = &mut self.writer else { return Ok(()) };
        let batch = fit(batch, fields)?;
        let rows = batch.num_rows();
        let step = if batch.column_by_name(STACK).is_some() { STACK_ROWS } else { rows.max(1) };
        for first in (0..rows).step_by(step) {
            writer.write(&expand(&batch.slice(first, step.min(rows - first)))?)?;
            if writer.in_progress_size() >= GROUP_BYTES {
                writer.flush()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        let Some((mut writer, _)) = self.writer.take() else { return Ok(()) };
        if ending == Ending::Cut {
            writer.append_key_value_metadata(KeyValue::new(CUT_KEY.to_owned(), "true".to_owned()));
        }
        Ok(writer.into_inner()?.flush()?)
    }
}

/// The batch with each stack's frames in place of their indexes.
fn expand(batch: &RecordBatch) -> Result<RecordBatch> {
    let Some(stacks) = batch.column_by_name(STACK) else { return Ok(batch.clone()) };
    let list = stacks.as_list::<i32>();
    let (first, last) =
        (list.value_offsets()[0] as usize, list.value_offsets()[list.len()] as usize);
    let entries = list.values().slice(first, last - first);
    let entries = entries.as_any_dictionary();
    let frames = take(entries.values(), entries.keys(), None)?;
    let field = Field::new("element", frames.data_type().clone(), true);
    let bounds = OffsetBuffer::from_lengths(list.offsets().lengths());
    let list: ArrayRef =
        Arc::new(ListArray::new(field.into(), bounds, frames, list.nulls().cloned()));
    Ok(with_columns(batch, [(STACK, list)]))
}
