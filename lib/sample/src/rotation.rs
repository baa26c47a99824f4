//! `--rotate`: one recording, written as a finished file per interval.
//!
//! The counters run on undisturbed and each batch goes to exactly one file, so nothing is lost or
//! doubled at a boundary.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
use perfpipe_formats::{Ending, Format, TableFile};
use perfpipe_table::RecordBatch;

pub struct Rotation {
    names: Names,
    interval: Duration,
    /// When the current interval ends.
    deadline: Instant,
    file: TableFile,
    /// A batch without rows, so that the file of an idle interval has its columns too.
    columns: Option<RecordBatch>,
    /// Files wait on disk for a thread that gives them their format, which can be slow.
    full: Sender<TableFile>,
    finisher: Option<JoinHandle<Result<()>>>,
}

impl Rotation {
    /// Rows are flushed this often, so a shorter interval would only add empty files.
    pub const SHORTEST: Duration = Duration::from_millis(100);
    pub const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    /// Makes the folder and the first file. The first interval is longer by `delay`.
    pub fn open(
        folder: &Path,
        format: Format,
        interval: Duration,
        delay: Duration,
    ) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| {
            format!("cannot make the folder {}; give -o another name", folder.display())
        })?;
        let mut names = Names::new(folder, format)?;
        let file = names.create()?;
        let (full, files) = channel::<TableFile>();
        let finish =
            move || files.iter().try_for_each(|file| file.finish(Ending::Complete, |_| ()));
        Ok(Self {
            names,
            interval,
            deadline: Instant::now() + delay.min(Self::LONGEST) + interval,
            file,
            columns: None,
            full,
            finisher: Some(thread::Builder::new().name("finish".into()).spawn(finish)?),
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.columns.get_or_insert_with(|| RecordBatch::new_empty(batch.schema()));
        self.file.write(batch)
    }

    /// Starts the next file if that is due, and tells when to call again.
    pub fn tick(&mut self) -> Result<Instant> {
        // It ends early only if it fails, and then the sampling must not carry on unnoticed.
        join(self.finisher.take_if(|finisher| finisher.is_finished()))?;
        let now = Instant::now();
        if let Some(columns) = self.columns.as_ref().filter(|_| now >= self.deadline) {
            let mut next = self.names.create()?;
            next.write(columns)?;
            if self.full.send(std::mem::replace(&mut self.file, next)).is_err() {
                join(self.finisher.take())?;
            }
            // Intervals during which this process was stopped get no files.
            while self.deadline <= now {
                self.deadline += self.interval;
            }
        }
        Ok(self.deadline)
    }

    pub fn finish(self, ending: Ending) -> Result<()> {
        drop(self.full);
        // The last file waits its turn, so that files appear in the order of their names.
        let earlier = join(self.finisher);
        earlier.and(self.file.finish(ending, |_| ()))
    }
}

fn join(finisher: Option<JoinHandle<Result<()>>>) -> Result<()> {
    finisher.map_or(Ok(()), |it| it.join().map_err(|_| anyhow!("a file could not be finished"))?)
}

/// Makes files called `TIME-HOST-RUN.FORMAT`.
struct Names {
    folder: PathBuf,
    format: Format,
    /// The run is a random number, since containers can share a host name and a process id.
    host_and_run: String,
    last: SystemTime,
}

impl Names {
    fn new(folder: &Path, format: Format) -> Result<Self> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-".contains(it);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let host = host.replace(|it| !is_plain(it), "_");
        let run = getrandom::u32()?;
        let host_and_run = format!("{host}-{run:08x}");
        Ok(Self { folder: folder.to_owned(), format, host_and_run, last: SystemTime::UNIX_EPOCH })
    }

    fn create(&mut self) -> Result<TableFile> {
        // A clock that is set back must neither reorder the names nor repeat one.
        self.last = SystemTime::now().max(self.last + Duration::from_millis(1));
        // Hadoop's paths, which Spark uses, cannot hold a colon.
        let time = humantime::format_rfc3339_millis(self.last).to_string().replace(['-', ':'], "");
        let name = format!("{time}-{}.{}", self.host_and_run, self.format.name());
        TableFile::create(&self.folder.join(name), self.format)
    }
}
