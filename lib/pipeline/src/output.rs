//! Where a stage's result goes: to the next stage, to standard output, or to a file.

use std::fs::{self, Metadata};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context as _, Result, ensure};
use perfpipe_calltree::from_lists;
use perfpipe_formats::{Ending, Format, SafeFile, TableFile, Writer};
use perfpipe_table::metadata::with_metadata;
use perfpipe_table::{Projection, RecordBatch};

use crate::context::Context;
use crate::error::Usage;
use crate::outcome::Outcome;
use crate::queue::{Header, Message, QueueWriter};
use crate::stdout::Stdout;

const CANNOT_WRITE: &str = "cannot write the output";

/// Where the result of a pipeline goes.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// `None` or `-` for standard output.
    pub path: Option<PathBuf>,
    /// That of a table, if the path's extension is not to decide.
    pub format: Option<Format>,
    /// Whether a file that the table replaces is kept, as `FILE.old`.
    pub keeps_old: bool,
}

impl Destination {
    pub fn file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Whether it is a file that is read only once it is complete.
    pub(crate) fn is_stored(&self) -> bool {
        match self.file() {
            Some(path) => path.metadata().ok().is_none_or(|it| it.is_file()),
            None => Stdout::metadata().is_ok_and(|it| it.is_file()),
        }
    }

    /// Whether it leaves standard output to others.
    pub(crate) fn spares_stdout(&self) -> bool {
        let identity = |it: io::Result<Metadata>| it.ok().map(|it| (it.dev(), it.ino()));
        self.file().is_some_and(|path| identity(path.metadata()) != identity(Stdout::metadata()))
    }
}

/// A stage's output, before it is opened.
pub struct Output {
    /// To the next stage, if that is in this process.
    pub(crate) queue: Option<QueueWriter>,
    /// That of the pipeline's last stage.
    pub(crate) destination: Destination,
    /// What the next stage needs.
    pub(crate) projection: Projection,
    pub(crate) context: Context,
}

impl Output {
    pub(crate) fn table(self) -> Result<TableOutput> {
        let Self { queue, destination, context, .. } = self;
        let path = destination.file();
        let format = destination.format.or(path.and_then(Format::of_path)).unwrap_or(Format::Arrow);
        if let Some(queue) = queue {
            queue.open()?;
            return Ok(TableOutput::Queue(queue));
        } else if let Some(path) = path {
            let kept = destination.keeps_old.then(|| path.to_owned());
            let file = match context.is_reproducible {
                true => TableFile::create_reproducible(path, format)?,
                false => TableFile::create(path, format)?,
            };
            return Ok(TableOutput::File(file.into(), kept, context));
        }
        let is_terminal = io::stdout().is_terminal();
        let ways_out = "binary output would go to the terminal; pipe it to `prender` or another \
                        stage, write it with -o FILE, or choose --to csv or --to jsonl";
        ensure!(!(is_terminal && format.is_binary()), Usage(ways_out.to_owned()));
        let stdout = Stdout::open(&context)?;
        // The copy is closed at once, or the next stage would not see the end of its input.
        let place = stdout.file.try_clone()?;
        let writer = Writer::suited_to(&place, stdout, format)?;
        Ok(TableOutput::Stream { writer, is_terminal, context })
    }

    pub(crate) fn text(self) -> Result<TextOutput> {
        let text = match self.destination.file() {
            Some(path) => Text::File(SafeFile::create(path)?),
            None => Text::Stream(Stdout::open(&self.context)?, self.context),
        };
        Ok(TextOutput(BufWriter::with_capacity(256 << 10, text)))
    }
}

/// An output that has to be told how the work went.
pub(crate) trait Sink: Sized {
    fn finish(self, ending: Ending) -> Result<()>;

    /// Does the work, then ends the output as complete or as truncated.
    fn fill(mut self, work: impl FnOnce(&mut Self) -> Result<Outcome>) -> Result<Outcome> {
        let outcome = work(&mut self);
        let is_truncated = matches!(outcome, Ok(Outcome::Partial(_)) | Err(_));
        let finished = self.finish(if is_truncated { Ending::Truncated } else { Ending::Complete });
        outcome.and_then(|outcome| finished.map(|()| outcome))
    }
}

/// A table on its way out.
pub(crate) enum TableOutput {
    Queue(QueueWriter),
    /// On a terminal, progress must make way for it.
    Stream {
        writer: Writer,
        is_terminal: bool,
        context: Context,
    },
    /// With its path if an earlier file there is to be kept.
    File(Box<TableFile>, Option<PathBuf>, Context),
}

impl TableOutput {
    /// Tells a stage in this process about columns that the batches may leave out. It comes first.
    pub fn announce(&mut self, header: Header) -> Result<()> {
        let Self::Queue(queue) = self else { return Ok(()) };
        Ok(queue.send(Message::Header(header))?)
    }

    /// Stacks may be lists or a call tree. The next stage gets a tree, and a pipe or a file lists.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Queue(queue) => Ok(queue.send(Message::Batch(from_lists(batch)))?),
            Self::Stream { writer, is_terminal, context } => {
                if *is_terminal {
                    context.end_progress();
                }
                writer.write(&with_metadata(batch, &context.metadata())).context(CANNOT_WRITE)
            }
            Self::File(file, _, context) => file.write(&with_metadata(batch, &context.metadata())),
        }
    }

    /// Gives `work` a function that writes a batch while the next is being made. Batches are larger
    /// than a pipe, so neighbouring programs would otherwise take turns.
    pub fn write_ahead(
        &mut self,
        work: impl FnOnce(&mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        if let Self::Queue(_) = self {
            return work(&mut |batch| self.write(&batch));
        }
        thread::scope(|scope| {
            let (sender, batches) = sync_channel(0);
            let write = move || batches.into_iter().try_for_each(|batch| self.write(&batch));
            let writer = thread::Builder::new().spawn_scoped(scope, write)?;
            let outcome = work(&mut move |batch| Ok(sender.send(batch)?));
            // The writer's failure is the cause of any that `send` had.
            writer.join().unwrap_or_else(|panic| resume_unwind(panic)).and(outcome)
        })
    }
}

impl Sink for TableOutput {
    fn finish(self, ending: Ending) -> Result<()> {
        match (self, ending) {
            (Self::Queue(queue), Ending::Complete) => Ok(queue.end()?),
            (Self::Queue(_), Ending::Truncated) => Ok(()),
            (Self::Stream { writer, .. }, _) => writer.finish(ending).context(CANNOT_WRITE),
            (Self::File(file, kept, context), _) => {
                // Only now, so that a recording that fails leaves both earlier files alone.
                let kept =
                    kept.filter(|_| ending == Ending::Complete).map_or(Ok(()), |it| keep_old(&it));
                let ending = if kept.is_ok() { ending } else { Ending::Truncated };
                file.finish(ending, |rows| context.show_count(rows, "rows written")).and(kept)
            }
        }
    }
}

fn keep_old(path: &Path) -> Result<()> {
    let is_ours =
        !["/dev", "/proc"].iter().any(|it| path.starts_with(it)) || path.starts_with("/dev/shm");
    let Some(path) = path.canonicalize().ok().filter(|path| is_ours && path.is_file()) else {
        return Ok(());
    };
    let old = path.with_added_extension("old");
    fs::rename(&path, &old)
        .with_context(|| format!("cannot keep the earlier file as {}", old.display()))
}

/// Text on its way out.
pub(crate) struct TextOutput(BufWriter<Text>);

enum Text {
    Stream(Stdout, Context),
    File(SafeFile),
}

impl TextOutput {
    pub fn is_terminal(&self) -> bool {
        matches!(self.0.get_ref(), Text::Stream(stdout, _) if stdout.file.is_terminal())
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        &mut self.0
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self {
            Text::Stream(stdout, context) => {
                // The text goes to the terminal too, or to a pager on it.
                context.end_progress();
                stdout.write(bytes)
            }
            Text::File(file) => file.write(bytes),
        };
        written.map_err(|error| io::Error::new(error.kind(), format!("{CANNOT_WRITE}: {error}")))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for TextOutput {
    fn finish(mut self, ending: Ending) -> Result<()> {
        let flushed = self.0.flush();
        if let (Text::File(file), _) = self.0.into_parts() {
            file.finish(if flushed.is_ok() { ending } else { Ending::Truncated })?;
        }
        Ok(flushed?)
    }
}
