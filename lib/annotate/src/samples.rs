//! Sums the samples at each distinct leaf.

use anyhow::{Context, Result};
use arrow_array::types::UInt64Type;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet, numbers_of, with_columns};

/// The names are kept for the samples whose code cannot be read.
const KEYS: [&str; 14] = [
    EVENT, DSO, DSO_PATH, BUILD_ID, FILE_ID, DSO_OFFSET, IP, ADDRESS, SYM, SYM_OFFSET, SYM_SIZE,
    FUNC, FILE, LINE,
];

/// The weights of a samples table, by event and leaf.
pub struct Samples {
    leaves: RowSet,
    /// The weight and the lost samples of each leaf.
    pub(crate) sums: Vec<(Weight, i64)>,
    /// The sizes of all weights together. While that fits, so does any sum of some of them.
    magnitude: i64,
}

impl Default for Samples {
    fn default() -> Self {
        Self { leaves: RowSet::new(KEYS).expect("the keys fit"), sums: Vec::new(), magnitude: 0 }
    }
}

impl Samples {
    /// The columns that [`Self::add`] reads.
    pub fn columns() -> Vec<String> {
        KEYS.into_iter().chain([COUNT, PERIOD, LOST]).map(str::to_owned).collect()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        // `ip` differs in every process, so it counts only where nothing else places a sample.
        let [ips, offsets] = [IP, DSO_OFFSET].map(|name| Addresses::new(batch, name));
        let ip = |&row: &usize| ips.get(row).filter(|_| offsets.get(row).is_none());
        let ips = numbers_of::<UInt64Type, _>(&Vec::from_iter(0..batch.num_rows()), ip);
        let leaves = self.leaves.intern(&with_columns(batch, [(IP, ips)]))?;

        self.sums.resize(self.leaves.len(), Default::default());
        let weights = Weights::new(batch);
        for (row, leaf) in leaves.into_iter().enumerate() {
            let (weight, lost) = (weights.get(row), weights.lost(row));
            self.magnitude = [weight.count, weight.period, lost]
                .iter()
                .try_fold(self.magnitude, |sum, it| sum.checked_add(it.checked_abs()?))
                .context("the weights add up to more than 64 bits hold; scale them down")?;
            let sum = &mut self.sums[leaf as usize];
            sum.0 += weight;
            sum.1 += lost;
        }
        Ok(())
    }

    /// A row for each leaf, in the order of `sums`.
    pub(crate) fn leaves(&self) -> RecordBatch {
        self.leaves.to_batch()
    }
}
