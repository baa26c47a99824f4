//! A report or a diff with stacks has many rows for each key. A test of a measure is about the key's
//! line as `prender` shows it, and so about all of those rows together.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Float64Array, Int64Array};
use perfpipe_table::columns::*;
use perfpipe_table::view::Flags;
use perfpipe_table::{RecordBatch, RowSet, Value, Values, with_columns};

use crate::keys;

/// Holds the rows back until the last is in, since those of a key may lie anywhere.
pub(super) struct KeyTotals {
    keys: RowSet,
    /// Each tested measure, with its figure for each key.
    measures: Vec<(String, Vec<Figure>)>,
    batches: Vec<(RecordBatch, Vec<u32>)>,
}

#[derive(Clone, Copy)]
enum Figure {
    Null,
    Integer(i64),
    Float(f64),
}

impl Figure {
    fn add(&mut self, value: Value) {
        *self = match (*self, value) {
            (Figure::Integer(sum), Value::Int(it)) => {
                Figure::Integer(sum.saturating_add(it as i64))
            }
            (Figure::Float(sum), Value::Float(it)) => Figure::Float(sum + it),
            (_, Value::Int(it)) => Figure::Integer(it as i64),
            (_, Value::Float(it)) => Figure::Float(it),
            (sum, _) => sum,
        };
    }
}

impl KeyTotals {
    /// `None` unless the table has such rows, and some of the tested keys add up over them.
    pub fn new(columns: &[String], tested: &[String]) -> Result<Option<Self>> {
        let has = |name| columns.iter().any(|column| column == name);
        let is_flag = |name: &str| [SIGNIFICANT, CHILDREN_ROW].contains(&name);
        let adds =
            |name: &&String| matches!(role(name), Role::Weight | Role::Measure) && !is_flag(name);
        let mut names: Vec<String> = tested.iter().filter(adds).cloned().collect();
        names.sort_unstable();
        names.dedup();
        if names.is_empty() || !(has(STACK) || has(BRANCHES)) || !(has(OVERHEAD) || has(DELTA)) {
            return Ok(None);
        }
        let keys = keys::of_lines(columns)?;
        Ok(Some(Self {
            keys: RowSet::new(keys.iter().map(String::as_str).chain([EVENT]))?,
            measures: names.into_iter().map(|name| (name, Vec::new())).collect(),
            batches: Vec::new(),
        }))
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, is_line) = (self.keys.intern(batch)?, Flags::new(batch, CHILDREN_ROW));
        for (name, figures) in &mut self.measures {
            figures.resize(self.keys.len(), Figure::Null);
            let Some(column) = batch.column_by_name(name) else { continue };
            let values = Values::new(name, column)?;
            // A diff with children has a row of its own for each line.
            for row in (0..keys.len()).filter(|&row| is_line.known(row).unwrap_or(true)) {
                figures[keys[row] as usize].add(values.get(row));
            }
        }
        self.batches.push((batch.clone(), keys));
        Ok(())
    }

    /// Each batch, and the same with the figures of its rows' keys.
    pub fn finish(self) -> impl Iterator<Item = (RecordBatch, RecordBatch)> {
        self.batches.into_iter().map(move |(batch, keys)| {
            let columns = self.measures.iter().map(|(name, it)| (name.as_str(), column(it, &keys)));
            let tested = with_columns(&batch, columns);
            (batch, tested)
        })
    }
}

fn column(figures: &[Figure], keys: &[u32]) -> ArrayRef {
    let figures = keys.iter().map(|&key| figures[key as usize]);
    if figures.clone().any(|it| matches!(it, Figure::Float(_))) {
        // Three thirds are to be 100, and not a hair above or below.
        let float =
            |it| if let Figure::Float(it) = it { Some((it * 1e9_f64).round() / 1e9) } else { None };
        return Arc::new(Float64Array::from_iter(figures.map(float)));
    }
    let integer = |it| if let Figure::Integer(it) = it { Some(it) } else { None };
    Arc::new(Int64Array::from_iter(figures.map(integer)))
}
