//! Reads `perf.data`: in file and pipe mode, compressed or not, and as a `--threads` folder.

mod coverage;
mod header;
mod host;
mod metadata;
mod names;
mod stream;
mod tracing;
mod wall_clock;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use perfpipe_binary::{Bytes, Finder, Search, has_a_file_shrunk};
use perfpipe_formats::Input;

use self::host::Recorded;
use self::metadata::{Metadata, kind};
use self::stream::Stream;
use self::wall_clock::Written;
use crate::format::{Cursor, Event, Header, sample_type};
use crate::replay::is_sched_switch;
use crate::{Arch, Clock, Columns, Options, Replay, SorterOf, Totals, WaitMode};

/// How long rows wait for their batch to fill, when the recording is still being made.
const LIVE_FLUSH: Duration = Duration::from_millis(100);

const RECORD_WAITS: &str =
    "record with `perf record --switch-events -e context-switches/period=1/ -g`";

/// How to import.
#[derive(Clone, Default)]
pub struct Import {
    /// Whether rows have stacks, if only of one frame.
    pub stacks: bool,
    /// Where to look for the objects that unwinding needs.
    pub search: Search,
    pub waiting: Option<WaitMode>,
    /// The further columns of all the recordings that make the table.
    pub columns: Columns,
}

/// How an import went.
pub struct Imported {
    pub totals: Totals,
    /// Whether the recording ended before it should have.
    pub cut: bool,
}

/// An open recording.
pub struct PerfData {
    metadata: Metadata,
    streams: Vec<Stream>,
    sorter: SorterOf<Bytes>,
    /// A round ends when every ring has been emptied once, so that no later record can be older
    /// than the newest of the round before.
    previous_round: u64,
    /// The time up to which the records so far are complete, when that has just moved on.
    complete: Option<u64>,
    written: Option<Written>,
    cut: bool,
}

impl PerfData {
    /// The bytes at the start of an input that tell whether it is a recording.
    pub const HEAD: u64 = header::PIPE_HEADER;

    /// Whether an input that starts so is a recording, of any age and byte order.
    pub fn is_head(head: &[u8]) -> bool {
        [b"PERFILE2", b"2ELIFREP", b"PERFFILE"].iter().any(|magic| head.starts_with(*magic))
    }

    /// Takes over what [`Input::open`] gave for [`Self::HEAD`] bytes, and reads as far as the
    /// events are described.
    pub fn open(input: &Input, head: Vec<u8>, rest: File) -> Result<Self> {
        Self::start(input, header::open(head, rest)?, false)
    }

    /// Like [`Self::open`], for the folder that `perf record --threads` writes.
    pub fn open_folder(folder: &Path) -> Result<Self> {
        let input = Input::Path(folder.join("data"));
        let opened = perfpipe_binary::open_regular(&folder.join("data"))
            .map_err(Into::into)
            .and_then(|_| input.open(Self::HEAD))
            .and_then(|(head, rest)| header::open(head, rest));
        let opened =
            opened.context("expected a `perf record --threads` folder with a file `data`")?;
        Self::start(&input, opened, true)
    }

    fn start(input: &Input, opened: header::Opened, is_in_folder: bool) -> Result<Self> {
        let mut streams = Vec::new();
        match input {
            _ if !opened.metadata.is_folder && !is_in_folder => {}
            Input::Path(path) => streams = thread_files(path)?,
            Input::Stdin => bail!("this is the header of a `--threads` recording; name its folder"),
        }
        let missing = opened.metadata.is_folder && streams.is_empty();
        ensure!(!missing, "its samples are in `data.N` files, which are not beside it");
        streams.push(opened.stream);
        let header::Opened { mut metadata, written, cut, .. } = opened;
        // The features, which say that it is a folder, are missing when perf was killed.
        metadata.is_folder = streams.len() > 1;
        let sorter = SorterOf::default();
        let mut data =
            Self { metadata, streams, sorter, previous_round: 0, complete: None, written, cut };
        data.read_round()?;
        ensure!(
            !data.metadata.events.list.is_empty(),
            "it was cut before its events; record it again"
        );
        data.metadata.settle_names();
        Ok(data)
    }

    /// Whether its samples have call chains of any kind.
    pub fn has_stacks(&self) -> bool {
        let mut attrs = self.metadata.events.list.iter().map(|event| &event.attr);
        attrs.any(|attr| attr.has(sample_type::CALLCHAIN) || attr.has_branch_call_stack())
    }

    /// The further columns that its rows call for. With `all_data` that includes the data
    /// addresses that perf asks for along with DWARF stacks, which few events fill in.
    pub fn columns(&self, waiting: Option<WaitMode>, all_data: bool) -> Result<Columns> {
        let events = &self.metadata.events;
        let has_records = events.list.iter().any(|event| event.attr.context_switch);
        // The tracepoint names the thread that enters, but only fires for the one that leaves.
        let sees_all = |event: &Event| is_sched_switch(event) && !event.attr.enable_on_exec;
        ensure!(
            waiting.is_none() || has_records || events.list.iter().any(sees_all),
            "it has no records of context switches, so it shows no waits; {RECORD_WAITS}"
        );
        ensure!(
            waiting.is_none() || events.are_timed(),
            "its records have no times, so it shows no waits; record without --no-timestamp"
        );
        Ok(Columns::of(events, waiting, all_data))
    }

    /// Gives `emit` the rows, in batches. The first batch has none: it tells the columns.
    pub fn import(
        self,
        import: &Import,
        mut emit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Imported> {
        self.replay(import, &mut emit)
    }

    /// Not generic, so that the hot loop is compiled with what it calls.
    fn replay(
        mut self,
        import: &Import,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Imported> {
        if import.waiting.is_some() {
            self.metadata.coverage.warn_of_false_waits(&self.metadata.events);
        }
        let host = Recorded::new(&self.metadata, Finder::new(import.search.clone()), self.written);
        let options = Options {
            stacks: import.stacks,
            lacks_stacks: !self.has_stacks(),
            waiting: import.waiting,
            columns: Some(import.columns.clone()),
            hides_preemption: self.metadata.predates((4, 17)),
            arch: self.metadata.arch.as_deref().map_or(Arch::native(), Arch::from_name),
            is_live: self.written.is_none(),
            branch_depth: self.metadata.branch_depth,
            clock: Clock { origin: None, reference: self.metadata.clock },
            ..Default::default()
        };
        let mut replay = Replay::new(Box::new(host), &self.metadata.events, options);
        emit(replay.take_batch(&self.metadata.events))?;
        let mut flushed = Instant::now();
        while let Some(complete) = self.complete.take() {
            let events = &self.metadata.events;
            self.sorter.release(complete);
            while let Some(record) = self.sorter.pop() {
                replay.apply(events, record);
                if replay.is_full() {
                    emit(replay.take_batch(events))?;
                    flushed = Instant::now();
                }
            }
            if self.written.is_none() && flushed.elapsed() >= LIVE_FLUSH {
                emit(replay.take_batch(events))?;
                flushed = Instant::now();
                replay.next_round(complete);
            }
            if !self.streams.is_empty() {
                self.read_round()?;
            }
        }
        replay.end_at(self.sorter.latest());
        replay.settle();
        emit(replay.take_batch(&self.metadata.events))?;
        let totals = replay.totals();
        ensure!(
            totals.endless_waits <= totals.waits,
            "it shows when threads left the CPU, but not when they came back; {RECORD_WAITS}"
        );
        // What a mapped file loses reads as zeros, which may have been records that waited.
        Ok(Imported { totals, cut: self.cut || has_a_file_shrunk() })
    }

    /// Reads until more records are known to be complete. The files of a folder have no rounds
    /// in common, so they are read whole.
    fn read_round(&mut self) -> Result<()> {
        let endian = self.metadata.events.endian;
        let has_rounds = !self.metadata.is_folder;
        while let Some(stream) = self.streams.last_mut() {
            let found = match stream.next(endian) {
                // Whatever a killed perf left after its last whole record is part of the cut.
                Err(_) if self.cut => None,
                found => found?,
            };
            let Some(found) = found else {
                self.cut |= stream.is_cut();
                self.metadata.read_tracing_data(&stream.tracing_data);
                self.streams.pop();
                continue;
            };
            match found.header.kind {
                ..kind::ATTR => {
                    let time = self.metadata.events.time(found.header, found.record());
                    self.sorter.push(time, found.chunk, found.bytes);
                }
                kind::FINISHED_ROUND if has_rounds => {
                    self.metadata.read_tracing_data(&std::mem::take(&mut stream.tracing_data));
                    self.complete =
                        Some(std::mem::replace(&mut self.previous_round, self.sorter.latest()));
                    return Ok(());
                }
                _ => {
                    let body = Cursor::new(&found.record()[Header::SIZE..], endian);
                    let read = self.metadata.read_record(found.header, body);
                    ensure!(
                        read.is_some() || found.header.kind != kind::ATTR,
                        "the description of an event is damaged; record it again"
                    );
                }
            }
        }
        self.complete = Some(u64::MAX);
        Ok(())
    }
}

/// The `data.N` files beside the header of a `--threads` recording.
fn thread_files(header: &Path) -> Result<Vec<Stream>> {
    let folder = header.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut streams = Vec::new();
    for entry in fs::read_dir(folder.unwrap_or(Path::new(".")))? {
        let path = entry?.path();
        let number = path.extension().and_then(|extension| extension.to_str()?.parse::<u32>().ok());
        if number.is_some() && path.file_stem().is_some_and(|stem| stem == "data") && path.is_file()
        {
            let file =
                File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
            streams.push(Stream::new(file.take(u64::MAX), None));
        }
    }
    Ok(streams)
}
