//! Turns the sums of both sides into the rows of a diff, greatest change first.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_table::columns::*;
use perfpipe_table::{RecordBatch, batch_of, named_columns, numbers_of, with_columns};

use super::variance::is_significant;
use super::{Diff, SideSums, means};
use crate::RowOrder;
use crate::events::list;
use crate::reshape::renamed;

#[derive(Clone, Copy)]
struct Row {
    group: u32,
    stack: Option<u32>,
    sides: [SideSums; 2],
    delta: Option<f64>,
}

impl Diff {
    /// A row for each group, and for each stack if they are kept.
    fn rows(&self) -> Vec<Row> {
        let row = |group, stack, sides: &[SideSums; 2]| {
            let is_sampled = sides.iter().any(|sums| sums.count != 0.0 || sums.period != 0.0);
            is_sampled.then(|| Row { group, stack, sides: *sides, delta: self.delta(group, sides) })
        };
        let groups = (0..).zip(&self.groups.sides).filter_map(|(group, it)| row(group, None, it));
        let stacks = (0..).zip(&self.stacks.sides);
        let stacks = stacks.filter_map(|(stack, it)| row(self.kept.group(stack), Some(stack), it));
        groups.chain(stacks).collect()
    }

    /// Gives `emit` the diff, in one batch or more.
    pub fn finish(self, mut emit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        self.check_events()?;
        let (mut rows, keys) = (self.rows(), self.grouper.all());
        rows.retain(|row| {
            row.stack.is_some() || !self.comparison.stacks || self.comparison.children
        });

        let by_event = RowOrder::new(&keys, [EVENT])?;
        let by_key = RowOrder::new(&keys, &self.comparison.keys)?;
        let size = |row: &Row| row.delta.unwrap_or(0.0).abs();
        rows.sort_by(|a, b| {
            let (first, second) = (a.group as usize, b.group as usize);
            by_event
                .compare(first, second)
                .then(size(b).total_cmp(&size(a)))
                .then_with(|| by_key.compare(first, second))
        });
        let factors = self.factors(&rows);
        self.kept.batches(&rows).try_for_each(|rows| emit(self.batch(rows, &factors)))
    }

    /// What the periods of each event are multiplied by. They are whole numbers, and a cost per unit of
    /// work can be too small for that.
    fn factors(&self, rows: &[Row]) -> Vec<f64> {
        const LEAST_TOTAL: f64 = 10_000.0;
        let mut factors = vec![1.0; self.events.sides.len()];
        let Some(work) = &self.comparison.per else { return factors };
        let has_fraction = |row: &&Row| {
            self.mean_periods(row.group, &row.sides).iter().any(|it| it.fract() != 0.0)
        };
        for row in rows.iter().filter(has_fraction) {
            let totals = self.mean_periods(row.group, self.totals(row.group)).map(f64::abs);
            let least = totals.into_iter().filter(|&it| it > 0.0).fold(LEAST_TOTAL, f64::min);
            factors[self.group_events[row.group as usize] as usize] =
                10_f64.powf((LEAST_TOTAL / least).log10().ceil());
        }
        for (event, factor) in (0..).zip(&factors).filter(|it| *it.1 > 1.0) {
            log::warn!("the figures of {} are per {factor} {work}", self.event_names.get(event));
        }
        factors
    }

    fn mean_periods(&self, group: u32, sides: &[SideSums; 2]) -> [f64; 2] {
        let runs = self.runs_of(group);
        [0, 1].map(|side| sides[side].period / runs[side].max(1) as f64)
    }

    fn check_events(&self) -> Result<()> {
        let of_side = |side: usize| -> Vec<&str> {
            let sampled = (0..).zip(&self.events.sides).filter(|(_, it)| it[side].period != 0.0);
            sampled.map(|(event, _)| self.event_names.get(event)).collect()
        };
        let (before, after) = (of_side(0), of_side(1));
        ensure!(
            before.iter().any(|event| after.contains(event)),
            "the sides have no event in common: before has {}, and after {}; record both alike",
            list(&before),
            list(&after)
        );
        let lone =
            before.iter().chain(&after).filter(|it| !before.contains(it) || !after.contains(it));
        // A count of 0 is a result.
        lone.filter(|_| !self.comparison.is_of_counts)
            .for_each(|event| log::warn!("only one side has samples of {event}"));
        Ok(())
    }

    fn totals(&self, group: u32) -> &[SideSums; 2] {
        &self.events.sides[self.group_events[group as usize] as usize]
    }

    /// The runs that measured a group's event. A profile without samples of it has measured 0, but
    /// a count that is missing is unknown.
    fn runs_of(&self, group: u32) -> [usize; 2] {
        match self.comparison.is_of_counts {
            true => self.totals(group).map(|sums| sums.variance.runs()),
            false => self.runs,
        }
    }

    /// The means of the totals, in the unit in which rows are compared.
    pub(super) fn compared_totals(&self, totals: &[SideSums; 2], runs: [usize; 2]) -> [f64; 2] {
        if self.comparison.normalize { [1.0; 2] } else { means(totals, runs) }
    }

    fn delta(&self, group: u32, sides: &[SideSums; 2]) -> Option<f64> {
        let (totals, runs) = (self.totals(group), self.runs_of(group));
        let ([before, after], [total, _]) =
            (means(sides, runs), self.compared_totals(totals, runs));
        (totals[0].period != 0.0 && runs[1] > 0).then(|| 100.0 * (after - before) / total)
    }

    fn batch(&self, rows: &[Row], factors: &[f64]) -> RecordBatch {
        let factor = |row: &Row| factors[self.group_events[row.group as usize] as usize];
        let mean = |side: usize, sum: &dyn Fn(&Row) -> f64| {
            numbers_of::<Int64Type, _>(rows, |row| {
                let runs = self.runs_of(row.group)[side];
                (runs > 0).then(|| (factor(row) * sum(row) / runs as f64).round() as i64)
            })
        };
        let flags = |flag: &dyn Fn(&Row) -> Option<bool>| -> ArrayRef {
            Arc::new(BooleanArray::from_iter(rows.iter().map(flag)))
        };
        let test = |sides: &[SideSums; 2], runs, [before, after]: [f64; 2]| {
            is_significant(sides.map(|sums| sums.variance), runs, (before + after) / 2.0)
        };
        let of_row = |row: &Row| {
            let runs = self.runs_of(row.group);
            test(&row.sides, runs, self.compared_totals(self.totals(row.group), runs))
        };
        let of_total = |row: &Row| {
            let (totals, runs) = (self.totals(row.group), self.runs_of(row.group));
            test(totals, runs, means(totals, runs))
        };

        let keys = self.grouper.table(&rows.iter().map(|row| row.group).collect::<Vec<_>>());
        let mut columns: Vec<(&str, ArrayRef)> = named_columns(&keys).collect();
        columns.extend([
            (BEFORE_COUNT, mean(0, &|row| row.sides[0].count)),
            (BEFORE_PERIOD, mean(0, &|row| row.sides[0].period)),
            (AFTER_COUNT, mean(1, &|row| row.sides[1].count)),
            (AFTER_PERIOD, mean(1, &|row| row.sides[1].period)),
            (DELTA, numbers_of::<Float64Type, _>(rows, |row| row.delta)),
            (SIGNIFICANT, flags(&of_row)),
            (BEFORE_TOTAL, mean(0, &|row| self.totals(row.group)[0].period)),
            (AFTER_TOTAL, mean(1, &|row| self.totals(row.group)[1].period)),
            (TOTAL_SIGNIFICANT, flags(&of_total)),
        ]);
        if self.comparison.children {
            columns.push((CHILDREN_ROW, flags(&|row| Some(row.stack.is_none()))));
        }
        if self.comparison.stacks {
            let kept = self.kept.columns(rows.iter().map(|row| row.stack));
            for (name, array) in
                kept.filter(|it| it.0 != STACK_FAULT && keys.column_by_name(it.0).is_none())
            {
                columns.push((name, array));
            }
        }
        if self.unsampled.sides.iter().flatten().any(|sums| sums.period != 0.0) {
            let sides =
                |row: &Row| self.unsampled.sides[self.group_events[row.group as usize] as usize];
            columns.push((BEFORE_UNSAMPLED, mean(0, &|row| sides(row)[0].period)));
            columns.push((AFTER_UNSAMPLED, mean(1, &|row| sides(row)[1].period)));
        }
        columns.extend(self.units.column(&keys));
        // As with folded stacks, the event's name states the factor.
        let with_factor = |name: &str| {
            let event = (0..).zip(factors).find(|it| self.event_names.get(it.0) == name);
            let factor = event.filter(|it| *it.1 > 1.0).map(|it| format!(":x{}", it.1));
            Cow::Owned(format!("{name}{}", factor.unwrap_or_default()))
        };
        let events = keys.column_by_name(EVENT).and_then(|it| renamed(it, with_factor));
        with_columns(&batch_of(rows.len(), columns), events.map(|it| (EVENT, it)))
    }
}
