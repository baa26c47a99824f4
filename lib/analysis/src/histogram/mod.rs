//! Sums weights by key: the work of `pagg`.

mod distinct;
mod kept;
mod kept_branches;
mod output;
mod weigh;

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{STARTED, TIME, UNSAMPLED};
use perfpipe_table::stack::Stacks;
use perfpipe_table::view::{Losses, Weight, Weights};

use self::distinct::DistinctCount;
pub(crate) use self::kept::KeptStacks;
use self::weigh::weighed_by;
use crate::CommonClock;
use crate::events::GrandTotal;
use crate::group::Grouper;
use crate::health::StackCoverage;

/// What to sum by, and what to add to the sums. Keys are as [`crate::keys::resolve`] gives them.
#[derive(Clone, Debug, Default)]
pub struct Aggregation {
    pub keys: Vec<String>,
    /// Also credit each key that is anywhere in a sample's stack, once.
    pub children: bool,
    /// Keep a row for each distinct stack.
    pub stacks: bool,
    /// Keys whose distinct values are counted.
    pub distinct: Vec<String>,
    /// The key `time` is rounded down to a multiple of this many nanoseconds.
    pub time_quantum: Option<i64>,
    /// What those intervals are counted on, unless `started` is a key too.
    pub clock: CommonClock,
    /// A column of whole numbers that stands in for each sample's period.
    pub weigh_by: Option<String>,
}

/// The sums so far. Its memory follows the distinct keys and stacks, not the rows.
pub struct Histogram {
    grouper: Grouper,
    grand_total: GrandTotal,
    sums: Vec<Sums>,
    /// For each group, the sum of its negative periods. Empty in most profiles.
    negative: Vec<i64>,
    has_unsampled: bool,
    /// With the length of an interval, if recordings are put on one clock.
    clock: Option<(CommonClock, i64)>,
    children: Option<Children>,
    stacks: Option<KeptStacks>,
    distinct: Vec<DistinctCount>,
    weigh_by: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sums {
    weight: Weight,
    losses: Losses,
}

impl Sums {
    #[inline]
    fn add(&mut self, other: Sums) {
        self.weight += other.weight;
        self.losses += other.losses;
    }
}

#[derive(Default)]
pub(crate) struct Children {
    /// For each group, its weight and the number of the last sample that it was credited with.
    groups: Vec<(Weight, u64)>,
    sample: u64,
    pub coverage: StackCoverage,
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
            clock: aligned.map(|quantum| (aggregation.clock, quantum)),
            grouper: Grouper::new(&aggregation.keys, quantum)?,
            grand_total: GrandTotal::default(),
            sums: Vec::new(),
            children: aggregation.children.then(Children::default),
            stacks: aggregation.stacks.then(KeptStacks::with_branches),
            distinct: distinct.collect::<Result<_>>()?,
            weigh_by: aggregation.weigh_by.clone(),
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let aligned = self.clock.as_mut().map(|(clock, _)| clock.align(batch));
        let batch = self.grouper.units(aligned.as_ref().unwrap_or(batch))?;
        let batch = &match &self.weigh_by {
            Some(column) => weighed_by(&batch, column)?,
            None => batch,
        };
        self.grand_total.add(batch)?;
        self.has_unsampled |= batch.column_by_name(UNSAMPLED).is_some();
        let groups = self.grouper.rows(batch)?;
        let weights = Weights::new(batch);
        if let Some(children) = &mut self.children {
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

impl Children {
    /// Credits each of a sample's groups once.
    #[inline]
    pub fn add_sample(&mut self, groups: impl IntoIterator<Item = u32>, weight: Weight) {
        self.sample += 1;
        let sample = self.sample;
        for group in groups {
            if group as usize >= self.groups.len() {
                self.groups.resize(group as usize + 1, Default::default());
            }
            // Whether a function recurs is nothing that a processor can predict.
            let (sum, last) = &mut self.groups[group as usize];
            let mask = -i64::from(std::mem::replace(last, sample) != sample);
            *sum += Weight { count: weight.count & mask, period: weight.period & mask };
        }
    }

    pub fn weight(&self, group: usize) -> Weight {
        self.groups.get(group).map_or(Weight::default(), |&(weight, _)| weight)
    }

    /// The weight of each group since the last call, up to the last that has one.
    pub fn take_weights(&mut self) -> Vec<Weight> {
        self.groups.drain(..).map(|(weight, _)| weight).collect()
    }

    pub fn add(
        &mut self,
        batch: &RecordBatch,
        groups: &[u32],
        grouper: &mut Grouper,
    ) -> Result<()> {
        self.coverage.add(batch);
        let (weights, stacks) = (Weights::new(batch), Stacks::new(batch));
        let mut frames = stacks.as_ref().map(|it| grouper.frames(it.frames())).transpose()?;
        let mut credited = Vec::new();
        for (row, &leaf) in groups.iter().enumerate() {
            credited.push(leaf);
            if let Some((stacks, frames)) = stacks.as_ref().zip(frames.as_mut()) {
                credited.extend(grouper.outer_frames(leaf, stacks.get(row), frames).map(|it| it.1));
            }
            self.add_sample(credited.drain(..), weights.get(row));
        }
        Ok(())
    }
}
