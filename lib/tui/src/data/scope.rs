//! The samples behind the screen, and what a line consists of.

use anyhow::{Context, Result};
use perfpipe_analysis::{Aggregation, Histogram, UNKNOWN};
use perfpipe_table::columns::*;
use perfpipe_table::{RecordBatch, Value, printable};

use super::line_id::{KeyValues, LineId};
use super::store::Snapshot;
use super::zoom::{Zoom, apply_zooms};

/// The rows behind what is on the screen, for another thread to look into.
#[derive(Clone, Default)]
pub struct Scope {
    pub(super) rows: Snapshot,
    /// The user's, and that of the event.
    pub(super) zooms: Vec<Zoom>,
    pub(super) keys: Vec<String>,
    pub(super) children: bool,
}

impl Scope {
    pub(super) fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.rows.batches.iter().map(|batch| apply_zooms(batch, &self.zooms))
    }

    /// Whether it has the same samples as the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let state = |it: &Self| (it.rows.epoch, it.rows.batches.len());
        state(self) == state(other) && self.zooms == other.zooms
    }

    /// The values of these columns in the heaviest part of a line.
    pub(super) fn heaviest(&self, id: LineId, columns: &[&str]) -> Result<Vec<Option<String>>> {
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
                (KeyValues::identifying(&table, &self.keys)?, KeyValues::new(&table, columns)?);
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
    Heaviest(LineId, Vec<&'static str>),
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
