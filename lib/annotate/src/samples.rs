//! Sums the samples at each distinct leaf.

use anyhow::Result;
use arrow_array::types::UInt64Type;
use foldhash::HashMap;
use perfpipe_analysis::GrandTotal;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::{Addresses, Losses, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet, numbers_of, with_columns};
use twox_hash::XxHash3_64;

use crate::callees::CallStacks;

/// The names are kept for the samples whose code cannot be read.
const KEYS: [&str; 16] = [
    EVENT, DSO, DSO_PATH, BUILD_ID, FILE_ID, DSO_OFFSET, IP, ADDRESS, SYM, SYM_OFFSET, SYM_SIZE,
    FUNC, FILE, LINE, LANGUAGE, INLINED,
];

/// The weights of a samples table, by event and leaf.
pub struct Samples {
    leaves: RowSet,
    /// The weight and the losses of each leaf. The ends of branches and the frames of
    /// stacks are leaves without any.
    pub(crate) sums: Vec<Option<(Weight, Losses)>>,
    /// With branch records: the number of samples that have each fall-through range. The key is the
    /// event's id in `events`, and the leaves of the range's first instruction, its last
    /// instruction, and the jump's target.
    pub(crate) fall_throughs: Option<HashMap<[u32; 4], i64>>,
    pub(crate) events: Strings,
    /// With stacks. Their events are ids in `events`, plus one so that null is 0.
    pub(crate) stacks: Option<CallStacks>,
    /// The `dso` of the only object that is to be opened, if one function is all that is wanted.
    pub only_object: Option<String>,
    grand_total: GrandTotal,
    pub(crate) has_unsampled: bool,
    /// A hash of the sampled addresses and their periods. It is a sum, so it does not depend on how
    /// rows are ordered or merged.
    checksum: u64,
}

impl Default for Samples {
    fn default() -> Self {
        let leaves = RowSet::new(KEYS).expect("the keys fit");
        Self {
            leaves,
            sums: Vec::new(),
            fall_throughs: None,
            events: Strings::default(),
            stacks: None,
            only_object: None,
            grand_total: GrandTotal::default(),
            has_unsampled: false,
            checksum: 0,
        }
    }
}

impl Samples {
    /// The columns that [`Self::add`] reads.
    pub fn columns() -> Vec<String> {
        KEYS.into_iter().chain(WEIGHTS).chain([BRANCHES, STACK]).map(str::to_owned).collect()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        // `ip` differs in every process, so it counts only for a sample that has no offset.
        let [ips, offsets] = [IP, DSO_OFFSET].map(|name| Addresses::new(batch, name));
        let ip = |&row: &usize| ips.get(row).filter(|_| offsets.get(row).is_none());
        let ips = numbers_of::<UInt64Type, _>(&Vec::from_iter(0..batch.num_rows()), ip);
        let leaves = self.leaves.intern(&with_columns(batch, [(IP, ips)]))?;

        if let Some(branches) = Branches::new(batch) {
            self.add_fall_throughs(batch, &branches)?;
        }
        if batch.column_by_name(STACK).is_some() {
            let event = Text::new(batch, EVENT).ids(&mut self.events);
            let stacks = self.stacks.get_or_insert_default();
            stacks.add(batch, &mut self.leaves, |row| event(row).wrapping_add(1) as usize)?;
        }
        self.sums.resize(self.leaves.len(), Default::default());
        self.grand_total.add(batch)?;
        self.has_unsampled |= batch.column_by_name(UNSAMPLED).is_some();
        let (weights, addresses) = (Weights::new(batch), Addresses::new(batch, ADDRESS));
        for (row, leaf) in leaves.into_iter().enumerate() {
            let (weight, sum) =
                (weights.get(row), self.sums[leaf as usize].get_or_insert_default());
            sum.0 += weight;
            sum.1 += weights.losses(row);
            // An offset and an address agree in where they lie in their page.
            let position = offsets.get(row).or(addresses.get(row)).unwrap_or(0) % 4096;
            self.checksum =
                self.checksum.wrapping_add(mixed(position).wrapping_mul(weight.period as u64));
        }
        Ok(())
    }

    fn add_fall_throughs(&mut self, batch: &RecordBatch, branches: &Branches) -> Result<()> {
        let [from, to] = branches.ends();
        let (from, to) = (self.leaves.intern(from)?, self.leaves.intern(to)?);
        let (event, weights) = (Text::new(batch, EVENT).ids(&mut self.events), Weights::new(batch));
        let fall_throughs = self.fall_throughs.get_or_insert_default();
        for row in 0..batch.num_rows() {
            for pair in branches.get(row).windows(2) {
                let (newer, older) = (pair[0] as usize, pair[1] as usize);
                let count = fall_throughs
                    .entry([event(row), to[older], from[newer], to[newer]])
                    .or_default();
                *count = count.saturating_add(weights.get(row).count);
            }
        }
        Ok(())
    }

    /// The column `samples_id`, which tells the tables of different recordings apart.
    pub(crate) fn id(&self) -> String {
        format!("s{:016x}", self.checksum)
    }

    /// A row for each leaf, in the order of `sums`.
    pub(crate) fn leaves(&self) -> RecordBatch {
        self.leaves.to_batch()
    }
}

fn mixed(number: u64) -> u64 {
    XxHash3_64::oneshot(&number.to_le_bytes())
}
