//! Narrows the rows to a thread, an object or an event, and finds what a line consists of.

use anyhow::{Context, Result};
use arrow_array::BooleanArray;
use arrow_select::filter::filter_record_batch;
use perfpipe_analysis::{Aggregation, Histogram, UNKNOWN};
use perfpipe_table::columns::*;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, Value, Values, printable};

use super::query::{Cells, RowId};
use super::store::Rows;

/// Keeps the rows that have one value in a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Zoom {
    pub column: &'static str,
    /// As it prints, or `None` for null.
    pub value: Option<String>,
    pub title: String,
}

pub fn keep_rows(batch: &RecordBatch, is_kept: impl Fn(usize) -> bool) -> Result<RecordBatch> {
    let mask = BooleanArray::from((0..batch.num_rows()).map(is_kept).collect::<Vec<_>>());
    Ok(filter_record_batch(batch, &mask)?)
}

impl Zoom {
    pub fn new(column: &'static str, value: Option<&str>) -> Self {
        Self { column, value: value.map(str::to_owned), title: String::new() }
    }

    /// For each row of the batch, whether it is kept.
    pub fn verdicts(&self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let (rows, wanted) = (0..batch.num_rows(), self.value.as_deref());
        let Some(array) = batch.column_by_name(self.column) else {
            return Ok(vec![wanted.is_none(); rows.len()]);
        };
        let values = Values::new(self.column, array)?;
        if values.is_numeric() {
            let wanted = wanted.and_then(|it| it.parse().ok()).map_or(Value::Null, Value::Int);
            return Ok(rows.map(|row| values.get(row) == wanted).collect());
        }
        let text = Text::of(array);
        let known: Vec<bool> = text.dictionary().map(|it| Some(it) == wanted).collect();
        Ok(rows.map(|row| text.key(row).map_or(wanted.is_none(), |key| known[key])).collect())
    }
}

/// The rows that all of the zooms keep.
pub fn narrow(batch: &RecordBatch, zooms: &[Zoom]) -> Result<RecordBatch> {
    zooms.iter().try_fold(batch.clone(), |batch, zoom| {
        let verdicts = zoom.verdicts(&batch)?;
        keep_rows(&batch, |row| verdicts[row])
    })
}

/// The rows behind what is on the screen, for another thread to look into.
#[derive(Clone, Default)]
pub struct Scope {
    pub(super) rows: Rows,
    /// The user's, and that of the event.
    pub(super) zooms: Vec<Zoom>,
    pub(super) keys: Vec<String>,
    pub(super) children: bool,
}

impl Scope {
    pub(super) fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.rows.batches.iter().map(|batch| narrow(batch, &self.zooms))
    }

    /// Whether it has the same samples as the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let state = |it: &Self| (it.rows.epoch, it.rows.batches.len());
        state(self) == state(other) && self.zooms == other.zooms
    }

    /// The values of these columns in the heaviest part of a line.
    pub(super) fn heaviest(&self, id: RowId, columns: &[&str]) -> Result<Vec<Option<String>>> {
        let more = columns.iter().map(|it| it.to_string()).filter(|it| !self.keys.contains(it));
        let mut histogram = Histogram::new(&Aggregation {
            keys: self.keys.iter().cloned().chain(more).collect(),
            children: self.children,
            ..Aggregation::default()
        })?;
        self.batches().try_for_each(|batch| histogram.add(&batch?))?;
        let mut found = None;
        histogram.finish(|table| {
            let (keys, wanted) =
                (Cells::identifying(&table, &self.keys)?, Cells::new(&table, columns)?);
            if found.is_none() {
                let row = (0..table.num_rows()).find(|&row| keys.id(row) == id);
                found = row.map(|row| wanted.row(row).map(text_of).collect());
            }
            Ok(())
        })?;
        found.context("this line has no samples of its own")
    }
}

pub(super) fn text_of(value: Value) -> Option<String> {
    (value != Value::Null).then(|| value.to_string())
}

/// The values of some columns for a line: known, or still to be found among its samples.
pub enum Lookup {
    Known(Vec<Option<String>>),
    Heaviest(RowId, Vec<&'static str>),
}

impl Lookup {
    pub(super) fn values(&self, scope: &Scope) -> Result<Vec<Option<String>>> {
        match self {
            Self::Known(values) => Ok(values.clone()),
            Self::Heaviest(id, columns) => scope.heaviest(*id, columns),
        }
    }

    /// The zoom into its first value, which is of this column. A second value names the first.
    pub fn zoom(&self, column: &'static str, scope: &Scope) -> Result<Zoom> {
        let values = self.values(scope)?;
        let name =
            |value: &Option<String>| printable(value.as_deref().unwrap_or(UNKNOWN)).into_owned();
        let what = match column {
            TID => "thread",
            PID => "process",
            COMM => "command",
            _ => "object",
        };
        let alias = values.get(1).map_or(String::new(), |it| format!(" ({})", name(it)));
        Ok(Zoom {
            column,
            title: format!("{what} {}{alias}", name(&values[0])),
            value: values[0].clone(),
        })
    }
}
