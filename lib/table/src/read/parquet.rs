//! Parquet, of which only the wanted columns are decoded.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, NullArray, RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use super::Wanted;
use super::open::{Batches, Step};
use crate::columns::{Kind, STACK};
use crate::format::CUT_KEY;
use crate::schema::batch_of;

const DAMAGED: &str = "the Parquet file is cut or damaged; write it again";

/// Rows per batch. Stacks come expanded, at about a hundred bytes for each frame of each row.
const FLAT_ROWS: usize = 1 << 16;
const STACK_ROWS: usize = 1 << 12;

pub(super) fn open(file: File, wanted: &Wanted) -> Result<Batches> {
    // The writer's own Arrow types are of no use: ours are about to replace them.
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(&file, plain).context(DAMAGED)?;
    let fields = metadata.schema().fields().clone();
    let keys = metadata.metadata().file_metadata().key_value_metadata();
    let cut = keys.into_iter().flatten().any(|entry| entry.key == CUT_KEY);

    let encoded = Schema::new(fields.iter().map(with_dictionaries).collect::<Vec<_>>());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(encoded));
    let metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
    let chosen = (0..fields.len()).filter(|&index| wanted.includes(fields[index].name()));
    let mask = ProjectionMask::roots(metadata.parquet_schema(), chosen);
    let deep = wanted.includes(STACK) && fields.find(STACK).is_some();
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
        .with_projection(mask)
        .with_batch_size(if deep { STACK_ROWS } else { FLAT_ROWS })
        .build()
        .context(DAMAGED)?;

    // The columns that were left out keep their names, as placeholders.
    let with_all_names = move |batch: RecordBatch| {
        let columns = fields.iter().map(|field| {
            let placeholder = || Arc::new(NullArray::new(batch.num_rows())) as ArrayRef;
            (field.name(), batch.column_by_name(field.name()).cloned().unwrap_or_else(placeholder))
        });
        batch_of(batch.num_rows(), columns)
    };
    let columns = with_all_names(RecordBatch::new_empty(reader.schema()));
    let batches = reader.map(move |batch| batch.map(&with_all_names).context(DAMAGED));
    Ok(Batches::new(columns, batches, if cut { Step::Cut } else { Step::End }))
}

/// Asks for strings as dictionaries, which keeps Parquet's own and saves hashing every cell.
fn with_dictionaries(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 => Kind::Text.data_type(),
        DataType::List(entry) => DataType::List(with_dictionaries(entry)),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(with_dictionaries).collect())
        }
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}
