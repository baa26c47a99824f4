//! Compares two sets of runs by name: the work of `pdiff`.

mod gate;
mod names;
mod output;
mod variance;
mod work;

use anyhow::{Result, ensure};
use perfpipe_calltree::Stacks;
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::{Losses, Text, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch, with_columns};

use self::names::StableNames;
use self::variance::Variance;
use self::work::Work;
use crate::aggregate::children::Children;
use crate::aggregate::group::Grouper;
use crate::aggregate::kept::KeptStacks;
use crate::calls::labels::NAMING;
use crate::events::GrandTotal;
use crate::keys::{columns_for, names_files};
use crate::reshape::with_fields;

/// What to compare by. Keys are as [`crate::keys::resolve`] gives them.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub keys: Vec<String>,
    /// Compares each key's weight with that of its callees.
    pub children: bool,
    /// Keeps a row for each distinct stack of names.
    pub stacks: bool,
    /// Compares shares of each run, in place of periods.
    pub normalize: bool,
    /// The event or the column that gives each run's amount of work, by which it is divided.
    pub per: Option<String>,
    /// Whether the rows are those of `pstat`.
    pub is_of_counts: bool,
}

/// Which set of runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// Every column that a comparison by these keys may need.
pub fn diff_columns<'a>(keys: impl IntoIterator<Item = &'a str>, with_stacks: bool) -> Vec<String> {
    columns_for(
        keys.into_iter().chain([STACK, STACK_TRUNCATED].into_iter().filter(|_| with_stacks)),
    )
}

/// What the runs of one side gave one row.
#[derive(Clone, Copy, Default)]
struct SideSums {
    count: f64,
    period: f64,
    /// Of the periods, or of the shares if those are compared.
    variance: Variance,
}

fn means(sides: &[SideSums; 2], runs: [usize; 2]) -> [f64; 2] {
    [0, 1].map(|side| sides[side].variance.mean(runs[side]))
}

/// Rows of some sort, with their weights in the run at hand and their sums on both sides.
#[derive(Default)]
struct RowSums {
    run: Vec<Weight>,
    sides: Vec<[SideSums; 2]>,
}

impl RowSums {
    fn add(&mut self, row: u32, weight: Weight) {
        self.run.resize(self.run.len().max(row as usize + 1), Weight::default());
        self.run[row as usize] += weight;
    }

    /// Periods are divided by the `work`. `scale` gives what a row's is divided by besides, for its variance.
    fn end_run(&mut self, side: Side, work: f64, scale: impl Fn(u32) -> f64) {
        self.sides.resize(self.sides.len().max(self.run.len()), Default::default());
        for (row, weight) in (0..).zip(self.run.drain(..)).filter(|(_, weight)| !weight.is_zero()) {
            let sums = &mut self.sides[row as usize][side as usize];
            sums.count += weight.count as f64;
            sums.period += weight.period as f64 / work;
            sums.variance.add(weight.period as f64 / work / scale(row));
        }
    }
}

/// Takes one run after another.
pub struct Diff {
    comparison: Comparison,
    grouper: Grouper,
    grand_total: GrandTotal,
    units: EventUnits,
    children: Children,
    kept: KeptStacks,
    events: RowSums,
    groups: RowSums,
    stacks: RowSums,
    event_names: Strings,
    /// The event of each group.
    group_events: Vec<u32>,
    runs: [usize; 2],
    names: StableNames,
    /// The run at hand, if its source files must all be known before its rows can be matched.
    waiting: Option<Vec<RecordBatch>>,
    /// For each event, the losses of the run at hand.
    losses: Vec<Losses>,
    /// For each event, the unsampled period, and that together with the sampled one.
    unsampled: RowSums,
    counted: RowSums,
    /// For each event, the greatest part of its samples that a run lost.
    worst_losses: Vec<f64>,
    lost: i64,
    work: Option<Work>,
}

impl Diff {
    pub fn new(comparison: Comparison) -> Result<Self> {
        Ok(Self {
            grouper: Grouper::new(&comparison.keys, None)?,
            waiting: comparison.keys.iter().any(|key| names_files(key)).then(Vec::new),
            names: StableNames::new()?,
            losses: Vec::new(),
            unsampled: RowSums::default(),
            counted: RowSums::default(),
            worst_losses: Vec::new(),
            work: comparison.per.clone().map(Work::new),
            comparison,
            grand_total: GrandTotal::default(),
            units: EventUnits::default(),
            children: Children::default(),
            kept: KeptStacks::default(),
            events: RowSums::default(),
            groups: RowSums::default(),
            stacks: RowSums::default(),
            event_names: Strings::default(),
            group_events: Vec::new(),
            runs: [0; 2],
            lost: 0,
        })
    }

    /// Adds rows of the run at hand.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let without_work = self.work.as_mut().map(|work| work.take_from(batch)).transpose()?;
        let batch = without_work.as_ref().unwrap_or(batch);
        match &mut self.waiting {
            Some(waiting) => waiting.push(batch.clone()),
            None => self.sum_batch(batch)?,
        }
        Ok(())
    }

    fn sum_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.grouper.expand_branches(&self.names.apply(batch))?;
        self.grand_total.add(&batch)?;
        self.units.add(&batch)?;
        let (groups, weights) = (self.grouper.rows(&batch)?, Weights::new(&batch));
        if self.comparison.children {
            self.children.add(&batch, &groups, &mut self.grouper)?;
        }
        let new: Vec<u32> = (self.group_events.len() as u32..self.grouper.len() as u32).collect();
        let table = self.grouper.table(&new);
        let event = |row| Text::new(&table, EVENT).get(row).unwrap_or(crate::UNKNOWN);
        self.group_events.extend((0..new.len()).map(|row| self.event_names.intern(event(row))));
        self.losses.resize(self.event_names.len(), Losses::default());
        for (row, &group) in groups.iter().enumerate() {
            let event = self.group_events[group as usize];
            self.losses[event as usize] += weights.losses(row);
            self.events.add(event, weights.get(row));
            self.groups.add(group, weights.get(row));
        }
        if self.comparison.stacks {
            let named = |it: Stacks| with_fields(&it, &NAMING);
            let named = Stacks::new(&batch).map(named).transpose()?.map(|stacks| (STACK, stacks));
            self.kept.add(&with_columns(&batch, named), &groups)?;
        }
        Ok(())
    }

    /// Counts the rows since the last call as one run of a side.
    pub fn end_run(&mut self, side: Side) -> Result<()> {
        let waiting = self.waiting.as_mut().map(std::mem::take).unwrap_or_default();
        self.names.match_files(&waiting);
        waiting.iter().try_for_each(|batch| self.sum_batch(batch))?;
        ensure!(
            self.events.run.iter().any(|weight| !weight.is_zero()),
            match self.comparison.is_of_counts {
                true => "it counted nothing, as when the machine lacks the event; count task-clock",
                false =>
                    "it has no samples, and would count as a run that cost nothing; record it again",
            }
        );
        if self.comparison.children {
            self.children.coverage.check()?;
            self.groups.run = self.children.take_weights();
        }
        let work = self.work.as_mut().map_or(Ok(1.0), Work::end_run)?;
        self.end_losses();
        self.stacks.run = self.kept.take_weights();
        let totals = self.events.run.clone();
        let of_event = |event: u32| match self.comparison.normalize {
            true => totals[event as usize].period.max(1) as f64,
            false => 1.0,
        };
        let of_group = |group: u32| of_event(self.group_events[group as usize]);
        self.events.end_run(side, work, |_| 1.0);
        self.unsampled.end_run(side, work, of_event);
        self.counted.end_run(side, work, |_| 1.0);
        self.groups.end_run(side, work, of_group);
        self.stacks.end_run(side, work, |stack| of_group(self.kept.group(stack)));
        self.runs[side as usize] += 1;
        Ok(())
    }

    fn end_losses(&mut self) {
        self.events.run.resize(self.losses.len(), Weight::default());
        self.worst_losses.resize(self.losses.len(), 0.0);
        for (event, losses) in self.losses.iter_mut().enumerate() {
            let Losses { lost, unsampled } = std::mem::take(losses);
            let part = lost as f64 / self.events.run[event].count.max(1) as f64;
            self.worst_losses[event] = self.worst_losses[event].max(part);
            let unsampled = Weight { count: 0, period: unsampled };
            self.unsampled.add(event as u32, unsampled);
            self.counted.add(event as u32, [self.events.run[event], unsampled].into_iter().sum());
            self.lost += lost;
        }
    }

    /// The samples that all runs together lost.
    pub fn lost(&self) -> i64 {
        self.lost
    }
}
