//! Puts records from many rings into one time order, without copying them.

use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::prefetch::prefetch;

/// Records that wait until no earlier one can still arrive.
pub type Sorter = SorterOf<Vec<u8>>;

/// A [`Sorter`] of records that lie in chunks of any type.
pub struct SorterOf<C> {
    /// Sorted as far as `released`, of which the first `taken` have been handed on.
    waiting: Vec<Waiting<C>>,
    released: usize,
    taken: usize,
    latest: u64,
}

struct Waiting<C> {
    time: u64,
    chunk: Rc<C>,
    bytes: Range<u32>,
}

impl<C> Default for SorterOf<C> {
    fn default() -> Self {
        Self { waiting: Vec::new(), released: 0, taken: 0, latest: 0 }
    }
}

impl<C: Deref<Target = [u8]>> SorterOf<C> {
    /// Adds the record that lies at `bytes` in `chunk`.
    #[inline]
    pub fn push(&mut self, time: u64, chunk: &Rc<C>, bytes: Range<usize>) {
        self.latest = self.latest.max(time);
        let bytes = bytes.start as u32..bytes.end as u32;
        self.waiting.push(Waiting { time, chunk: Rc::clone(chunk), bytes });
    }

    /// The greatest time that was pushed.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Lets go of the records that [`Self::pop`] has given, and so of their chunks.
    pub fn drop_taken(&mut self) {
        self.waiting.drain(..self.taken);
        self.released -= std::mem::take(&mut self.taken);
    }

    /// Lets [`Self::pop`] give the records up to and including that time.
    pub fn release(&mut self, time: u64) {
        self.drop_taken();
        // Stable, so equal times keep their order; and it merges the runs that the rings gave.
        self.waiting.sort_by_key(|record| record.time);
        self.released = self.waiting.partition_point(|record| record.time <= time);
    }

    /// The earliest released record.
    #[inline]
    pub fn pop(&mut self) -> Option<&[u8]> {
        let record = self.waiting[..self.released].get(self.taken)?;
        self.taken += 1;
        // Records have waited long enough to leave the cache.
        let soon = self.waiting.get(self.taken + 2).map_or(&[][..], Waiting::record);
        prefetch(&soon[..soon.len().min(1024)]);
        Some(record.record())
    }
}

impl<C: Deref<Target = [u8]>> Waiting<C> {
    #[inline]
    fn record(&self) -> &[u8] {
        &self.chunk[self.bytes.start as usize..self.bytes.end as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_in_time_order_and_holds_later_records() {
        let chunk = Rc::new(b"abcde".to_vec());
        let mut sorter = Sorter::default();
        let release = |sorter: &mut Sorter, time| {
            sorter.release(time);
            std::iter::from_fn(|| sorter.pop().map(|it| it[0] as char)).collect::<String>()
        };
        for (index, time) in [30, 10, 20, 10].into_iter().enumerate() {
            sorter.push(time, &chunk, index..index + 1);
        }
        assert_eq!(release(&mut sorter, 20), "bdc");
        sorter.push(25, &chunk, 4..5);
        assert_eq!(release(&mut sorter, u64::MAX), "ea");
    }
}
