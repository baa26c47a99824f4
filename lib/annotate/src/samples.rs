//! Sums the samples at each distinct leaf.

use anyhow::{Context, Result};
use arrow_array::types::UInt64Type;
use foldhash::HashMap;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::{Addresses, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet, numbers_of, with_columns};

/// The names are kept for the samples whose code cannot be read.
const KEYS: [&str; 14] = [
    EVENT, DSO, DSO_PATH, BUILD_ID, FILE_ID, DSO_OFFSET, IP, ADDRESS, SYM, SYM_OFFSET, SYM_SIZE,
    FUNC, FILE, LINE,
];

/// The weights of a samples table, by event and leaf.
pub struct Samples {
    leaves: RowSet,
    /// The weight and the lost samples of each leaf. The ends of branches are leaves without any.
    pub(crate) sums: Vec<Option<(Weight, i64)>>,
    /// With branch records: the samples that have each run of code. It is given by its event in
    /// `events`, and by the leaves where it began, where it ended, and where it led.
    pub(crate) runs: Option<HashMap<[u32; 4], i64>>,
    pub(crate) events: Strings,
    /// The sizes of all weights together. While that fits, so does any sum of some of them.
    magnitude: i64,
}

impl Default for Samples {
    fn default() -> Self {
        let leaves = RowSet::new(KEYS).expect("the keys fit");
        Self { leaves, sums: Vec::new(), runs: None, events: Strings::default(), magnitude: 0 }
    }
}

impl Samples {
    /// The columns that [`Self::add`] reads.
    pub fn columns() -> Vec<String> {
        KEYS.into_iter().chain([COUNT, PERIOD, LOST, BRANCHES]).map(str::to_owned).collect()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        // `ip` differs in every process, so it counts only where nothing else places a sample.
        let [ips, offsets] = [IP, DSO_OFFSET].map(|name| Addresses::new(batch, name));
        let ip = |&row: &usize| ips.get(row).filter(|_| offsets.get(row).is_none());
        let ips = numbers_of::<UInt64Type, _>(&Vec::from_iter(0..batch.num_rows()), ip);
        let leaves = self.leaves.intern(&with_columns(batch, [(IP, ips)]))?;

        if let Some(branches) = Branches::new(batch) {
            self.add_runs(batch, &branches)?;
        }
        self.sums.resize(self.leaves.len(), Default::default());
        let weights = Weights::new(batch);
        for (row, leaf) in leaves.into_iter().enumerate() {
            let (weight, lost) = (weights.get(row), weights.lost(row));
            self.magnitude = [weight.count, weight.period, lost]
                .iter()
                .try_fold(self.magnitude, |sum, it| sum.checked_add(it.checked_abs()?))
                .context("the weights add up to more than 64 bits hold; scale them down")?;
            let sum = self.sums[leaf as usize].get_or_insert_default();
            sum.0 += weight;
            sum.1 += lost;
        }
        Ok(())
    }

    fn add_runs(&mut self, batch: &RecordBatch, branches: &Branches) -> Result<()> {
        let [from, to] = branches.ends();
        let (from, to) = (self.leaves.intern(from)?, self.leaves.intern(to)?);
        let (event, weights) = (Text::new(batch, EVENT).ids(&mut self.events), Weights::new(batch));
        let runs = self.runs.get_or_insert_default();
        for row in 0..batch.num_rows() {
            for pair in branches.get(row).windows(2) {
                let (newer, older) = (pair[0] as usize, pair[1] as usize);
                let count =
                    runs.entry([event(row), to[older], from[newer], to[newer]]).or_default();
                *count = count.saturating_add(weights.get(row).count);
            }
        }
        Ok(())
    }

    /// A row for each leaf, in the order of `sums`.
    pub(crate) fn leaves(&self) -> RecordBatch {
        self.leaves.to_batch()
    }
}
