//! Turns the sums into the rows of a report, heaviest first.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, TimestampMicrosecondArray};
use perfpipe_table::columns::*;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::{Int64s, Text, Weight};
use perfpipe_table::{RecordBatch, batch_of, named_columns, numbers_of, with_columns};

use super::histogram::Histogram;
use super::kept::{KeptStacks, Sums};
use crate::RowOrder;
use crate::events::percent;

/// A row of the output: the sum of a group, or one of its stacks.
#[derive(Clone, Copy)]
struct Row {
    group: u32,
    stack: Option<u32>,
}

/// What is known about each group once all rows are in.
struct Totals {
    /// The period of the group's event.
    event_periods: Vec<i64>,
    distinct: Vec<Vec<i64>>,
    /// Empty unless children are summed.
    inclusive: Vec<Weight>,
}

impl Totals {
    fn inclusive(&self, group: usize) -> Weight {
        self.inclusive.get(group).copied().unwrap_or_default()
    }
}

impl Histogram {
    /// Gives `emit` the report of the rows so far, in one batch or more.
    pub fn finish(&self, mut emit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.children.iter().try_for_each(|children| children.coverage.check())?;
        let keys = self.grouper.all();
        let distinct = self.distinct.iter().map(|it| it.counts(self.sums.len()));
        let totals = Totals {
            event_periods: self.event_periods(&keys),
            distinct: distinct.collect::<Result<_>>()?,
            inclusive: self.inclusive(),
        };
        let rows = self.rows(&self.order(&keys, &totals)?);
        let none = KeptStacks::default();
        let mut batches = self.stacks.as_ref().unwrap_or(&none).batches(&rows);
        batches.try_for_each(|rows| emit(self.batch(rows, &totals)))
    }

    fn inclusive(&self) -> Vec<Weight> {
        let groups = 0..self.sums.len();
        match (&self.children, &self.callees) {
            (Some(_), Some(callees)) => {
                let own = |it: usize| [self.sums[it].weight, callees[it]].into_iter().sum();
                let inner = self.nests.as_ref().map(|nests| nests.inner_weights(groups.len(), own));
                let with_inner = |it| inner.iter().map(|all| all[it]).chain([own(it)]).sum();
                groups.map(with_inner).collect()
            }
            (Some(children), None) => groups.map(|group| children.weight(group)).collect(),
            (None, _) => Vec::new(),
        }
    }

    fn called(&self, group: usize) -> Weight {
        self.callees.as_ref().map_or(Weight::default(), |callees| callees[group])
    }

    /// As in pprof, shares are of the periods without their signs.
    fn event_periods(&self, keys: &RecordBatch) -> Vec<i64> {
        let events = Text::new(keys, EVENT);
        let event = |group| events.key(group).map_or(0, |key| key + 1);
        let mut periods = vec![0; events.dictionary().count() + 1];
        for (group, sums) in self.sums.iter().enumerate() {
            let negative = self.negative.get(group).copied().unwrap_or(0);
            periods[event(group)] += sums.weight.period - negative - negative;
        }
        (0..self.sums.len()).map(|group| periods[event(group)]).collect()
    }

    /// The groups by event, then heaviest first, then by key. Those without any weight are left
    /// out, unless all are so, as in a listing of code that was not sampled.
    fn order(&self, keys: &RecordBatch, totals: &Totals) -> Result<Vec<usize>> {
        let by_event = RowOrder::new(keys, [EVENT])?;
        let by_key = RowOrder::new(keys, named_columns(keys).map(|(name, _)| name))?;
        let weight = |it: usize| {
            (totals.inclusive(it).period, self.sums[it].weight.period, self.called(it).period)
        };
        let weighs = |&it: &usize| {
            self.sums[it] != Sums::default()
                || !totals.inclusive(it).is_zero()
                || !self.called(it).is_zero()
        };
        let mut groups: Vec<usize> = (0..self.sums.len()).filter(weighs).collect();
        if groups.is_empty() {
            groups.extend(0..self.sums.len());
        }
        groups.sort_unstable_by(|&a, &b| {
            let by_weight = weight(b).cmp(&weight(a));
            by_event.compare(a, b).then(by_weight).then_with(|| by_key.compare(a, b))
        });
        Ok(groups)
    }

    fn rows(&self, groups: &[usize]) -> Vec<Row> {
        let totals = groups.iter().map(|&group| Row { group: group as u32, stack: None });
        let Some(stacks) = &self.stacks else { return totals.collect() };
        // What does not add cannot be divided among the stacks, so each key gets a summary row.
        let has_summaries = self.children.is_some() || !self.distinct.is_empty();
        let mut ranks = vec![NONE; self.sums.len()];
        (0..).zip(groups).for_each(|(rank, &group)| ranks[group] = rank);
        let summaries = (0..groups.len() as u32).filter(|_| has_summaries).map(|rank| (rank, None));
        let kept = (0..).zip(&stacks.sums).map(|(stack, sums)| {
            (ranks[stacks.group(stack) as usize], Some((Reverse(sums.weight.period), stack)))
        });
        let mut rows: Vec<_> = summaries.chain(kept).collect();
        rows.retain(|&(rank, _)| rank != NONE);
        rows.sort_unstable();
        let row = |(rank, stack): (u32, Option<(_, u32)>)| Row {
            group: groups[rank as usize] as u32,
            stack: stack.map(|it| it.1),
        };
        rows.into_iter().map(row).collect()
    }

    fn batch(&self, rows: &[Row], totals: &Totals) -> RecordBatch {
        let own = |row: &Row| match (&self.stacks, row.stack) {
            (Some(stacks), Some(stack)) => stacks.sums[stack as usize],
            (Some(_), None) => Sums::default(),
            (None, _) => self.sums[row.group as usize],
        };
        // Gathered once, because each is a cache miss.
        let own: Vec<Sums> = rows.iter().map(own).collect();
        let overheads = rows
            .iter()
            .zip(&own)
            .map(|(row, own)| percent(own.weight.period, totals.event_periods[row.group as usize]));
        let summarised = |row: &Row| row.stack.is_none().then_some(row.group as usize);
        let inclusive =
            |row: &Row| summarised(row).map_or(Weight::default(), |it| totals.inclusive(it));
        let sums = |value: &dyn Fn(&Row) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(value)))
        };
        let inclusive_overheads = rows
            .iter()
            .map(|row| percent(inclusive(row).period, totals.event_periods[row.group as usize]));

        let keys = self.grouper.table(&rows.iter().map(|row| row.group).collect::<Vec<_>>());
        let (keys, started) = self.on_the_clock(keys);
        let names: Vec<_> = self.distinct.iter().map(|it| format!("distinct_{}", it.key)).collect();
        let mut columns: Vec<(&str, ArrayRef)> = named_columns(&keys).collect();
        columns.extend([
            (COUNT, numbers_of::<Int64Type, _>(&own, |it| Some(it.weight.count))),
            (PERIOD, numbers_of::<Int64Type, _>(&own, |it| Some(it.weight.period))),
            (LOST, numbers_of::<Int64Type, _>(&own, |it| Some(it.losses.lost))),
            (OVERHEAD, Arc::new(Float64Array::from_iter_values(overheads))),
        ]);
        if self.children.is_some() {
            columns.extend([
                (CHILDREN_COUNT, sums(&|row| inclusive(row).count)),
                (CHILDREN_PERIOD, sums(&|row| inclusive(row).period)),
                (CHILDREN_OVERHEAD, Arc::new(Float64Array::from_iter_values(inclusive_overheads))),
            ]);
        }
        for (name, counts) in names.iter().zip(&totals.distinct) {
            columns.push((name, sums(&|row| summarised(row).map_or(0, |group| counts[group]))));
        }
        if let Some(stacks) = &self.stacks {
            let kept = stacks.columns(rows.iter().map(|row| row.stack));
            for (name, array) in kept.filter(|(name, _)| keys.column_by_name(name).is_none()) {
                columns.push((name, array));
            }
        }
        columns.extend(started.map(|started| (STARTED, started)));
        if self.has_unsampled {
            columns.push((
                UNSAMPLED,
                numbers_of::<Int64Type, _>(&own, |it| Some(it.losses.unsampled)),
            ));
        }
        columns.extend(self.units.column(&keys));
        if self.callees.is_some() {
            columns.extend([
                (CALLEE_COUNT, sums(&|row| self.called(row.group as usize).count)),
                (CALLEE_PERIOD, sums(&|row| self.called(row.group as usize).period)),
            ]);
        }
        batch_of(rows.len(), columns)
    }

    /// The keys with no interval of time before the first, and the moment at which that begins. With
    /// it, the report can be merged with that of another recording.
    fn on_the_clock(&self, keys: RecordBatch) -> (RecordBatch, Option<ArrayRef>) {
        let clock = self.clock.filter(|_| keys.column_by_name(TIME).is_some());
        let Some(((clock, quantum), origin)) = clock.and_then(|it| Some((it, it.0.origin()?)))
        else {
            return (keys, None);
        };
        let shift = clock.lead().saturating_add((-clock.lead()).rem_euclid(quantum));
        let (times, rows) = (Int64s::new(&keys, TIME), keys.num_rows());
        let times = (0..rows).map(|row| Some(times.get(row)?.saturating_add(shift)));
        let times: ArrayRef = Arc::new(Int64Array::from_iter(times));
        let started = TimestampMicrosecondArray::from_value(origin - shift / 1000, rows);
        (with_columns(&keys, [(TIME, times)]), Some(Arc::new(started.with_timezone("UTC"))))
    }
}
