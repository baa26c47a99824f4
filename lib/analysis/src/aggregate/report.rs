//! Gathers any table into the lines of a report: a section per event, heaviest line first.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Flags, Floats, Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{
    EventUnits, RecordBatch, RowSet, Unit, Value, Values, named_columns, with_columns,
};

use super::joined::{are_joined, check_alike, check_lines, without_shares};
use crate::aggregate::group::Grouper;
use crate::events::{GrandTotal, ImpliedTotal};
use crate::{CallGraph, FrameKey, Order, RowOrder, keys};

/// Takes the rows of a table.
pub struct ReportBuilder {
    keys: Vec<String>,
    grand_total: GrandTotal,
    lines: Lines,
    calls: Option<CallGraph>,
    has_unsampled: bool,
    units: EventUnits,
    /// Whether `started` was not asked for as a key, but came along with `time`.
    has_origin: bool,
}

enum Lines {
    /// Each row is a line.
    AsGiven(RowSet, Vec<u32>),
    /// The rows of a key are summed: they are samples, or the stacks of one line.
    Summed(Box<Grouper>, Vec<(String, Sums)>),
}

enum Sums {
    Integer(Vec<i64>),
    Percent(Vec<f64>),
}

/// The lines of a report.
#[non_exhaustive]
pub struct Report {
    pub keys: Vec<String>,
    /// A row for each line, with the keys, the weights, `overhead`, and any other measures.
    pub table: RecordBatch,
    /// The percentage that each line is ranked by: its change, its children or its overhead.
    pub sizes: Vec<f64>,
    pub sections: Vec<Section>,
    pub calls: Option<CallGraph>,
}

/// The lines of one event.
#[non_exhaustive]
pub struct Section {
    pub event: Option<String>,
    pub unit: Option<Unit>,
    /// Rows of the table, heaviest first. Those that only count losses are left out.
    pub rows: Vec<usize>,
    pub weight: Weight,
    pub losses: Losses,
    /// The period that is 100%. It is more than the lines have if some were filtered out.
    pub total: f64,
    is_filtered: bool,
}

impl ReportBuilder {
    /// For a table with these columns. With `trees`, its stacks are kept for drawing.
    pub fn new(columns: &[String], trees: Option<FrameKey>) -> Result<Self> {
        let kind = table_kind(columns);
        let keys = keys::of_lines(columns)?;
        let has_origin = keys::is_time_origin(STARTED, columns);
        let has = |name| columns.iter().any(|column| column == name);
        let others =
            columns.iter().map(String::as_str).filter(|it| is_measure(it) && !WEIGHTS.contains(it));
        let others: Vec<&str> = others.filter(|_| kind != TableKind::Samples).collect();
        let lines = if has(CHILDREN_ROW) || !has(STACK) && !others.is_empty() {
            let names =
                columns.iter().filter(|it| is_measure(it) || *it == EVENT || keys.contains(it));
            Lines::AsGiven(RowSet::new(names)?, Vec::new())
        } else {
            // A diff's totals are the same in all rows of an event, and its verdicts do not add.
            let is_total = |name: &&str| role(name) == Role::EventMeasure;
            let (totals, sums): (Vec<&str>, _) =
                others.into_iter().filter(|it| *it != SIGNIFICANT).partition(is_total);
            let by: Vec<String> =
                keys.iter().cloned().chain(totals.into_iter().map(str::to_owned)).collect();
            Lines::summed(&by, &sums)?
        };
        let inclusive = kind == TableKind::Report && has(CHILDREN_PERIOD);
        let trees = trees.filter(|_| has(STACK) && kind != TableKind::Diff);
        let calls = trees.map(|key| CallGraph::new(key, inclusive));
        Ok(Self {
            keys,
            grand_total: GrandTotal::default(),
            lines,
            calls,
            has_unsampled: false,
            units: EventUnits::default(),
            has_origin,
        })
    }

    /// For any table, whose weights are summed by these keys.
    pub fn by_keys(keys: Vec<String>) -> Result<Self> {
        Self::summing(keys, &[])
    }

    fn summing(keys: Vec<String>, other_measures: &[&str]) -> Result<Self> {
        let lines = Lines::summed(&keys, other_measures)?;
        Ok(Self {
            keys,
            grand_total: GrandTotal::default(),
            lines,
            calls: None,
            has_unsampled: false,
            units: EventUnits::default(),
            has_origin: false,
        })
    }

    /// Says which way the trees will lead, so that a waker's stack can follow the wait's own.
    pub fn set_tree_order(&mut self, order: Order) {
        self.calls.iter_mut().for_each(|calls| calls.order = order);
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = &match &self.lines {
            Lines::Summed(grouper, _) => grouper.expand_branches(batch)?,
            Lines::AsGiven(..) => batch.clone(),
        };
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        check_alike(batch)?;
        self.has_unsampled |= batch.column_by_name(UNSAMPLED).is_some();
        match &mut self.lines {
            Lines::AsGiven(set, rows) => {
                // Where a diff has summary rows, those are the lines.
                let (is_marked, summaries) =
                    (batch.column_by_name(CHILDREN_ROW).is_some(), Flags::new(batch, CHILDREN_ROW));
                let ids = set.intern(batch)?.into_iter().enumerate();
                rows.extend(
                    ids.filter(|&(row, _)| !is_marked || summaries.get(row)).map(|(_, id)| id),
                );
            }
            Lines::Summed(grouper, measures) => {
                let groups = grouper.rows(batch)?;
                if let Some(calls) = &mut self.calls {
                    calls.add(batch, &groups, grouper)?;
                }
                for (name, sums) in measures {
                    sums.add(batch, name, &groups, grouper.len())?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Report> {
        let mut table = self.lines.table(self.has_unsampled);
        check_lines(&table)?;
        if are_joined(&table) {
            // The rows of summed lines keep their places, which are also those in the call graph.
            let rows = without_shares(&table);
            let names = named_columns(&rows).map(|column| column.0);
            let inclusive: Vec<&str> = names.filter(|it| it.starts_with("children_")).collect();
            let mut merged = Self::summing(self.keys.clone(), &inclusive)?;
            merged.add(&rows)?;
            table = merged.lines.table(self.has_unsampled);
        }
        if self.has_origin && RowSet::new([STARTED])?.intern(&table)?.iter().all(|&id| id == 0) {
            self.keys.retain(|key| key != STARTED);
        }
        let mut sections = sections(&table, &self.units)?;
        if table.column_by_name(OVERHEAD).or(table.column_by_name(DELTA)).is_none() {
            let (weights, inclusive) = (Weights::new(&table), Int64s::new(&table, CHILDREN_PERIOD));
            let own = shares(&table, &sections, |row| weights.get(row).period);
            let all = table
                .column_by_name(CHILDREN_PERIOD)
                .map(|_| shares(&table, &sections, |row| inclusive.get(row).unwrap_or(0)));
            let all = all.map(|all| (CHILDREN_OVERHEAD, all));
            table = with_columns(&table, [(OVERHEAD, own)].into_iter().chain(all));
        }
        let by_key = RowOrder::new(&table, &self.keys)?;
        let (sizes, own) = (sizes(&table), Floats::new(&table, OVERHEAD));
        let own = |row| own.get(row).unwrap_or(0.0);
        for section in &mut sections {
            section.rows.sort_by(|&a, &b| {
                let by_size = sizes[b].total_cmp(&sizes[a]).then(own(b).total_cmp(&own(a)));
                by_size.then_with(|| by_key.compare(a, b))
            });
        }
        let table = with_columns(&table, self.units.column(&table));
        Ok(Report { keys: self.keys, table, sizes, sections, calls: self.calls })
    }
}

impl Lines {
    fn summed(keys: &[String], other_measures: &[&str]) -> Result<Self> {
        let names = WEIGHTS.iter().chain(other_measures);
        let sums = names.map(|&name| match name.ends_with(OVERHEAD) || name == DELTA {
            true => (name.to_owned(), Sums::Percent(Vec::new())),
            false => (name.to_owned(), Sums::Integer(Vec::new())),
        });
        Ok(Lines::Summed(Grouper::new(keys, None)?.into(), sums.collect()))
    }

    fn table(self, has_unsampled: bool) -> RecordBatch {
        match self {
            Lines::AsGiven(set, rows) => set.take(&rows),
            Lines::Summed(grouper, measures) => {
                let columns = measures.iter().map(|(name, sums)| (name.as_str(), sums.column()));
                with_columns(
                    &grouper.all(),
                    columns.filter(|it| has_unsampled || it.0 != UNSAMPLED),
                )
            }
        }
    }
}

impl Sums {
    fn add(&mut self, batch: &RecordBatch, name: &str, groups: &[u32], len: usize) -> Result<()> {
        let values = batch.column_by_name(name).map(|it| Values::new(name, it)).transpose()?;
        let (weights, place) = (Weights::new(batch), WEIGHTS.iter().position(|it| *it == name));
        match self {
            Sums::Integer(sums) => sums.resize(len, 0),
            Sums::Percent(sums) => sums.resize(len, 0.0),
        }
        // Nearly all columns are of these two kinds, and need no look at each cell's type.
        let floats = batch.column_by_name(name).and_then(|it| it.as_primitive_opt::<Float64Type>());
        let integers = batch.column_by_name(name).and_then(|it| it.as_primitive_opt::<Int64Type>());
        match (&mut *self, integers, floats) {
            (Sums::Integer(sums), Some(values), _) if values.null_count() == 0 => {
                for (&group, &value) in groups.iter().zip(values.values()) {
                    sums[group as usize] = sums[group as usize].saturating_add(value);
                }
                return Ok(());
            }
            (Sums::Percent(sums), _, Some(values)) if values.null_count() == 0 => {
                groups
                    .iter()
                    .zip(values.values())
                    .for_each(|(&group, value)| sums[group as usize] += value);
                return Ok(());
            }
            _ => {}
        }
        for (row, &group) in groups.iter().enumerate() {
            let (integer, float) = match values.as_ref().map(|values| values.get(row)) {
                Some(Value::Int(value)) => (value as i64, value as f64),
                Some(Value::Float(value)) => (value as i64, value),
                _ => (place.map_or(0, |place| weights.all(row)[place]), 0.0),
            };
            match self {
                Sums::Integer(sums) => {
                    sums[group as usize] = sums[group as usize].saturating_add(integer)
                }
                Sums::Percent(sums) => sums[group as usize] += float,
            }
        }
        Ok(())
    }

    fn column(&self) -> ArrayRef {
        match self {
            Sums::Integer(sums) => Arc::new(Int64Array::from(sums.clone())),
            Sums::Percent(sums) => Arc::new(Float64Array::from(sums.clone())),
        }
    }
}

fn sections(table: &RecordBatch, units: &EventUnits) -> Result<Vec<Section>> {
    let (events, by_event) = (Text::new(table, EVENT), RowOrder::new(table, [EVENT])?);
    let (weights, overheads) = (Weights::new(table), Floats::new(table, OVERHEAD));
    let inclusive = Int64s::new(table, CHILDREN_COUNT);
    let is_line =
        |&row: &usize| !weights.get(row).is_zero() || inclusive.get(row).is_some_and(|it| it != 0);
    let mut rows: Vec<usize> = (0..table.num_rows()).collect();
    rows.sort_by(|&a, &b| by_event.compare(a, b));
    let section = |rows: &[usize]| {
        let weight: Weight = rows.iter().map(|&row| weights.get(row)).sum();
        let mut implied = ImpliedTotal::default();
        rows.iter().for_each(|&row| implied.add(weights.get(row).period, overheads.get(row)));
        let losses: Losses = rows.iter().map(|&row| weights.losses(row)).sum();
        let is_weightless = weight.is_zero() && losses.is_zero();
        Section {
            event: events.get(rows[0]).map(str::to_owned),
            unit: units.get(events.get(rows[0])),
            rows: rows.iter().copied().filter(|row| is_weightless || is_line(row)).collect(),
            weight,
            losses,
            total: implied.total(),
            is_filtered: implied.of_filtered().is_some(),
        }
    };
    Ok(rows.chunk_by(|&a, &b| events.get(a) == events.get(b)).map(section).collect())
}

fn sizes(table: &RecordBatch) -> Vec<f64> {
    let columns = [DELTA, CHILDREN_OVERHEAD, OVERHEAD].map(|name| Floats::new(table, name));
    let size = |row| columns.iter().find_map(|column| column.get(row)).map_or(0.0, f64::abs);
    (0..table.num_rows()).map(size).collect()
}

fn shares(table: &RecordBatch, sections: &[Section], period: impl Fn(usize) -> i64) -> ArrayRef {
    let mut shares = vec![0.0; table.num_rows()];
    for section in sections {
        section.rows.iter().for_each(|&row| shares[row] = section.percent(period(row)));
    }
    Arc::new(Float64Array::from(shares))
}

impl Section {
    /// Whether its lines lack a part of the total.
    pub fn is_filtered(&self) -> bool {
        self.is_filtered
    }

    /// A period in percent of the total.
    pub fn percent(&self, period: i64) -> f64 {
        if self.total == 0.0 { 0.0 } else { 100.0 * period as f64 / self.total }
    }
}
