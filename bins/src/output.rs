//! Where a stage's result goes: standard output, whose reader may leave, or a file.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result, ensure};
use perfpipe_formats::{Ending, Format, SafeFile, TableFile, Writer};
use perfpipe_table::RecordBatch;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::flags::TableDestination;
use crate::{Outcome, Progress, Usage, messages};

/// A quarter more is lost to waking the other side with the default of 64 KiB.
const PIPE_SIZE: usize = 1 << 20;

static READER_HAS_GONE: AtomicBool = AtomicBool::new(false);

/// Whether the reader of standard output has left, after which no failure matters.
pub fn reader_has_gone() -> bool {
    READER_HAS_GONE.load(Ordering::Relaxed)
}

/// Standard output without Rust's line buffer.
struct Stdout(File);

impl Stdout {
    /// `on_gone` is called when the reader leaves, even if nothing is being written.
    fn open(on_gone: impl FnOnce() + Send + 'static) -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // This fails on anything but a pipe, and on a pipe over the user's quota.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, PIPE_SIZE);
        thread::Builder::new().name("watch".into()).spawn(move || {
            // A poll holds the pipe open, so it must end now and then for `close_stdout` to work.
            let (stdout, moment) = (io::stdout(), Timespec { tv_sec: 0, tv_nsec: 20_000_000 });
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            while !watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                let _ = poll(&mut watched, Some(&moment));
            }
            READER_HAS_GONE.store(true, Ordering::Relaxed);
            on_gone();
        })?;
        Ok(Self(file))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(|error| {
            READER_HAS_GONE.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets the next stage see the end of its input while this process lives on.
pub fn close_stdout() -> Result<()> {
    Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?)
}

/// Whether `-o` with this value leaves standard output to others.
pub fn spares_stdout(output: Option<&Path>) -> bool {
    let identity = |it: io::Result<Metadata>| it.ok().map(|it| (it.dev(), it.ino()));
    file_of(output).is_some_and(|path| identity(path.metadata()) != identity(stdout_metadata()))
}

/// Ending at once closes the input, which tells the stage before.
fn leave() {
    messages::clear_progress();
    std::process::exit(0);
}

pub(crate) fn stdout_metadata() -> io::Result<Metadata> {
    File::from(io::stdout().as_fd().try_clone_to_owned()?).metadata()
}

pub(crate) fn file_of(output: Option<&Path>) -> Option<&Path> {
    output.filter(|path| *path != Path::new("-"))
}

/// An output that has to be told how the work went.
pub trait Sink: Sized {
    fn finish(self, ending: Ending) -> Result<()>;

    /// Does the work, then ends the output as whole or as cut.
    fn fill(mut self, work: impl FnOnce(&mut Self) -> Result<Outcome>) -> Result<Outcome> {
        let outcome = work(&mut self);
        let is_cut = matches!(outcome, Ok(Outcome::Partial(_)) | Err(_));
        let finished = self.finish(if is_cut { Ending::Truncated } else { Ending::Complete });
        outcome.and_then(|outcome| finished.map(|()| outcome))
    }
}

/// A table on its way out.
pub enum TableOutput {
    Stream(Writer),
    File(Box<TableFile>),
}

impl TableOutput {
    /// The stage ends when the reader of standard output leaves.
    pub fn open(destination: &TableDestination) -> Result<Self> {
        Self::open_with(destination, leave)
    }

    pub fn open_with(
        destination: &TableDestination,
        on_gone: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let path = file_of(destination.output.as_deref());
        let format = destination.to.or(path.and_then(Format::of_path)).unwrap_or(Format::Arrow);
        if let Some(path) = path {
            return Ok(Self::File(TableFile::create(path, format)?.into()));
        }
        let is_terminal = io::stdout().is_terminal();
        let ways_out = "binary output would go to the terminal; pipe it to `prender` or another \
                        stage, write it with -o FILE, or choose --to csv or --to jsonl";
        ensure!(!(is_terminal && format.is_binary()), Usage(ways_out.to_owned()));
        let stdout = Stdout::open(on_gone)?;
        // The copy is closed at once, or the next stage would not see the end of its input.
        let place = stdout.0.try_clone()?;
        Ok(Self::Stream(Writer::suited_to(&place, stdout, format)?))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Stream(writer) => writer.write(batch).context(CANNOT_WRITE),
            Self::File(file) => file.write(batch),
        }
    }

    /// Like [`Sink::fill`], but a batch is written while `work` makes the next. Batches are larger
    /// than a pipe, so neighbouring stages would otherwise take turns.
    pub fn fill_ahead(
        self,
        work: impl FnOnce(&mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        self.fill(|output| {
            thread::scope(|scope| {
                let (sender, batches) = sync_channel(0);
                let write = move || batches.into_iter().try_for_each(|batch| output.write(&batch));
                let writer = thread::Builder::new().spawn_scoped(scope, write)?;
                let outcome = work(&mut move |batch| Ok(sender.send(batch)?));
                // The writer's failure is the cause of any that `send` had.
                writer.join().unwrap_or_else(|panic| resume_unwind(panic)).and(outcome)
            })
        })
    }
}

const CANNOT_WRITE: &str = "cannot write the output";

impl Sink for TableOutput {
    fn finish(self, ending: Ending) -> Result<()> {
        match self {
            Self::Stream(writer) => writer.finish(ending).context(CANNOT_WRITE),
            Self::File(file) => {
                let progress = Progress::new("rows written", true);
                file.finish(ending, |rows| progress.set(rows))
            }
        }
    }
}

/// Text on its way out.
pub struct TextOutput(BufWriter<Text>);

enum Text {
    Stream(Stdout),
    File(SafeFile),
}

impl TextOutput {
    pub fn open(output: Option<&Path>) -> Result<Self> {
        let text = match file_of(output) {
            Some(path) => Text::File(SafeFile::create(path)?),
            None => Text::Stream(Stdout::open(leave)?),
        };
        Ok(Self(BufWriter::with_capacity(256 << 10, text)))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.0.get_ref(), Text::Stream(stdout) if stdout.0.is_terminal())
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        &mut self.0
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self {
            Text::Stream(stdout) => stdout.write(bytes),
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
