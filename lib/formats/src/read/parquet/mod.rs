//! Parquet, of which only the wanted columns, and the wanted fields of frames, are decoded.

mod durations;
mod groups;
mod shared_file;
mod sizes;
mod thrift;

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{NullArray, RecordBatch, new_empty_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Compression;
use parquet::schema::types::SchemaDescriptor;
use perfpipe_table::metadata::with_metadata;

use self::groups::{Plan, RowGroups};
use self::shared_file::SharedFile;
use self::sizes::DAMAGED;
use super::selection::{is_wanted, proper_name, too_wide};
use super::source::{Batches, Step};
use crate::format::TRUNCATION_KEY;
use perfpipe_table::Projection;
use perfpipe_table::batch_of;
use perfpipe_table::columns::{BRANCHES, Kind, STACK, WAKER_STACK};

/// Rows per batch. Lists come expanded, at about a hundred bytes for each frame of each row.
const FLAT_ROWS: usize = 1 << 16;
const STACK_ROWS: usize = 1 << 12;

pub(super) fn open(file: File, wanted: &Projection) -> Result<Batches> {
    let file = SharedFile::new(file)?;
    sizes::check_schema(&file)?;
    // Of the writer's own Arrow types only durations matter: ours are about to replace the others.
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(&file, plain).context(DAMAGED)?;
    let fields = metadata.schema().fields().clone();
    let keys = metadata.metadata().file_metadata().key_value_metadata();
    let is_truncated = keys.into_iter().flatten().any(|entry| entry.key == TRUNCATION_KEY);
    let entries = keys.into_iter().flatten();
    let entries = entries.filter_map(|it| Some((&it.key, it.value.as_ref()?))).collect();
    let mut chunks = metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
    ensure!(
        !chunks.any(|it| matches!(it.compression(), Compression::BROTLI(_) | Compression::LZO)),
        "the Parquet file is compressed with Brotli or LZO; write it with zstd or snappy"
    );

    let file_metadata = metadata.metadata().file_metadata();
    let is_of_polars = file_metadata.created_by().is_some_and(|it| it.starts_with("Polars"));
    let is_wide = |it: &&FieldRef| *it.data_type() == DataType::FixedSizeBinary(16) && is_of_polars;
    if let Some(field) = fields.iter().filter(is_wide).find(|it| is_wanted(it.name(), wanted)) {
        bail!(too_wide(field.name()));
    }
    let fields = durations::restore(&fields, file_metadata);
    let encoded = Schema::new(fields.iter().map(with_dictionaries).collect::<Vec<_>>());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(encoded));
    let metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
    let wanted = &wanted.for_table(fields.iter().map(|it| it.name()));
    let mask = projection(metadata.parquet_schema(), wanted);
    let deep = [STACK, WAKER_STACK, BRANCHES]
        .iter()
        .any(|it| wanted.has_column(it) && fields.find(it).is_some());
    let plan = Plan { file, metadata, mask, rows: if deep { STACK_ROWS } else { FLAT_ROWS } };

    // The columns that were left out keep their names, and in the first batch their types.
    let with_all_names = move |batch: RecordBatch| {
        let columns = fields.iter().map(|field| {
            let placeholder = || match batch.num_rows() {
                0 => new_empty_array(field.data_type()),
                rows => Arc::new(NullArray::new(rows)),
            };
            (field.name(), batch.column_by_name(field.name()).cloned().unwrap_or_else(placeholder))
        });
        batch_of(batch.num_rows(), columns)
    };
    let columns = with_metadata(&with_all_names(plan.columns()?), &entries);
    let batches = RowGroups::new(plan).map(move |batch| batch.map(&with_all_names));
    Ok(Batches::new(columns, batches, if is_truncated { Step::Truncated } else { Step::End }))
}

fn projection(schema: &SchemaDescriptor, wanted: &Projection) -> ProjectionMask {
    let path = |leaf: usize| schema.columns()[leaf].path().parts();
    let leaves = (0..schema.num_columns()).filter(|&leaf| is_wanted(&path(leaf)[0], wanted));
    let (of_frames, mut chosen): (Vec<_>, Vec<_>) = leaves.partition(|&it| path(it)[0] == STACK);
    // Writers differ in what they call the levels between the list and its frames.
    let is_field_wanted =
        |leaf: &&usize| path(**leaf)[1..].iter().any(|it| wanted.has_field(proper_name(it)));
    let fields: Vec<usize> = of_frames.iter().filter(is_field_wanted).copied().collect();
    // It takes some field to tell how deep the stacks are.
    chosen.extend(if fields.is_empty() { &of_frames[..of_frames.len().min(1)] } else { &fields });
    ProjectionMask::leaves(schema, chosen)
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
