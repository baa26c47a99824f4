//! Counts the distinct values of a key in each group.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, UInt32Array};
use foldhash::HashSet;
use perfpipe_table::columns::{BUILD_ID, CODE_PAGE, DATA_PAGE, DSO_PATH, PID};
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, Value, Values, with_columns};

use crate::aggregate::group::Grouper;

/// A column that no key can name.
const GROUP: &str = "\0group";

pub(super) struct DistinctCount {
    pub key: String,
    values: Grouper,
    /// Pairs of a group and a value.
    seen: HashSet<(u32, u32)>,
}

impl DistinctCount {
    pub fn new(key: &str, time_quantum: Option<i64>) -> Result<Self> {
        // An address means nothing without its file, or its process.
        let scope: &[&str] = match key {
            CODE_PAGE => &[DSO_PATH, BUILD_ID],
            DATA_PAGE => &[PID],
            _ => &[],
        };
        let keys: Vec<String> = [key].iter().chain(scope).map(|&it| it.to_owned()).collect();
        let values = Grouper::new(&keys, time_quantum)?;
        Ok(Self { key: key.to_owned(), values, seen: HashSet::default() })
    }

    pub fn add(&mut self, batch: &RecordBatch, groups: &[u32]) -> Result<()> {
        // A key of branches makes many rows of one, and each takes the group along.
        let groups: ArrayRef = Arc::new(UInt32Array::from(groups.to_vec()));
        let units = self.values.expand_branches(&with_columns(batch, [(GROUP, groups)]))?;
        let (groups, weights) = (units[GROUP].as_primitive::<UInt32Type>(), Weights::new(&units));
        let pairs = groups.values().iter().copied().zip(self.values.rows(&units)?).enumerate();
        let sampled = pairs.filter(|(row, _)| !weights.get(*row).is_zero());
        self.seen.extend(sampled.map(|(_, pair)| pair));
        Ok(())
    }

    /// For each group, how many values it has. As in SQL, a null is none.
    pub fn counts(&self, groups: usize) -> Result<Vec<i64>> {
        let values = Values::new(&self.key, self.values.all().column(0))?;
        let mut counts = vec![0; groups];
        for &(group, value) in &self.seen {
            counts[group as usize] += i64::from(values.get(value as usize) != Value::Null);
        }
        Ok(counts)
    }
}
