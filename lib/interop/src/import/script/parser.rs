//! Sorts the lines of `perf script` into samples, frames and other records.
//!
//! Nearly every line is a frame that was seen before, so a line is first looked up unparsed, and
//! parsed only if it is new.

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_table::limits::check_depth;

use super::builder::SampleBuilder;
use super::dialect::Dialect;
use super::frame::{PrintedFrame, SourceLine, split_rest, without_trailer};
use super::header::Header;
use crate::import::importer::{Emit, Reading};
use crate::import::lines::{Line, UnreadableLines, each_line, is_comment};

/// How long rows wait for their batch to fill, when perf may still be recording.
const LIVE_FLUSH: Duration = Duration::from_millis(100);

/// A line under a sample's own.
#[derive(Clone, Copy)]
enum Detail {
    Frame { id: u32, is_inlined: bool },
    Source(SourceLine),
}

pub(super) struct Parser {
    dialect: Dialect,
    samples: SampleBuilder,
    details: HashMap<Box<[u8]>, Detail>,
    unreadable: UnreadableLines,
    has_begun: bool,
    /// Whether samples name their events, so that a last line without one is truncated.
    has_events: bool,
    /// Whether the latest line was a record that is no sample. Some go on for more lines.
    is_in_record: bool,
    /// When the last batch was given, if the input is a pipe.
    flushed: Option<Instant>,
}

impl Parser {
    pub fn new(dialect: Dialect, reading: Reading, is_live: bool) -> Self {
        Self {
            dialect,
            samples: SampleBuilder::new(reading.stacks, &dialect),
            details: HashMap::default(),
            unreadable: UnreadableLines::default(),
            has_begun: false,
            has_events: false,
            is_in_record: false,
            flushed: is_live.then(Instant::now),
        }
    }

    pub fn import(mut self, name: &str, input: impl Read, emit: Emit) -> Result<()> {
        let read = each_line(input, |line| {
            // After a sample without a call chain comes another, whose time makes it new.
            let may_be_known = self.samples.is_open() && !self.samples.is_flat();
            match may_be_known.then(|| self.details.get(line.text)).flatten() {
                Some(&detail) => self.add(detail),
                None => self.add_new(line, emit)?,
            }
            check_depth(self.samples.depth()).with_context(|| format!("line {}", line.number))
        });
        if check_depth(self.samples.depth()).is_err() {
            self.samples.discard();
        }
        self.samples.close();
        emit(self.samples.take())?;
        read?;
        self.unreadable.report(name, "a sample or a frame of `perf script`")
    }

    #[inline]
    fn add(&mut self, detail: Detail) {
        match detail {
            Detail::Frame { id, is_inlined } => self.samples.add_frame(id, is_inlined),
            Detail::Source(source) => self.samples.add_source(source),
        }
    }

    fn add_new(&mut self, line: Line, emit: Emit) -> Result<()> {
        let text = line.text;
        let is_indented = text.starts_with(b"\t");
        if text.is_empty() {
            return self.close(emit);
        }
        if let Some(header) = (!is_indented).then(|| Header::timed(text)).flatten() {
            if !line.has_line_end && header.event.is_none() && self.has_events {
                self.unreadable.add(line, true);
                return Ok(());
            }
            self.has_events |= header.event.is_some();
            return if is_comment(text) { Ok(()) } else { self.start(&header, emit) };
        }
        // `-F +srccode` puts the source text after a bar, and other fields follow the chain.
        let is_trailer = self.samples.is_open() && without_trailer(text).trim_ascii().is_empty();
        if is_comment(text)
            || is_trailer
            || text.starts_with(b"|")
            || is_indented && self.is_in_record
        {
            return Ok(());
        }
        if is_indented && self.dialect.is_bare && !self.samples.is_open() {
            self.start(&Header::default(), emit)?;
        }
        if let Some(detail) = self.samples.is_open().then(|| self.detail(line)).flatten() {
            self.add(detail);
            if !self.details.contains_key(text) {
                self.details.insert(text.into(), detail);
            }
            return Ok(());
        }
        let is_record = memchr::memmem::find(text, b"PERF_RECORD_");
        let header = match is_record {
            _ if is_indented => None,
            Some(start) => Some(Header {
                rest: &text[start..],
                ..Header::bare(text[..start].trim_ascii_end())
            }),
            None if self.dialect.is_bare => Some(Header::bare(text)),
            // Among lines with times, words and a colon are more likely one of perf's warnings.
            None => Header::untimed(text).filter(|it| !self.dialect.is_timed || it.tid.is_some()),
        };
        match header {
            Some(header) => self.start(&header, emit)?,
            None => self.unreadable.add(line, self.has_begun || is_indented),
        }
        Ok(())
    }

    fn detail(&mut self, line: Line) -> Option<Detail> {
        // A name such as `dd` is an address too, so a line without perf's tab needs more proof.
        let is_frame = |frame: &PrintedFrame| match frame.path {
            _ if line.text.starts_with(b"\t") => true,
            _ if self.samples.is_flat() => false,
            None => self.dialect.is_timed && Header::untimed(line.text).is_none(),
            Some(_) => Header::untimed(line.text).is_none_or(|it| split_rest(it.rest).1.is_none()),
        };
        let Some(frame) = PrintedFrame::parse(line.text).filter(is_frame) else {
            let is_header = Header::untimed(without_trailer(line.text)).is_some();
            let source = SourceLine::parse(line.text, &mut self.samples.rows.frames);
            return source.filter(|_| !is_header).map(Detail::Source);
        };
        let is_truncated = !line.has_line_end && frame.path.is_none() && self.samples.has_object();
        let frames = &mut self.samples.rows.frames;
        let id = (!is_truncated).then(|| frame.intern(frames))?;
        Some(Detail::Frame { id, is_inlined: frames.list[id as usize].inlined })
    }

    fn start(&mut self, header: &Header, emit: Emit) -> Result<()> {
        self.close(emit)?;
        let first = header.event.unwrap_or(header.rest.trim_ascii_start());
        (self.has_begun, self.is_in_record) = (true, first.starts_with(b"PERF_RECORD_"));
        match self.is_in_record {
            true => self.samples.add_record(header),
            false => self.samples.open(header),
        }
        Ok(())
    }

    fn close(&mut self, emit: Emit) -> Result<()> {
        if !self.samples.is_open() && !self.samples.rows.is_full() {
            return Ok(());
        }
        self.samples.close();
        if self.samples.rows.is_full() || self.flushed.is_some_and(|it| it.elapsed() >= LIVE_FLUSH)
        {
            emit(self.samples.take())?;
            self.flushed = self.flushed.map(|_| Instant::now());
        }
        Ok(())
    }
}
