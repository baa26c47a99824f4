//! Finds the blob that has an address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::blob::{Blob, Header, Kind};
use super::tables::Tables;
use crate::memory::Memory;

/// The nanoseconds after which a blob is looked for again. Compiled code is freed only by a later
/// collection, once no thread runs it, and its place is taken later still.
const MAX_AGE: u64 = 250_000_000;

const MAX_HEAPS: u32 = 8;
const MAX_HOPS: usize = 4096;

struct Heap {
    range: Range<u64>,
    /// A byte for each segment: how far back to go towards the first of its block.
    segment_map: u64,
    segment_bits: u32,
}

pub struct CodeCache {
    tables: Tables,
    major: u32,
    heaps: Vec<Heap>,
    blobs: BTreeMap<u64, Rc<Blob>>,
}

impl CodeCache {
    /// `None` until the JVM has made its heaps.
    pub fn new(memory: &Memory, tables: Tables, major: u32) -> Option<Self> {
        let get = |name| tables.get(name);
        let list = memory.u64(tables.address("CodeCache::_heaps")?, 0)?;
        let count = memory
            .u32(list, get("GrowableArrayBase::_len")?)
            .filter(|it| (1..=MAX_HEAPS).contains(it))?;
        let entries = memory.u64(list, get("GrowableArray<int>::_data")?)?;
        let heap = |index: u32| {
            let heap = memory.u64(entries, 8 * u64::from(index))?;
            let bound = |space, bound| memory.u64(heap, get(space)? + get(bound)?);
            Some(Heap {
                range: bound("CodeHeap::_memory", "VirtualSpace::_low")?
                    ..bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
                segment_map: bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
                segment_bits: memory
                    .u32(heap, get("CodeHeap::_log2_segment_size")?)
                    .filter(|&it| it < 32)?,
            })
        };
        let heaps = (0..count).map(heap).collect::<Option<_>>()?;
        Some(Self { tables, major, heaps, blobs: BTreeMap::new() })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&address))
    }

    fn known(&self, address: u64) -> Option<&Rc<Blob>> {
        self.blobs
            .range(..=address)
            .next_back()
            .map(|it| it.1)
            .filter(|blob| address < blob.range.end)
    }

    #[inline]
    pub fn find(&mut self, memory: &Memory, address: u64, now: u64) -> Option<Rc<Blob>> {
        let recent =
            self.known(address).filter(|it| now.saturating_sub(it.checked_at.get()) < MAX_AGE);
        recent.cloned().or_else(|| self.read(memory, address, now, true))
    }

    /// For an address that does not fit its blob, which may have been replaced or been incomplete.
    pub fn read_again(&mut self, memory: &Memory, address: u64, now: u64) -> Option<Rc<Blob>> {
        self.known(address).filter(|it| now.saturating_sub(it.read_at) > MAX_AGE / 10)?;
        self.read(memory, address, now, false)
    }

    /// With `trusts_header`, a known blob stays if its header is the same.
    fn read(
        &mut self,
        memory: &Memory,
        address: u64,
        now: u64,
        trusts_header: bool,
    ) -> Option<Rc<Blob>> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&address))?;
        let known = self.known(address).cloned().inspect(|blob| blob.checked_at.set(now));
        let header = self
            .start_of(memory, heap, address)
            .and_then(|it| Header::read(memory, &self.tables, it));
        let is_same = |blob: &Rc<Blob>| match &header {
            Some(header) => {
                trusts_header
                    && header.identity(matches!(blob.kind, Kind::Compiled(_)))
                        == Some(blob.identity)
            }
            // The process has gone.
            None => memory.u8(heap.segment_map, 0).is_none(),
        };
        if known.as_ref().is_some_and(is_same) {
            return known;
        }
        let blob = header
            .and_then(|it| it.blob(memory, self.major, now))
            .filter(|it| it.range.contains(&address));
        let range = blob.as_ref().map_or(address..address + 1, |it| it.range.clone());
        let first = self.known(range.start).map_or(range.start, |it| it.range.start);
        self.blobs.extract_if(first..range.end, |_, _| true).for_each(drop);
        blob.map(Rc::new).inspect(|blob| drop(self.blobs.insert(range.start, Rc::clone(blob))))
    }

    pub fn forget_before(&mut self, time: u64) {
        self.blobs.retain(|_, blob| blob.checked_at.get() >= time);
    }

    fn start_of(&self, memory: &Memory, heap: &Heap, address: u64) -> Option<u64> {
        const FREE: u8 = 0xff;
        let mut segment = (address - heap.range.start) >> heap.segment_bits;
        for _ in 0..MAX_HOPS {
            match memory.u8(heap.segment_map, segment).filter(|&it| it != FREE)? {
                0 => {
                    let block = heap.range.start + (segment << heap.segment_bits);
                    let is_used =
                        memory.u8(block, self.tables.get("HeapBlock::Header::_used")?)? != 0;
                    return is_used.then_some(block + self.tables.get("HeapBlock")?);
                }
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    }
}
