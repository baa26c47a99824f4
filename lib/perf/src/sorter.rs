//! Puts records from many rings into one time order, without copying them.

use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::events::OFF_CPU_TOTALS_TIME;
use crate::prefetch::prefetch;

/// Holds records until no earlier one can still arrive. They lie in shared chunks of type `C`.
pub struct Sorter<C = Vec<u8>> {
    /// Sorted as far as `released`, of which the first `taken` have been handed on.
    entries: Vec<Entry<C>>,
    released: usize,
    taken: usize,
    latest: u64,
}

struct Entry<C> {
    time: u64,
    chunk: Rc<C>,
    bytes: Range<u32>,
}

impl<C> Default for Sorter<C> {
    fn default() -> Self {
        Self { entries: Vec::new(), released: 0, taken: 0, latest: 0 }
    }
}

impl<C: Deref<Target = [u8]>> Sorter<C> {
    /// Adds the record that lies at `bytes` in `chunk`.
    #[inline]
    pub fn push(&mut self, time: u64, chunk: &Rc<C>, bytes: Range<usize>) {
        if time < OFF_CPU_TOTALS_TIME {
            self.latest = self.latest.max(time);
        }
        let bytes = bytes.start as u32..bytes.end as u32;
        self.entries.push(Entry { time, chunk: Rc::clone(chunk), bytes });
    }

    /// The greatest real time that was pushed.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Drops the records that [`Self::pop`] has given, which frees their chunks.
    pub fn drop_taken(&mut self) {
        self.entries.drain(..self.taken);
        self.released -= std::mem::take(&mut self.taken);
    }

    /// Lets [`Self::pop`] give the records up to and including that time.
    pub fn release(&mut self, time: u64) {
        self.drop_taken();
        // Stable, so equal times keep their order; and it merges the runs that the rings gave.
        self.entries.sort_by_key(|record| record.time);
        self.released = self.entries.partition_point(|record| record.time <= time);
    }

    /// The time of the record that [`Self::pop`] gives next.
    #[inline]
    pub fn next_time(&self) -> Option<u64> {
        Some(self.entries[..self.released].get(self.taken)?.time)
    }

    /// The earliest released record.
    #[inline]
    pub fn pop(&mut self) -> Option<&[u8]> {
        let record = self.entries[..self.released].get(self.taken)?;
        self.taken += 1;
        // Records have waited long enough to leave the cache.
        let soon = self.entries.get(self.taken + 2).map_or(&[][..], Entry::record);
        prefetch(&soon[..soon.len().min(1024)]);
        Some(record.record())
    }
}

impl<C: Deref<Target = [u8]>> Entry<C> {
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
