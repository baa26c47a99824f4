//! Turns the tallies of both sides into the rows of a diff, greatest change first.

use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_table::columns::*;
use perfpipe_table::{RecordBatch, Value, Values, batch_of, named_columns, numbers_of};

use super::spread::is_significant;
use super::{Diff, Tally};
use crate::events::list;
use crate::{RowOrder, UNKNOWN};

/// The most that anything grew.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Growth {
    /// The values of the keys, or `the total`, and the event.
    pub what: String,
    /// In percent of the total before.
    pub points: f64,
}

#[derive(Clone, Copy)]
struct Row {
    group: u32,
    stack: Option<u32>,
    tallies: [Tally; 2],
    delta: Option<f64>,
}

impl Diff {
    /// A row for each group, and for each stack if they are kept.
    fn rows(&self) -> Vec<Row> {
        let row = |group, stack, tallies: &[Tally; 2]| {
            let is_sampled = tallies.iter().any(|tally| tally.count != 0.0 || tally.period != 0.0);
            is_sampled.then(|| Row {
                group,
                stack,
                tallies: *tallies,
                delta: self.delta(group, tallies),
            })
        };
        let groups = (0..).zip(&self.groups.tallies).filter_map(|(group, it)| row(group, None, it));
        let stacks = (0..).zip(&self.stacks.tallies);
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
        self.kept.batches(&rows, |row| row.stack).try_for_each(|rows| emit(self.batch(rows)))
    }

    fn check_events(&self) -> Result<()> {
        let of_side = |side: usize| -> Vec<&str> {
            let sampled = (0..).zip(&self.events.tallies).filter(|(_, it)| it[side].period != 0.0);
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
        lone.for_each(|event| log::warn!("only one side has samples of {event}"));
        Ok(())
    }

    fn totals(&self, group: u32) -> &[Tally; 2] {
        &self.events.tallies[self.group_events[group as usize] as usize]
    }

    fn means(&self, tallies: &[Tally; 2]) -> [f64; 2] {
        [0, 1].map(|side| tallies[side].spread.mean(self.runs[side]))
    }

    /// The means of the totals, in the unit in which rows are compared.
    fn wholes(&self, group: u32) -> [f64; 2] {
        if self.comparison.normalize { [1.0; 2] } else { self.means(self.totals(group)) }
    }

    fn delta(&self, group: u32, tallies: &[Tally; 2]) -> Option<f64> {
        let ([before, after], [whole, _]) = (self.means(tallies), self.wholes(group));
        (self.totals(group)[0].period != 0.0).then(|| 100.0 * (after - before) / whole)
    }

    /// The total or the key that grew most.
    pub fn growth(&self) -> Result<Option<Growth>> {
        let (rows, keys) = (self.rows(), &self.grouper.all());
        let totals = (0..).zip(&self.events.tallies).filter(|_| !self.comparison.normalize);
        let mut found: Vec<Growth> = Vec::new();
        for (event, [before, after]) in totals.map(|(event, it)| (event, self.means(it))) {
            let what = format!("the total of {}", self.event_names.get(event));
            found.extend(
                (before != 0.0).then(|| Growth { what, points: 100.0 * (after - before) / before }),
            );
        }
        let deltas = rows
            .iter()
            .filter(|row| row.stack.is_none())
            .filter_map(|row| Some((row.group as usize, row.delta?)));
        if let Some((group, points)) = deltas.max_by(|a, b| a.1.total_cmp(&b.1)) {
            let cell = |(name, array): (&str, ArrayRef)| match Values::new(name, &array)?.get(group)
            {
                Value::Null => Ok(UNKNOWN.to_owned()),
                value => Ok(value.to_string()),
            };
            let cells = named_columns(keys).map(cell).collect::<Result<Vec<_>>>()?;
            found.push(Growth { what: format!("the row `{}`", cells.join(" ")), points });
        }
        Ok(found.into_iter().max_by(|a, b| a.points.total_cmp(&b.points)))
    }

    fn batch(&self, rows: &[Row]) -> RecordBatch {
        let mean = |side: usize, sum: &dyn Fn(&Row) -> f64| {
            numbers_of::<Int64Type, _>(rows, |row| {
                Some((sum(row) / self.runs[side] as f64).round() as i64)
            })
        };
        let flags = |flag: &dyn Fn(&Row) -> Option<bool>| -> ArrayRef {
            Arc::new(BooleanArray::from_iter(rows.iter().map(flag)))
        };
        let test = |tallies: &[Tally; 2], [before, after]: [f64; 2]| {
            is_significant(tallies.map(|tally| tally.spread), self.runs, (before + after) / 2.0)
        };
        let of_total = |row: &Row| test(self.totals(row.group), self.means(self.totals(row.group)));

        let keys = self.grouper.table(&rows.iter().map(|row| row.group).collect::<Vec<_>>());
        let mut columns: Vec<(&str, ArrayRef)> = named_columns(&keys).collect();
        columns.extend([
            (BEFORE_COUNT, mean(0, &|row| row.tallies[0].count)),
            (BEFORE_PERIOD, mean(0, &|row| row.tallies[0].period)),
            (AFTER_COUNT, mean(1, &|row| row.tallies[1].count)),
            (AFTER_PERIOD, mean(1, &|row| row.tallies[1].period)),
            (DELTA, numbers_of::<Float64Type, _>(rows, |row| row.delta)),
            (SIGNIFICANT, flags(&|row| test(&row.tallies, self.wholes(row.group)))),
            (BEFORE_TOTAL, mean(0, &|row| self.totals(row.group)[0].period)),
            (AFTER_TOTAL, mean(1, &|row| self.totals(row.group)[1].period)),
            (TOTAL_SIGNIFICANT, flags(&of_total)),
        ]);
        if self.comparison.stacks && self.comparison.children {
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
        batch_of(rows.len(), columns)
    }
}
