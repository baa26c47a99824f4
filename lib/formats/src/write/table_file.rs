//! A table that is written to a named file.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_schema::Fields;
use perfpipe_calltree::to_lists;
use perfpipe_table::Projection;
use perfpipe_table::metadata::{metadata_of, with_metadata};
use tempfile::NamedTempFile;

use super::encoder::Ending;
use super::ipc::StreamKind;
use super::safe_file::{SafeFile, sync};
use super::unified::UnifiedDictionaries;
use super::writer::Writer;
use crate::coalesce::Coalescer;
use crate::format::Format;
use crate::read::{Input, Reader};
use crate::schema::{OnConflict, conform, union};

/// A table on its way into a file.
///
/// By default, whatever the format, `FILE.partial` is an Arrow stream, converted when it is complete. No other
/// format both survives a `kill -9` and shows that it is truncated, and Parquet is too slow for a live
/// source to wait for. A stream of many small batches is written again too, as a few large ones,
/// and so is one whose name asks for Arrow's file format.
pub struct TableFile {
    writer: Writer,
    file: SafeFile,
    format: Format,
    /// Whether `writer` writes an Arrow stream in place of `format`.
    is_spooled: bool,
    fields: Fields,
    small_batches: usize,
    rows: usize,
}

/// A batch costs as much room as some hundred rows do. Fewer of them are not worth a second pass.
const MANY_BATCHES: usize = 8;
const ROWS_PER_BATCH: usize = 2000;

impl TableFile {
    pub fn create(path: &Path, format: Format) -> Result<Self> {
        Self::open(path, format, true)
    }

    /// For rows that come from files, and so are not lost if this process is killed. Parquet is
    /// then written directly: an unfinished file lacks its footer, so no reader accepts it.
    pub fn create_reproducible(path: &Path, format: Format) -> Result<Self> {
        Self::open(path, format, format != Format::Parquet)
    }

    fn open(path: &Path, format: Format, may_spool: bool) -> Result<Self> {
        let file = SafeFile::create(path)?;
        let output = file.file.try_clone()?;
        let is_refused = output.is_terminal() && format.is_binary();
        ensure!(!is_refused, "{} is a terminal; choose --to csv or --to jsonl", path.display());
        let is_spooled = may_spool && file.partial.is_some();
        let writer = match is_spooled {
            true => compressed(output)?,
            false => Writer::suited_to(&file.file, output, format)?,
        };
        let fields = Fields::empty();
        Ok(Self { writer, file, format, is_spooled, fields, small_batches: 0, rows: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let metadata = metadata_of(batch);
        to_lists(batch).try_for_each(|batch| self.write_lists(&with_metadata(&batch, &metadata)))
    }

    fn write_lists(&mut self, batch: &RecordBatch) -> Result<()> {
        let fields = union(&self.fields, batch.schema_ref().fields(), OnConflict::Widen);
        let earlier = std::mem::replace(&mut self.fields, fields);
        if !self.is_spooled && !earlier.is_empty() && earlier != self.fields {
            self.start_spooling().with_context(|| cannot_write(&self.file.path))?;
        }
        self.small_batches += usize::from(batch.num_rows() > 0 && Coalescer::is_small(batch));
        self.rows += batch.num_rows();
        self.writer.write(batch).with_context(|| cannot_write(&self.file.path))
    }

    /// The columns of a Parquet file cannot change, so the rows so far move to an Arrow stream.
    fn start_spooling(&mut self) -> Result<()> {
        let Some(partial) = &self.file.partial else { return Ok(()) };
        let spool = compressed(self.file.file.try_clone()?)?;
        std::mem::replace(&mut self.writer, spool).finish(Ending::Complete)?;
        self.is_spooled = true;
        let copy = temporary_beside(partial)?;
        fs::copy(partial, &copy)?;
        self.file.file.set_len(0)?;
        self.file.file.rewind()?;
        copy_rows(copy.path(), &self.fields, &mut self.writer, |_| {})
    }

    /// Ends the table. `progress` is called with the number of rows that have been converted.
    pub fn finish(self, ending: Ending, progress: impl Fn(u64)) -> Result<()> {
        let Self { writer, file, format, is_spooled, fields, small_batches, rows } = self;
        let is_wasteful = small_batches >= MANY_BATCHES.max(rows / ROWS_PER_BATCH);
        let result = writer.finish(ending).and_then(|()| match &file.partial {
            Some(partial)
                if is_spooled
                    && ending == Ending::Complete
                    && (format != Format::Arrow
                        || is_wasteful
                        || Format::is_arrow_file(&file.path)) =>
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
    let converted = temporary_beside(path)?;
    let output = converted.as_file().try_clone()?;
    let mut writer = match format {
        Format::Arrow => match unified_dictionaries(partial, path, fields)? {
            Some(unified) => Writer::indexed(output, unified),
            None => compressed(output)?,
        },
        _ => Writer::new(output, format),
    };
    copy_rows(partial, fields, &mut writer, progress)?;
    writer.finish(Ending::Complete)?;
    sync(converted.as_file(), path)?;
    converted.persist(path)?;
    Ok(fs::remove_file(partial)?)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))
}

/// `None` if the table at `path` is to be a stream.
fn unified_dictionaries(
    partial: &Path,
    path: &Path,
    fields: &Fields,
) -> Result<Option<UnifiedDictionaries>> {
    if !Format::is_arrow_file(path) {
        return Ok(None);
    }
    let mut unified = UnifiedDictionaries::new(fields);
    each_batch(
        partial,
        fields,
        |batch| {
            if unified.is_too_large() { Ok(()) } else { unified.add(&batch) }
        },
    )?;
    if unified.is_too_large() {
        let name = path.display();
        log::warn!(
            "{name} has too many distinct values for an Arrow file, so it is an Arrow stream"
        );
    }
    Ok(Some(unified).filter(|it| !it.is_too_large()))
}

fn copy_rows(from: &Path, fields: &Fields, to: &mut Writer, progress: impl Fn(u64)) -> Result<()> {
    let mut rows = 0;
    each_batch(from, fields, |batch| {
        rows += batch.num_rows() as u64;
        progress(rows);
        to.write(&batch)
    })
}

/// Reads a file while `take` works on the batch before.
fn each_batch(
    from: &Path,
    fields: &Fields,
    take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let (sender, batches) = sync_channel(0);
    let read = move || {
        let mut reader = Reader::open(&[Input::Path(from.to_owned())], Projection::all())?;
        while let Some(batch) = reader.next_with_lists()? {
            sender.send(with_metadata(&conform(&batch, fields)?, reader.metadata()))?;
        }
        ensure!(reader.truncated_inputs().is_empty(), "{} was changed meanwhile", from.display());
        Ok(())
    };
    thread::scope(|scope| {
        let reader = thread::Builder::new().spawn_scoped(scope, read)?;
        let taken = batches.into_iter().try_for_each(take);
        taken.and(reader.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array};
    use perfpipe_table::batch_of;

    use super::*;

    #[test]
    fn parquet_is_the_same_with_and_without_a_spool_even_if_a_column_comes_late() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.parquet");
        let numbers: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
        let batch = |names: &[&str]| batch_of(2, names.iter().map(|&it| (it, numbers.clone())));
        for later in [&["count"][..], &["count", "size"]] {
            let [spooled, direct] =
                [TableFile::create, TableFile::create_reproducible].map(|create| {
                    let mut file = create(&path, Format::Parquet).unwrap();
                    [&["count"], later].iter().for_each(|names| file.write(&batch(names)).unwrap());
                    file.finish(Ending::Complete, |_| {}).unwrap();
                    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
                    fs::read(&path).unwrap()
                });
            assert!(direct.starts_with(b"PAR1") && direct == spooled, "{later:?}");
        }
    }
}
