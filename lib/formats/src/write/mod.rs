//! Writes a table in any of the formats, so that a partial one is never taken for a whole one.

mod cut_mark;
mod delayed;
mod file;
mod ipc;
mod parquet;
mod text;

use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Seek, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};
use rustix::fs::{OFlags, fcntl_getfl};

use self::cut_mark::MarkedOutput;
use self::delayed::Delayed;
pub use self::file::{SafeFile, TableFile};
use self::ipc::Packing;
use crate::format::FORMAT_VERSION;
use crate::format::{Format, VERSION_KEY};
use crate::schema::{OnConflict, conform, union};
use perfpipe_calltree::to_lists;
use perfpipe_table::columns::is_result;
use perfpipe_table::named_columns;

/// How a table ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// Rows are missing. The output says so in a way that its readers cannot overlook.
    Truncated,
}

type Output = Box<dyn Write + Send>;

trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn finish(&mut self, ending: Ending) -> Result<()>;
}

/// Writes batches to a stream, flushing each. The first one fixes the columns.
pub struct Writer {
    encoder: Box<dyn Encoder>,
    /// A file that someone else made, until the first batch shows whether it is to hold samples.
    shared: Option<File>,
}

impl Writer {
    pub fn new(output: impl Write + Send + 'static, format: Format) -> Self {
        let output: Output = Box::new(output);
        Self::of(match format {
            Format::Arrow => {
                Box::new(ipc::Encoder::new(MarkedOutput::new(output, None), Packing::None))
            }
            Format::Parquet => Box::new(parquet::Encoder::new(output)),
            Format::Jsonl => Box::new(text::Jsonl::new(output)),
            Format::Csv => Box::new(text::Delimited::new(output, b',')),
            Format::Tsv => Box::new(text::Delimited::new(output, b'\t')),
        })
    }

    fn of(encoder: Box<dyn Encoder>) -> Self {
        Self { encoder, shared: None }
    }

    /// For a regular file. `file` is the same one, if it can be written at any position.
    fn arrow_file(output: Output, file: Option<File>, packing: Packing) -> Self {
        Self::of(Box::new(Delayed::new(ipc::Encoder::new(
            MarkedOutput::new(output, file),
            packing,
        ))))
    }

    /// Like [`Self::new`], as suits the place that `output` leads to. In a regular file Arrow has
    /// checksums and samples are private, and on a terminal CSV and TSV spell out control characters.
    pub fn suited_to(
        place: &File,
        output: impl Write + Send + 'static,
        format: Format,
    ) -> io::Result<Self> {
        let printable = |output, separator| {
            Self::of(Box::new(text::Delimited::new(output, separator).printable()))
        };
        let (metadata, mut position) = (place.metadata()?, place);
        let writer = match format {
            Format::Arrow if metadata.is_file() => {
                let is_at_end = position.stream_position()? == metadata.len();
                let can_rewrite = is_at_end && !fcntl_getfl(place)?.contains(OFlags::APPEND);
                let file = can_rewrite.then(|| place.try_clone()).transpose()?;
                Self::arrow_file(Box::new(output), file, Packing::Checksums)
            }
            Format::Csv if place.is_terminal() => printable(Box::new(output), b','),
            Format::Tsv if place.is_terminal() => printable(Box::new(output), b'\t'),
            _ => Self::new(output, format),
        };
        Ok(Self { shared: metadata.is_file().then(|| place.try_clone()).transpose()?, ..writer })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(file) = self.shared.take()
            && !is_result(named_columns(batch).map(|column| column.0))
        {
            make_private(&file);
        }
        to_lists(batch).try_for_each(|batch| self.encoder.write(&batch))
    }

    pub fn finish(mut self, ending: Ending) -> Result<()> {
        self.encoder.finish(ending)
    }
}

/// Samples give away addresses, the kernel's among them.
fn make_private(file: &File) {
    let mode = file.metadata().map_or(0o666, |metadata| metadata.permissions().mode());
    if mode & 0o077 != 0
        && let Err(error) = file.set_permissions(Permissions::from_mode(mode & 0o700))
    {
        log::warn!("others can read the samples in the output file ({error}); write them with -o");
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
