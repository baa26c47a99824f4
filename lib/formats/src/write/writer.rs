//! Writes batches to a stream, in any format.

use std::fs::{File, Permissions};
use std::io::{self, IsTerminal, Seek, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use arrow_array::RecordBatch;
use rustix::fs::{OFlags, fcntl_getfl};

use super::coalescing::CoalescingEncoder;
use super::encoder::{Encoder, Ending, Output};
use super::ipc::{self, StreamKind};
use super::truncation_mark::MarkedOutput;
use super::unified::UnifiedDictionaries;
use super::{ipc_file, parquet, text};
use crate::format::Format;
use perfpipe_calltree::to_lists;
use perfpipe_table::columns::is_result;
use perfpipe_table::metadata::metadata_of;
use perfpipe_table::named_columns;

/// Writes batches to a stream, flushing each. The first one fixes the columns and the metadata.
pub struct Writer {
    encoder: Box<dyn Encoder>,
    /// A file that someone else made, until the first batch shows whether it is to hold samples.
    shared: Option<File>,
    has_begun: bool,
}

impl Writer {
    pub fn new(output: impl Write + Send + 'static, format: Format) -> Self {
        let output: Output = Box::new(output);
        Self::of(match format {
            Format::Arrow => {
                Box::new(ipc::Encoder::new(MarkedOutput::new(output, None), StreamKind::Plain))
            }
            Format::Parquet => Box::new(parquet::Encoder::new(output)),
            Format::Jsonl => Box::new(text::Jsonl::new(output)),
            Format::Csv => Box::new(text::Delimited::new(output, b',')),
            Format::Tsv => Box::new(text::Delimited::new(output, b'\t')),
        })
    }

    fn of(encoder: Box<dyn Encoder>) -> Self {
        Self { encoder, shared: None, has_begun: false }
    }

    /// In Arrow's file format, for batches that `unified` has seen.
    pub(super) fn indexed(output: File, unified: UnifiedDictionaries) -> Self {
        Self::of(Box::new(ipc_file::Encoder::new(Box::new(output), unified)))
    }

    /// For a regular file. `file` is the same one, if it can be written at any position.
    pub(super) fn arrow_file(output: Output, file: Option<File>, kind: StreamKind) -> Self {
        Self::of(Box::new(CoalescingEncoder::new(ipc::Encoder::new(
            MarkedOutput::new(output, file),
            kind,
        ))))
    }

    /// Like [`Self::new`], given the `destination` of `output`. In a regular file Arrow has
    /// checksums and samples are private, and on a terminal CSV and TSV escape control characters.
    pub fn suited_to(
        destination: &File,
        output: impl Write + Send + 'static,
        format: Format,
    ) -> io::Result<Self> {
        let printable = |output, separator| {
            Self::of(Box::new(text::Delimited::new(output, separator).printable()))
        };
        let (metadata, mut position) = (destination.metadata()?, destination);
        let writer = match format {
            Format::Arrow if metadata.is_file() => {
                let is_at_end = position.stream_position()? == metadata.len();
                let can_rewrite = is_at_end && !fcntl_getfl(destination)?.contains(OFlags::APPEND);
                let file = can_rewrite.then(|| destination.try_clone()).transpose()?;
                Self::arrow_file(Box::new(output), file, StreamKind::Checksummed)
            }
            Format::Csv if destination.is_terminal() => printable(Box::new(output), b','),
            Format::Tsv if destination.is_terminal() => printable(Box::new(output), b'\t'),
            _ => Self::new(output, format),
        };
        Ok(Self {
            shared: metadata.is_file().then(|| destination.try_clone()).transpose()?,
            ..writer
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(file) = self.shared.take()
            && !is_result(named_columns(batch).map(|column| column.0))
        {
            make_private(&file);
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.encoder.set_metadata(metadata_of(batch));
        }
        to_lists(batch).try_for_each(|batch| self.encoder.write(&batch))
    }

    pub fn finish(mut self, ending: Ending) -> Result<()> {
        self.encoder.finish(ending)
    }
}

/// Samples reveal addresses, the kernel's among them.
fn make_private(file: &File) {
    let mode = file.metadata().map_or(0o666, |metadata| metadata.permissions().mode());
    if mode & 0o077 != 0
        && let Err(error) = file.set_permissions(Permissions::from_mode(mode & 0o700))
    {
        log::warn!("others can read the samples in the output file ({error}); write them with -o");
    }
}
