//! Output files, which only a whole result replaces.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use arrow_schema::Fields;
use perfpipe_calltree::to_lists;

use super::ipc::Packing;
use super::{Ending, Writer};
use crate::coalesce::Coalescer;
use crate::format::Format;
use crate::read::{Input, Reader};
use crate::schema::{OnConflict, conform, union};
use perfpipe_table::Projection;

/// A file that is written as `FILE.partial` and gets its name when it is whole. A device or a
/// FIFO is written in place.
pub struct SafeFile {
    file: File,
    path: PathBuf,
    partial: Option<PathBuf>,
    /// Where the partial file of an earlier run has been moved.
    earlier: Option<PathBuf>,
}

impl SafeFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true);
        // `/dev/stdout` can lead to a regular file, which is the shell's and not ours to replace.
        let descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
        let descriptor = descriptor.iter().any(|prefix| path.starts_with(prefix));
        if descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let file = options.append(descriptor).open(path)?;
            return Ok(Self { file, path: path.to_owned(), partial: None, earlier: None });
        }
        // The kernel follows a link first, since it alone refuses a stranger's in `/tmp`.
        let follow = || path.metadata().and_then(|_| path.canonicalize());
        let path = if path.is_symlink() { follow()? } else { path.to_owned() };
        let partial = path.with_added_extension("partial");
        let is_busy = |old: File| matches!(old.try_lock(), Err(TryLockError::WouldBlock));
        if partial.is_file() && File::open(&partial).is_ok_and(is_busy) {
            return Err(io::Error::other("another process is writing it; choose another name"));
        }
        // It may be all that is left of a recording.
        let is_kept = partial.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let mut names = (1..).map(|number| path.with_added_extension(format!("{number}.partial")));
        let earlier = is_kept.then(|| names.find(|it| it.symlink_metadata().is_err())).flatten();
        earlier.iter().try_for_each(|earlier| fs::rename(&partial, earlier))?;
        // A new file, so that an old one, or a link that someone left there, is not written through.
        match fs::remove_file(&partial) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let file = options.create_new(true).mode(0o600).open(&partial)?;
        // Some file systems have no locks.
        let _ = file.try_lock();
        Ok(Self { file, path, partial: Some(partial), earlier })
    }

    /// Gives a whole file its name. A cut one stays under its partial name, unless it is empty.
    pub fn finish(mut self, ending: Ending) -> Result<()> {
        let Some(partial) = &self.partial else { return Ok(()) };
        match ending {
            Ending::Complete => settle(&self.file, &self.path)
                .and_then(|()| fs::rename(partial, &self.path))
                .with_context(|| format!("cannot replace {}", self.path.display()))?,
            Ending::Truncated if self.file.metadata()?.len() == 0 => {
                return Ok(match self.earlier.take() {
                    Some(earlier) => fs::rename(earlier, partial),
                    None => fs::remove_file(partial),
                }?);
            }
            Ending::Truncated => log::warn!("what was written is in {}", partial.display()),
        }
        Ok(())
    }
}

impl Drop for SafeFile {
    fn drop(&mut self) {
        if let Some(earlier) = &self.earlier {
            log::warn!("the unfinished file of an earlier run is kept as {}", earlier.display());
        }
    }
}

/// Waits for the disk if the file is to replace an older one at `path`. Some file systems, NFS
/// among them, report a lack of space only then.
fn settle(file: &File, path: &Path) -> io::Result<()> {
    match path.exists().then(|| file.sync_data()) {
        Some(Err(error)) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

impl Write for SafeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A table on its way into a file.
///
/// Whatever the format, `FILE.partial` is an Arrow stream, converted when it is whole. No other
/// format both survives a `kill -9` and shows that it was cut, and Parquet is too slow for a live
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
            Some(_) => packed(output)?,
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

    /// Ends the table. `progress` hears how many rows have been converted.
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

fn packed(file: File) -> io::Result<Writer> {
    Ok(Writer::arrow_file(Box::new(file.try_clone()?), Some(file), Packing::ChecksumsAndZstd))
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
        if format == Format::Arrow { packed(output)? } else { Writer::new(output, format) };
    let mut reader = Reader::open(&[Input::Path(partial.to_owned())], Projection::all())?;
    let mut rows = 0;
    while let Some(batch) = reader.next_with_lists()? {
        writer.write(&conform(&batch, fields)?)?;
        rows += batch.num_rows() as u64;
        progress(rows);
    }
    ensure!(reader.truncated_inputs().is_empty(), "{} was changed meanwhile", partial.display());
    writer.finish(Ending::Complete)?;
    settle(converted.as_file(), path)?;
    converted.persist(path)?;
    Ok(fs::remove_file(partial)?)
}
