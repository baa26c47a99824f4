//! Splits an Arrow stream into messages, and checks their checksums before anything is decoded.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_buffer::Buffer;
use arrow_ipc::{Message, root_as_message};

use super::body::{Bytes, read_body};
use crate::checksum::{Checksums, MARKER, PREFIX};
use crate::format::ARROW_MAGIC;
use perfpipe_table::limits::{DEEPEST_TYPE, check_nesting};

pub(crate) const DAMAGED: &str = "the Arrow data is damaged; write it again";

/// Thousands of columns take less than a megabyte to describe.
pub(super) const LONGEST_HEAD: usize = 64 << 20;

/// Bytes that are not those that were written.
#[derive(Debug, thiserror::Error)]
#[error("it is damaged after byte {0}, as its checksums show; copy or write it again")]
pub(super) struct ChecksumMismatch(u64);

pub(super) enum Next<'a> {
    Message(Message<'a>, Buffer),
    /// The end marker.
    End,
    /// The input ended first. Arrow's own reader takes that for an end, between two messages.
    Truncated,
}

pub(super) struct Messages {
    bytes: Bytes,
    /// Where the next message starts.
    position: u64,
    head: Vec<u8>,
    /// Whether the stream has checksums, which its first message tells.
    is_checksummed: Option<bool>,
    checksums: Checksums,
}

impl Messages {
    pub fn new(head: Vec<u8>, rest: File) -> Self {
        let bytes = BufReader::with_capacity(16 << 10, Cursor::new(head).chain(rest));
        Self {
            bytes,
            position: 0,
            head: Vec::new(),
            is_checksummed: None,
            checksums: Checksums::default(),
        }
    }

    /// The next byte of the input.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.bytes.fill_buf()?.first().copied())
    }

    /// Passes over the start of the file format. Tells whether that is what came.
    pub fn skip_magic(&mut self) -> io::Result<bool> {
        self.head.clear();
        self.position += ARROW_MAGIC.len() as u64;
        Ok(self.extend_head(ARROW_MAGIC.len())? && self.head == ARROW_MAGIC)
    }

    /// Passes over the index that ends the file format. Tells whether all of it came.
    pub fn skip_footer(&mut self) -> io::Result<bool> {
        let (mut footer, magic) = (Vec::new(), &ARROW_MAGIC[..6]);
        let mut bytes = self.bytes.by_ref().take(LONGEST_HEAD as u64);
        while bytes.read_until(magic[5], &mut footer)? > 0 {
            let end = footer.strip_suffix(magic).and_then(<[u8]>::split_last_chunk);
            if end.is_some_and(|(index, length)| index.len() as u32 == u32::from_le_bytes(*length))
            {
                self.position += footer.len() as u64;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn next(&mut self) -> Result<Next<'_>> {
        let mismatch = ChecksumMismatch(self.position);
        self.head.clear();
        if !self.extend_head(PREFIX)? {
            return Ok(Next::Truncated);
        }
        let length = u32::from_le_bytes(self.head[MARKER.len()..].try_into()?) as usize;
        if !self.head.starts_with(&MARKER) || length > LONGEST_HEAD {
            return Err(if self.is_checksummed == Some(true) {
                mismatch.into()
            } else {
                anyhow!(DAMAGED)
            });
        }
        if length == 0 {
            self.position += PREFIX as u64;
            (self.is_checksummed, self.checksums) = Default::default();
            return Ok(Next::End);
        }
        if !self.extend_head(length)? {
            return Ok(Next::Truncated);
        }
        // If a later message has checksums, those of the first were damaged past recognition.
        let has_checksums = Checksums::are_in(&self.head);
        let is_checksummed = *self.is_checksummed.get_or_insert(has_checksums) || has_checksums;
        ensure!(!is_checksummed || self.checksums.match_head(&self.head), mismatch);

        let message = parse(&self.head[PREFIX..])?;
        let length = usize::try_from(message.bodyLength()).ok().context(DAMAGED)?;
        let Some(body) = read_body(&mut self.bytes, length)? else { return Ok(Next::Truncated) };
        ensure!(!is_checksummed || Checksums::match_body(&self.head, &body), mismatch);
        self.position += (self.head.len() + length) as u64;
        Ok(Next::Message(message, body))
    }

    /// Tells whether that many bytes came.
    fn extend_head(&mut self, length: usize) -> io::Result<bool> {
        Ok(self.bytes.by_ref().take(length as u64).read_to_end(&mut self.head)? == length)
    }
}

pub(super) fn parse(flatbuffer: &[u8]) -> Result<Message<'_>> {
    root_as_message(flatbuffer).map_err(unverified)
}

/// The verifier stops a little below the depth that is allowed, and exports no error to match on.
pub(super) fn unverified(error: impl std::fmt::Debug) -> anyhow::Error {
    let depth = if format!("{error:?}") == "DepthLimitReached" { DEEPEST_TYPE + 1 } else { 0 };
    check_nesting(depth).err().unwrap_or_else(|| anyhow!(DAMAGED))
}
