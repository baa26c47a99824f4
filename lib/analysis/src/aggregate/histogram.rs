//! Sums weights by key: the work of `pagg`.

use anyhow::Result;
use perfpipe_table::columns::{CALLEE_COUNT, CALLEE_PERIOD, STARTED, TIME, UNSAMPLED};
use perfpipe_table::view::{Int64s, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch};

use super::children::Children;
use super::distinct::DistinctCount;
use super::group::Grouper;
use super::kept::{KeptStacks, Sums};
use super::loops::LoopNests;
use super::weigh::weighed_by;
use crate::clock::CommonClock;
use crate::events::GrandTotal;
use crate::waits::split_into_intervals;

/// What to sum by, and what to add to the sums. Keys are as [`crate::keys::resolve`] gives them.
#[derive(Clone, Debug, Default)]
pub struct Aggregation {
    pub keys: Vec<String>,
    /// Also credit each key that is anywhere in a sample's stack, once.
    pub children: bool,
    /// Sum `callee_count` and `callee_period`. With `children`, they take the place of stacks.
    pub callees: bool,
    /// Keep a row for each distinct stack.
    pub stacks: bool,
    /// Keys whose distinct values are counted.
    pub distinct: Vec<String>,
    /// The key `time` is rounded down to a multiple of this many nanoseconds.
    pub time_quantum: Option<i64>,
    /// Whether the rows are samples, so that a wait can reach into several of those intervals.
    pub splits_waits: bool,
    /// What those intervals are counted on, unless `started` is a key too.
    pub clock: CommonClock,
    /// A column of whole numbers that stands in for each sample's period.
    pub weigh_by: Option<String>,
}

/// The sums so far. Its memory follows the distinct keys and stacks, not the rows.
pub struct Histogram {
    pub(super) grouper: Grouper,
    grand_total: GrandTotal,
    pub(super) sums: Vec<Sums>,
    /// For each group, the sum of its negative periods. Empty in most profiles.
    pub(super) negative: Vec<i64>,
    pub(super) has_unsampled: bool,
    /// With the length of an interval, if recordings are put on one clock.
    pub(super) clock: Option<(CommonClock, i64)>,
    pub(super) children: Option<Children>,
    /// For each group, the weight of what its instructions called.
    pub(super) callees: Option<Vec<Weight>>,
    /// With `callees` and `children`, a loop includes those within it.
    pub(super) nests: Option<LoopNests>,
    pub(super) stacks: Option<KeptStacks>,
    pub(super) distinct: Vec<DistinctCount>,
    weigh_by: Option<String>,
    /// The length of the intervals into which waits are split, if they are.
    wait_quantum: Option<i64>,
    pub(super) units: EventUnits,
}

impl Histogram {
    pub fn new(aggregation: &Aggregation) -> Result<Self> {
        let quantum = aggregation.time_quantum;
        let distinct = aggregation.distinct.iter().map(|key| DistinctCount::new(key, quantum));
        let has = |name| aggregation.keys.iter().chain(&aggregation.distinct).any(|it| it == name);
        let aligned =
            quantum.filter(|_| has(TIME) && !aggregation.keys.iter().any(|it| it == STARTED));
        Ok(Self {
            negative: Vec::new(),
            has_unsampled: false,
            units: EventUnits::default(),
            clock: aligned.map(|quantum| (aggregation.clock, quantum)),
            grouper: Grouper::new(&aggregation.keys, quantum)?,
            grand_total: GrandTotal::default(),
            sums: Vec::new(),
            children: aggregation.children.then(Children::default),
            callees: aggregation.callees.then(Vec::new),
            nests: LoopNests::new(&aggregation.keys)?
                .filter(|_| aggregation.callees && aggregation.children),
            stacks: aggregation.stacks.then(KeptStacks::with_lists),
            distinct: distinct.collect::<Result<_>>()?,
            weigh_by: aggregation.weigh_by.clone(),
            wait_quantum: quantum.filter(|_| aggregation.splits_waits && has(TIME)),
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let aligned = self.clock.as_mut().map(|(clock, _)| clock.align(batch));
        let batch = aligned.as_ref().unwrap_or(batch);
        match self.wait_quantum {
            Some(quantum) => split_into_intervals(batch, quantum, |parts| self.add_rows(parts)),
            None => self.add_rows(batch),
        }
    }

    fn add_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.grouper.expand_branches(batch)?;
        let batch = &match &self.weigh_by {
            Some(column) => weighed_by(&batch, column)?,
            None => batch,
        };
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        self.has_unsampled |= batch.column_by_name(UNSAMPLED).is_some();
        let groups = self.grouper.rows(batch)?;
        let weights = Weights::new(batch);
        if let Some(callees) = &mut self.callees {
            callees.resize(self.grouper.len(), Weight::default());
            let columns = [CALLEE_COUNT, CALLEE_PERIOD].map(|it| Int64s::new(batch, it));
            for (row, &group) in groups.iter().enumerate() {
                let [count, period] = columns.each_ref().map(|it| it.get(row).unwrap_or(0));
                callees[group as usize] += Weight { count, period };
            }
            self.nests.iter_mut().try_for_each(|nests| nests.add(batch, &groups))?;
        } else if let Some(children) = &mut self.children {
            children.add(batch, &groups, &mut self.grouper)?;
        }
        self.sums.resize(self.grouper.len(), Sums::default());
        for (row, &group) in groups.iter().enumerate() {
            let sums = Sums { weight: weights.get(row), losses: weights.losses(row) };
            self.sums[group as usize].add(sums);
            if sums.weight.period < 0 {
                self.negative.resize(self.sums.len(), 0);
                self.negative[group as usize] += sums.weight.period;
            }
        }
        if let Some(stacks) = &mut self.stacks {
            stacks.add(batch, &groups)?;
        }
        self.distinct.iter_mut().try_for_each(|distinct| distinct.add(batch, &groups))
    }
}
