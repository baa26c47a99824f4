//! The samples behind the screen, and what a line consists of.

use std::sync::Arc;

use anyhow::{Context, Result};
use perfpipe_analysis::merged::{KeyedLines, StackIndex, StackSelection, THREAD_KEYS};
use perfpipe_analysis::{Aggregation, Histogram, UNKNOWN};
use perfpipe_calltree::Stacks;
use perfpipe_table::columns::*;
use perfpipe_table::{RecordBatch, Value, printable};

use super::line_id::{KeyValues, LineId};
use super::store::{Snapshot, Version};
use super::zoom::{Zoom, apply_zooms};

/// The rows behind what is on the screen, for another thread to look into.
#[derive(Clone, Default)]
pub struct Scope {
    pub(super) rows: Snapshot,
    /// That of the rows, if they have one.
    pub(super) index: Option<Arc<StackIndex>>,
    /// The user's, and that of the event.
    pub(super) zooms: Vec<Zoom>,
    pub(super) keys: Vec<String>,
    pub(super) children: bool,
}

/// What decides the lines of a scope.
pub(super) type LinesKey = (Version, Vec<Zoom>, Vec<String>, bool);

impl Scope {
    pub(super) fn lines_key(&self) -> LinesKey {
        (self.rows.version(), self.zooms.clone(), self.keys.clone(), self.children)
    }

    /// The part of the index that these zooms leave.
    pub(super) fn select(&self, zooms: &[Zoom]) -> Result<Option<Arc<StackSelection>>> {
        let Some(index) = &self.index else { return Ok(None) };
        let mut masks =
            [&index.threads, &index.locations].map(|it| (it, vec![true; it.num_rows()]));
        for zoom in zooms {
            let (table, mask) = &mut masks[usize::from(!THREAD_KEYS.contains(&zoom.column))];
            mask.iter_mut().zip(zoom.mask(table)?).for_each(|(all, one)| *all &= one);
        }
        Ok(Some(Arc::new(StackSelection::new(Arc::clone(index), &masks[0].1, &masks[1].1))))
    }

    /// The lines for these keys, if the index can give them.
    pub(super) fn indexed_lines(&self, keys: &[String]) -> Result<Option<KeyedLines>> {
        if !self.index.as_ref().is_some_and(|index| keys.iter().all(|key| index.has_key(key))) {
            return Ok(None);
        }
        self.select(&self.zooms)?.map(|it| KeyedLines::new(it, keys, self.children)).transpose()
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.rows.batches.iter().map(|batch| apply_zooms(batch, &self.zooms))
    }

    /// Whether the rows, or their frames, say which files their code is in.
    pub fn has_object_paths(&self) -> bool {
        let has_paths = |table: &RecordBatch| table.column_by_name(DSO_PATH).is_some();
        self.rows.batches.iter().any(|batch| {
            has_paths(batch) || Stacks::new(batch).is_some_and(|it| has_paths(it.frames()))
        })
    }

    /// Whether it has the same samples as the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.rows.version() == other.rows.version() && self.zooms == other.zooms
    }

    /// The values of these columns in the heaviest part of a line.
    pub(super) fn heaviest(&self, id: LineId, columns: &[&str]) -> Result<Vec<Option<String>>> {
        let more = columns.iter().map(|it| it.to_string()).filter(|it| !self.keys.contains(it));
        let keys: Vec<String> = self.keys.iter().cloned().chain(more).collect();
        let mut found = None;
        // Takes rows, heaviest first.
        let mut search = |table: &RecordBatch, rows: &mut dyn Iterator<Item = usize>| {
            let (keys, wanted) =
                (KeyValues::identifying(table, &self.keys)?, KeyValues::new(table, columns)?);
            let mut parts = rows.filter(|&row| keys.id(row) == id);
            if found.is_none() {
                found = parts.next().map(|row| wanted.row(row).map(text_of).collect());
            }
            Ok(())
        };
        if let Some(KeyedLines { report, .. }) = self.indexed_lines(&keys)? {
            search(&report.table, &mut report.sections.iter().flat_map(|it| &it.rows).copied())?;
        } else {
            let aggregation =
                Aggregation { keys, children: self.children, ..Aggregation::default() };
            let mut histogram = Histogram::new(&aggregation)?;
            self.batches().try_for_each(|batch| histogram.add(&batch?))?;
            histogram.finish(|table| search(&table, &mut (0..table.num_rows())))?;
        }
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
