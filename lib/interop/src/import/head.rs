//! The first bytes of an input, from which its format is told.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use perfpipe_formats::{Signature, decode_text};

use super::lines::{clean, is_comment};

/// Lines of data that are enough to judge by.
const LINES: usize = 16;
const LONGEST_HEAD: usize = 16 << 20;

/// The start of an input, decompressed and with text as UTF-8.
pub(super) struct Head {
    pub bytes: Vec<u8>,
    /// Whether the input has no more bytes.
    pub is_complete: bool,
}

impl Head {
    /// Of the first bytes of an input, when no more can be read. They are decoded as far as they go.
    pub fn of(start: &[u8], is_complete: bool) -> Self {
        let mut bytes = Vec::new();
        let decoded = match Signature::of(start) {
            Some(Signature::Gzip) => decode_text(MultiGzDecoder::new(start))
                .take(LONGEST_HEAD as u64)
                .read_to_end(&mut bytes),
            _ => decode_text(start).read_to_end(&mut bytes),
        };
        Self { is_complete: is_complete && decoded.is_ok() && bytes.len() < LONGEST_HEAD, bytes }
    }

    /// The complete lines that are neither empty nor comments.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.bytes.split_inclusive(|&byte| byte == b'\n');
        let lines = lines.filter(|line| self.is_complete || line.ends_with(b"\n")).map(clean);
        lines.filter(|line| !line.is_empty() && !is_comment(line))
    }

    pub fn is_binary(&self) -> bool {
        let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        self.bytes.iter().take(32).filter(is_control).count() > 1
    }

    fn is_gzip(&self) -> bool {
        Signature::of(&self.bytes) == Some(Signature::Gzip)
    }
}

/// An input whose head has been read.
pub(super) struct Stream {
    pub head: Head,
    rest: Box<dyn Read + Send>,
    /// Whether it is a pipe, whose writer may still be recording.
    pub is_live: bool,
}

impl Stream {
    pub fn open(input: Box<dyn Read + Send>, is_live: bool) -> Result<Self> {
        let stream = Self::read_head(input, is_live).context("cannot read it")?;
        if !stream.head.is_gzip() {
            return Ok(stream);
        }
        let stream = Self::read_head(Box::new(MultiGzDecoder::new(stream.rewind())), is_live)
            .context("its gzip data is truncated or damaged; copy it again")?;
        let is_perf_data = Signature::of(&stream.head.bytes) == Some(Signature::PerfData);
        ensure!(!is_perf_data, "this perf.data is gzipped; gunzip it");
        Ok(stream)
    }

    fn read_head(input: Box<dyn Read + Send>, is_live: bool) -> Result<Self> {
        let mut rest = Box::new(decode_text(input));
        let mut head = Head { bytes: Vec::new(), is_complete: false };
        while !head.is_complete
            && !head.is_gzip()
            && head.bytes.len() < LONGEST_HEAD
            && head.lines().count() < LINES
        {
            let wanted = head.bytes.len().max(4096);
            let added = rest.by_ref().take(wanted as u64).read_to_end(&mut head.bytes)?;
            head.is_complete = added < wanted;
        }
        Ok(Self { head, rest, is_live })
    }

    /// The input from its start.
    pub fn rewind(self) -> impl Read + Send {
        Cursor::new(self.head.bytes).chain(self.rest)
    }
}
