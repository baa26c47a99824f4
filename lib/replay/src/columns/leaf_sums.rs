//! Sums samples by their address before anything is looked up, for a report that tells no more apart.

use foldhash::HashMap;

/// Far larger than any real period, and small enough that no sum of a batch overflows.
const LARGEST_PERIOD: i64 = 1 << 40;

/// What makes samples one row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LeafKey {
    pub address: u64,
    /// That of the address space.
    pub version: u32,
    pub comm: u32,
    pub event: u32,
}

/// The samples that came after the first of their row. They are kept beside the key, so that adding
/// one waits for memory only once.
#[derive(Default)]
pub(super) struct LeafSums(HashMap<LeafKey, Sum>);

struct Sum {
    row: u32,
    count: u32,
    period: i64,
}

impl LeafSums {
    /// Tells whether a row has taken the sample.
    #[inline(always)]
    pub fn add(&mut self, key: &LeafKey, period: i64) -> bool {
        let Some(sum) = self.0.get_mut(key).filter(|_| period < LARGEST_PERIOD) else {
            return false;
        };
        (sum.count, sum.period) = (sum.count + 1, sum.period + period);
        true
    }

    pub fn start(&mut self, key: LeafKey, row: usize, period: i64) {
        if period < LARGEST_PERIOD {
            self.0.insert(key, Sum { row: row as u32, count: 0, period: 0 });
        }
    }

    /// Adds the sums to their rows, and forgets them.
    pub fn drain_into(&mut self, counts: &mut [i64], periods: &mut [i64]) {
        for (_, sum) in self.0.drain() {
            counts[sum.row as usize] += i64::from(sum.count);
            periods[sum.row as usize] += sum.period;
        }
    }
}
