//! Copies of records, on their way from a ring to the replay.

use std::ops::Range;

use perfpipe_perf::{Events, Header, append_trimmed};

use crate::backlog::{Backlog, Reservation};

/// A chunk never grows, which would copy it again. None is large, so the allocator hands the same
/// few out again and again, without page faults.
const MIN_CHUNK: usize = 4 << 10;
const MAX_CHUNK: usize = 256 << 10;

pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    /// Each record's time and byte range. They are noted while the record is in the processor's
    /// cache.
    pub records: Vec<(u64, Range<usize>)>,
    pub reservation: Reservation,
}

pub(super) struct Chunks {
    list: Vec<Chunk>,
    backlog: Backlog,
}

impl Chunks {
    pub fn new(backlog: Backlog) -> Self {
        Self { list: Vec::new(), backlog }
    }

    #[inline]
    pub fn push(&mut self, events: &Events, header: Header, record: &[u8], capture: &[u8]) {
        let size = record.len() + capture.len();
        let has_room = |last: &Chunk| last.bytes.capacity() - last.bytes.len() >= size;
        if !self.list.last().is_some_and(has_room) {
            self.add_chunk(size);
        }
        let chunk = self.list.last_mut().expect("it was there or has been added");
        let start = chunk.bytes.len();
        append_trimmed(events, header, record, &mut chunk.bytes);
        chunk.bytes.extend_from_slice(capture);
        chunk.records.push((events.time(header, record), start..chunk.bytes.len()));
    }

    fn add_chunk(&mut self, least: usize) {
        let (size, count) =
            self.list.last().map_or((0, 0), |it| (it.bytes.capacity(), it.records.len()));
        let size = (4 * size).clamp(MIN_CHUNK, MAX_CHUNK).max(least);
        let (bytes, records) = (Vec::with_capacity(size), Vec::with_capacity(count));
        self.list.push(Chunk { bytes, records, reservation: self.backlog.reserve(size) });
    }

    pub fn take(&mut self) -> Vec<Chunk> {
        std::mem::take(&mut self.list)
    }
}
