//! Writes a table in any of the formats, so that a partial one is never taken for a whole one.

mod file;
mod ipc;
pub(crate) mod json;
mod parquet;
mod text;

use std::fs::File;
use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};

pub use self::file::{SafeFile, TableFile};
use self::ipc::Packing;
use crate::FORMAT_VERSION;
use crate::format::{Format, VERSION_KEY};
use crate::schema::{OnConflict, conform, union};

/// How a table ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// Rows are missing. The output says so in a way that its readers cannot overlook.
    Cut,
}

type Output = Box<dyn Write + Send>;

trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn finish(&mut self, ending: Ending) -> Result<()>;
}

/// Writes batches to a stream, flushing each. The first one fixes the columns.
pub struct Writer(Box<dyn Encoder>);

impl Writer {
    pub fn new(output: impl Write + Send + 'static, format: Format) -> Self {
        let output: Output = Box::new(output);
        Self(match format {
            Format::Arrow => Box::new(ipc::Encoder::new(output, Packing::None)),
            Format::Parquet => Box::new(parquet::Encoder::new(output)),
            Format::Jsonl => Box::new(text::Jsonl::new(output)),
            Format::Csv => Box::new(text::Delimited::new(output, b',')),
            Format::Tsv => Box::new(text::Delimited::new(output, b'\t')),
        })
    }

    /// Like [`Self::new`], as suits the place that `output` leads to. In a regular file Arrow has
    /// checksums, and on a terminal CSV and TSV spell out control characters.
    pub fn suited_to(place: &File, output: impl Write + Send + 'static, format: Format) -> Self {
        let printable =
            |output, separator| Self(Box::new(text::Delimited::new(output, separator).printable()));
        match format {
            Format::Arrow if place.metadata().is_ok_and(|it| it.is_file()) => {
                Self(Box::new(ipc::Encoder::new(Box::new(output), Packing::Checksums)))
            }
            Format::Csv if place.is_terminal() => printable(Box::new(output), b','),
            Format::Tsv if place.is_terminal() => printable(Box::new(output), b'\t'),
            _ => Self::new(output, format),
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch)
    }

    pub fn finish(mut self, ending: Ending) -> Result<()> {
        self.0.finish(ending)
    }
}

fn versioned(fields: Fields) -> Schema {
    Schema::new(fields).with_metadata([(VERSION_KEY, FORMAT_VERSION)])
}

/// The batch in the columns that a format with a header has already announced.
fn fit(batch: &RecordBatch, fields: &Fields) -> Result<RecordBatch> {
    if union(fields, batch.schema_ref().fields(), OnConflict::KeepFirst) != *fields {
        bail!("later rows have more columns than the first; write to a file with -o instead");
    }
    conform(batch, fields)
}
