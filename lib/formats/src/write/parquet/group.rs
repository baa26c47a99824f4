//! Encodes the columns of one row group side by side. Each field of the frames is a column.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Int32Array, ListArray, RecordBatch, StructArray, new_empty_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use arrow_select::take::take;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::dictionary::can_encode;
use super::layout::ListLayout;
use super::pages;
use crate::schema::frame_fields;
use perfpipe_table::lists::Lists;

/// One encoded column.
pub(super) enum Chunk {
    Arrow(ArrowColumnChunk),
    Pages(Bytes, ColumnCloseResult),
}

impl Chunk {
    pub fn append_to<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<W>) -> Result<()> {
        Ok(match self {
            Chunk::Arrow(chunk) => chunk.append_to_row_group(group),
            Chunk::Pages(bytes, summary) => group.append_column(&bytes, summary),
        }?)
    }
}

type Job<'a> = Box<dyn FnOnce() -> Result<Vec<Chunk>> + Send + 'a>;

/// A stack column as it is stored.
pub(super) fn list_of(name: &str, frame: Fields) -> Field {
    Field::new_list(name, element(frame), true)
}

fn element(frame: Fields) -> FieldRef {
    Arc::new(Field::new("element", DataType::Struct(frame), true))
}

/// The columns of the batches, in the schema's order. `writers` has one for each of its leaves.
pub(super) fn encode(
    batches: &[RecordBatch],
    writers: Vec<ArrowColumnWriter>,
    schema: &SchemaDescriptor,
) -> Result<Vec<Chunk>> {
    let mut writers = writers.into_iter();
    let mut jobs: Vec<Job> = Vec::new();
    for (column, field) in batches[0].schema_ref().fields().iter().enumerate() {
        let arrays = move || batches.iter().map(move |batch| batch.column(column));
        let Some(frame) = frame_fields(field.data_type()) else {
            let own = writers.by_ref().take(leaves(field)?).collect();
            jobs.push(Box::new(move || by_arrow(field, arrays().cloned().map(Ok), own)));
            continue;
        };
        let stacks = move || arrays().filter_map(Lists::of);
        let layout = Arc::new(ListLayout::new(arrays()).context("the column holds no stacks")?);
        for (index, part) in frame.iter().enumerate() {
            let leaf = schema.column(schema.num_columns() - writers.len());
            let own = writers.by_ref().take(leaves(part)?).collect();
            let layout = layout.clone();
            jobs.push(Box::new(move || {
                if can_encode(part.data_type()) {
                    let (bytes, summary) = pages::encode(&layout, index, leaf)?;
                    return Ok(vec![Chunk::Pages(bytes, summary)]);
                }
                let lists = stacks().zip(batches).map(|(it, batch)| expand(&it, batch, index));
                by_arrow(&list_of(field.name(), [part.clone()].into()), lists, own)
            }));
        }
    }
    run(jobs)
}

fn leaves(field: &Field) -> Result<usize> {
    Ok(compute_leaves(field, &new_empty_array(field.data_type()))?.len())
}

fn by_arrow(
    field: &Field,
    arrays: impl Iterator<Item = Result<ArrayRef>>,
    mut writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<Chunk>> {
    for array in arrays {
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array?)?) {
            writer.write(&leaf).with_context(|| format!("column `{}`", field.name()))?;
        }
    }
    writers.into_iter().map(|writer| Ok(Chunk::Arrow(writer.close()?))).collect()
}

/// The stacks with one field of each frame in place of its index.
fn expand(stacks: &Lists, batch: &RecordBatch, field: usize) -> Result<ArrayRef> {
    let rows = || (0..batch.num_rows()).map(|row| stacks.get(row));
    let entries = Int32Array::from(rows().collect::<Vec<_>>().concat());
    let frames = StructArray::from(stacks.table().project(&[field])?);
    let valid: NullBuffer = (0..batch.num_rows()).map(|row| !stacks.is_null(row)).collect();
    Ok(Arc::new(ListArray::try_new(
        element(frames.fields().clone()),
        OffsetBuffer::from_lengths(rows().map(<[i32]>::len)),
        take(&frames, &entries, None)?,
        Some(valid),
    )?))
}

/// Runs the jobs on all cores, and gives what they made in their order.
fn run(jobs: Vec<Job>) -> Result<Vec<Chunk>> {
    let chunks: Vec<_> = jobs.into_par_iter().with_max_len(1).map(|job| job()).collect();
    Ok(chunks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
