//! Splits a recording's bytes into records, decompressing those that `perf record -z` packed.

use std::fs::File;
use std::io::{self, Read, Seek, Take};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use perfpipe_binary::{Bytes, Mapper};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::user_kind;
use crate::cursor::{Cursor, Endian};
use crate::prefetch::prefetch;
use crate::record::Header;

/// Bytes read or decompressed at once. Records are sorted in place, so this is also the unit in
/// which memory is given back.
const CHUNK: usize = 256 << 10;
/// The same for a file that is mapped.
const WINDOW: u64 = 2 << 20;
/// Bytes are fetched this far before they are split. Longer records are mostly skipped.
const PREFETCH_DISTANCE: usize = 4096;

/// Compressed records may unpack to this much, and to so many times their size beyond it. Records
/// wait in memory until their round ends.
const BASE_ALLOWANCE: u64 = 256 << 20;
const MAX_RATIO: u64 = 4096;

pub(super) const CONCATENATED: &str = "another recording follows this one; name each file apart";

/// A record that lies in a shared chunk.
pub(super) struct RecordInChunk<'a> {
    pub header: Header,
    pub chunk: &'a Rc<Bytes>,
    pub bytes: Range<usize>,
}

impl RecordInChunk<'_> {
    pub fn record(&self) -> &[u8] {
        &self.chunk[self.bytes.clone()]
    }
}

/// Bytes that are being split into records.
#[derive(Default)]
struct Splitter {
    chunk: Rc<Bytes>,
    position: usize,
}

impl Splitter {
    fn rest(&self) -> &[u8] {
        &self.chunk[self.position..]
    }

    /// The next record's header and byte range, if all of it is here.
    #[inline]
    fn next(&mut self, endian: Endian) -> Result<Option<(Header, Range<usize>)>> {
        let Some(header) = Header::parse(self.rest(), endian) else {
            return Ok(None);
        };
        ensure!(header.kind != u32::from_le_bytes(*b"PERF"), CONCATENATED);
        ensure!(
            header.size >= Header::SIZE,
            "a record has no size, so the data is damaged; record it again"
        );
        if header.size > self.rest().len() {
            return Ok(None);
        }
        // Each header tells where the next is, so without this each would be a wait for memory.
        if header.size < PREFETCH_DISTANCE {
            prefetch(
                self.rest()
                    .get(PREFETCH_DISTANCE..PREFETCH_DISTANCE + header.size)
                    .unwrap_or_default(),
            );
        }
        self.position += header.size;
        Ok(Some((header, self.position - header.size..self.position)))
    }

    /// Starts a new chunk with what is left of this one, and what `read` adds.
    fn refill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let kept = self.rest().len();
        let mut chunk = vec![0; CHUNK];
        chunk[..kept].copy_from_slice(self.rest());
        let added = read(&mut chunk[kept..])?;
        chunk.truncate(kept + added);
        chunk.shrink_to_fit();
        *self = Self { chunk: Rc::new(chunk.into()), position: 0 };
        Ok(added)
    }
}

/// One zstd stream runs through all of a file's compressed records, and the records inside it
/// can span them.
struct Decompressor {
    decoder: Decoder<'static>,
    input: Vec<u8>,
    consumed: usize,
    records: Splitter,
    /// Whether the decoder may hold more output.
    busy: bool,
    /// The bytes that it may still give.
    allowance: u64,
}

impl Decompressor {
    fn next(&mut self, endian: Endian) -> Result<Option<(Header, Range<usize>)>> {
        loop {
            let found = self.records.next(endian)?;
            if found.is_some() || !self.busy {
                return Ok(found);
            }
            let mut input = InBuffer::around(&self.input[self.consumed..]);
            let decompress = |room: &mut [u8]| {
                let mut output = OutBuffer::around(room);
                self.decoder.run(&mut input, &mut output)?;
                self.busy = output.pos() == output.capacity() || input.pos() < input.src.len();
                Ok(output.pos())
            };
            let added = self
                .records
                .refill(decompress)
                .context("the compressed data is damaged; record it again")?;
            self.consumed += input.pos();
            self.allowance += input.pos() as u64 * MAX_RATIO;
            ensure!(
                added as u64 <= self.allowance,
                "it unpacks to more than the limit of {MAX_RATIO} times its size; record without -z"
            );
            self.allowance -= added as u64;
        }
    }
}

pub(super) struct RecordStream {
    input: Take<File>,
    pub mapper: Mapper,
    /// How many bytes it should have, if a header says so.
    length: Option<u64>,
    bytes_read: u64,
    records: Splitter,
    decompressor: Option<Decompressor>,
    /// Payload that follows the last record without counting towards its size.
    to_skip: u64,
    /// The payload of tracing data records, and whether that is what follows.
    pub tracing_data: Vec<u8>,
    is_tracing_data: bool,
}

impl RecordStream {
    pub fn new(input: Take<File>, length: Option<u64>) -> Self {
        Self {
            input,
            mapper: Mapper::default(),
            length,
            bytes_read: 0,
            records: Splitter::default(),
            decompressor: None,
            to_skip: 0,
            tracing_data: Vec::new(),
            is_tracing_data: false,
        }
    }

    /// Whether the input ended too early. Only meaningful once [`Self::next`] has given `None`.
    pub fn is_truncated(&self) -> bool {
        let inside = self.decompressor.as_ref().is_some_and(|it| !it.records.rest().is_empty());
        let short = self.length.is_some_and(|length| self.bytes_read < length);
        short || inside || self.to_skip > 0 || !self.records.rest().is_empty()
    }

    #[inline]
    pub fn next(&mut self, endian: Endian) -> Result<Option<RecordInChunk<'_>>> {
        loop {
            let inner = self
                .decompressor
                .as_mut()
                .map(|decompressor| decompressor.next(endian))
                .transpose()?;
            if let Some((header, bytes)) = inner.flatten() {
                let chunk =
                    self.decompressor.as_ref().map(|decompressor| &decompressor.records.chunk);
                return Ok(chunk.map(|chunk| RecordInChunk { header, chunk, bytes }));
            }
            let skipped = self.to_skip.min(self.records.rest().len() as u64);
            if skipped > 0 && self.is_tracing_data {
                self.tracing_data.extend(&self.records.rest()[..skipped as usize]);
            }
            self.records.position += skipped as usize;
            self.to_skip -= skipped;
            match self.records.next(endian)? {
                Some((header, bytes))
                    if header.kind < user_kind::ATTR
                        || !self.consume_container(header, &bytes, endian)? =>
                {
                    return Ok(Some(RecordInChunk { header, chunk: &self.records.chunk, bytes }));
                }
                Some(_) => {}
                None => match self.refill()? {
                    0 => return Ok(None),
                    added => self.bytes_read += added as u64,
                },
            }
        }
    }

    /// Gives the number of bytes that it added.
    fn refill(&mut self) -> io::Result<usize> {
        match self.map_more() {
            Some(added) => Ok(added),
            None => self.records.refill(|room| self.input.read(room)),
        }
    }

    /// Most bytes of a recording with stacks are never looked at, so mapping beats reading.
    /// `None` at the end, and for what cannot be mapped.
    fn map_more(&mut self) -> Option<usize> {
        let (limit, kept) = (self.input.limit(), self.records.rest().len());
        let file = self.input.get_mut();
        let position = file.stream_position().ok()?;
        let added = file.metadata().ok()?.len().checked_sub(position)?.min(limit).min(WINDOW);
        let start = position.checked_sub(kept as u64).filter(|_| added > 0)?;
        let chunk = self.mapper.map_part(file, start, kept + added as usize).ok()?;
        file.seek_relative(added as i64).ok()?;
        self.input.set_limit(limit - added);
        self.records = Splitter { chunk: Rc::new(chunk), position: 0 };
        Some(added as usize)
    }

    /// Handles a record that only carries other bytes, and tells whether it was one.
    fn consume_container(
        &mut self,
        header: Header,
        bytes: &Range<usize>,
        endian: Endian,
    ) -> Result<bool> {
        const SHORT: &str = "a record is too short, so the data is damaged; record it again";
        let mut body =
            Cursor::new(&self.records.chunk[bytes.start + Header::SIZE..bytes.end], endian);
        self.is_tracing_data = header.kind == user_kind::TRACING_DATA;
        match header.kind {
            // simpleperf's record holds its data, and perf's is followed by it.
            user_kind::TRACING_DATA | user_kind::SIMPLEPERF_TRACING_DATA if header.size > 16 => {
                self.tracing_data.extend(&body.bytes[4..])
            }
            user_kind::TRACING_DATA => {
                self.to_skip = u64::from(body.u32().context(SHORT)?).next_multiple_of(8)
            }
            user_kind::AUXTRACE => self.to_skip = body.u64().context(SHORT)?,
            user_kind::COMPRESSED | user_kind::COMPRESSED2 => {
                let packed = match header.kind {
                    user_kind::COMPRESSED => body.bytes,
                    _ => body.u64().and_then(|length| body.take(length)).context(SHORT)?,
                };
                let (decoder, records, allowance) = match self.decompressor.take() {
                    Some(decompressor) => {
                        (decompressor.decoder, decompressor.records, decompressor.allowance)
                    }
                    None => (Decoder::new()?, Splitter::default(), BASE_ALLOWANCE),
                };
                let input = packed.to_vec();
                self.decompressor = Some(Decompressor {
                    decoder,
                    input,
                    consumed: 0,
                    records,
                    busy: true,
                    allowance,
                });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
