//! Writes a table in any of the formats, so that a partial one is never taken for a whole one.

mod file;
mod ipc;
mod json;
mod parquet;
mod text;

use std::io::Write;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};

pub use self::file::{SafeFile, TableFile};
use self::ipc::Compression;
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
            Format::Arrow => Box::new(ipc::Encoder::new(output, Compression::None)),
            Format::Parquet => Box::new(parquet::Encoder::new(output)),
            Format::Jsonl => Box::new(text::Jsonl::new(output)),
            Format::Csv => Box::new(text::Delimited::new(output, b',')),
            Format::Tsv => Box::new(text::Delimited::new(output, b'\t')),
        })
    }

    /// Like [`Self::new`] for a text format, but CSV and TSV spell out control characters.
    pub fn for_terminal(output: impl Write + Send + 'static, format: Format) -> Self {
        let separator = match format {
            Format::Csv => b',',
            Format::Tsv => b'\t',
            _ => return Self::new(output, format),
        };
        Self(Box::new(text::Delimited::new(Box::new(output), separator).printable()))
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
