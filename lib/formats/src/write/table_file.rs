//! A table that is written to a named file.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_schema::Fields;
use perfpipe_calltree::to_lists;
use perfpipe_table::Projection;

use super::encoder::Ending;
use super::ipc::StreamKind;
use super::safe_file::{SafeFile, sync};
use super::writer::Writer;
use crate::coalesce::Coalescer;
use crate::format::Format;
use crate::read::{Input, Reader};
use crate::schema::{OnConflict, conform, union};

/// A table on its way into a file.
///
/// Whatever the format, `FILE.partial` is an Arrow stream, converted when it is complete. No other
/// format both survives a `kill -9` and shows that it is truncated, and Parquet is too slow for a live
/// source to wait for. A stream of many small batches is written again too, as a few large ones.
pub struct TableFile {
    writer: Writer,
    file: SafeFile,
    format: Format,
    fields: Fields,
    small_batches: usize,
    rows: usize,
}

/// A batch costs as much room as some hundred rows do. Fewer of them are not worth a second pass.
const MANY_BATCHES: usize = 8;
const ROWS_PER_BATCH: usize = 2000;

impl TableFile {
    pub fn create(path: &Path, format: Format) -> Result<Self> {
        let file = SafeFile::create(path)?;
        let output = file.file.try_clone()?;
        let is_refused = output.is_terminal() && format.is_binary();
        ensure!(!is_refused, "{} is a terminal; choose --to csv or --to jsonl", path.display());
        let writer = match file.partial {
            Some(_) => compressed(output)?,
            None => Writer::suited_to(&file.file, output, format)?,
        };
        Ok(Self { writer, file, format, fields: Fields::empty(), small_batches: 0, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        to_lists(batch).try_for_each(|batch| self.write_lists(&batch))
    }

    fn write_lists(&mut self, batch: &RecordBatch) -> Result<()> {
        self.fields = union(&self.fields, batch.schema_ref().fields(), OnConflict::Widen);
        self.small_batches += usize::from(batch.num_rows() > 0 && Coalescer::is_small(batch));
        self.rows += batch.num_rows();
        self.writer.write(batch).with_context(|| cannot_write(&self.file.path))
    }

    /// Ends the table. `progress` is called with the number of rows that have been converted.
    pub fn finish(self, ending: Ending, progress: impl Fn(u64)) -> Result<()> {
        let Self { writer, file, format, fields, small_batches, rows } = self;
        let is_wasteful = small_batches >= MANY_BATCHES.max(rows / ROWS_PER_BATCH);
        let result = writer.finish(ending).and_then(|()| match &file.partial {
            Some(partial)
                if ending == Ending::Complete && (format != Format::Arrow || is_wasteful) =>
            {
                convert(partial, &file.path, format, &fields, progress).map(|()| true)
            }
            _ => Ok(false),
        });
        match result.with_context(|| cannot_write(&file.path)) {
            Ok(true) => Ok(()),
            Ok(false) => file.finish(ending),
            Err(error) => file.finish(Ending::Truncated).and(Err(error)),
        }
    }
}

fn compressed(file: File) -> io::Result<Writer> {
    Ok(Writer::arrow_file(Box::new(file.try_clone()?), Some(file), StreamKind::Compressed))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn convert(
    partial: &Path,
    path: &Path,
    format: Format,
    fields: &Fields,
    progress: impl Fn(u64),
) -> Result<()> {
    let converted = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    let output = converted.as_file().try_clone()?;
    let mut writer =
        if format == Format::Arrow { compressed(output)? } else { Writer::new(output, format) };
    let mut reader = Reader::open(&[Input::Path(partial.to_owned())], Projection::all())?;
    let mut rows = 0;
    while let Some(batch) = reader.next_with_lists()? {
        writer.write(&conform(&batch, fields)?)?;
        rows += batch.num_rows() as u64;
        progress(rows);
    }
    ensure!(reader.truncated_inputs().is_empty(), "{} was changed meanwhile", partial.display());
    writer.finish(Ending::Complete)?;
    sync(converted.as_file(), path)?;
    converted.persist(path)?;
    Ok(fs::remove_file(partial)?)
}
