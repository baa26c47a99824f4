//! What the screen wants to see.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result};
use perfpipe_render::Shown;
use perfpipe_table::columns::EVENT;
use perfpipe_table::{RecordBatch, Value, Values};

use super::Zoom;
use crate::Style;
use crate::search::Search;

/// Tells a line apart from the others by its keys and event, whatever its place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Callers,
    Callees,
}

#[derive(Clone, Debug)]
pub struct Query {
    /// Grows with each change, so that the screen knows when its answer has come.
    pub serial: u64,
    /// As they were chosen. [`super::Profile::line_keys`] gives those that are shown.
    pub keys: Vec<String>,
    pub style: Style,
    pub children: bool,
    pub offsets: bool,
    pub addresses: bool,
    pub event: Option<String>,
    pub zooms: Vec<Zoom>,
    pub shown: Shown,
    /// What was typed to search for, and what that matches.
    pub sought: String,
    pub search: Option<Search>,
    pub expanded: BTreeMap<RowId, Direction>,
    /// Asks for a flame graph in place of the table.
    pub flame: Option<Direction>,
    pub is_paused: bool,
    /// How often the user has dropped all samples.
    pub resets: u32,
}

/// The values of some columns of a table.
pub struct Cells(Vec<Values>);

impl Cells {
    pub fn new<S: AsRef<str>>(table: &RecordBatch, names: &[S]) -> Result<Self> {
        let values = names.iter().map(AsRef::as_ref).map(|name| {
            let column = table.column_by_name(name);
            Values::new(name, column.with_context(|| format!("there is no column `{name}`"))?)
        });
        Ok(Self(values.collect::<Result<_>>()?))
    }

    /// These keys, and the event if the table has one.
    pub fn identifying(table: &RecordBatch, keys: &[String]) -> Result<Self> {
        let event = table.column_by_name(EVENT).map(|_| EVENT);
        Self::new(table, &keys.iter().map(String::as_str).chain(event).collect::<Vec<_>>())
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Value<'_>> {
        self.0.iter().map(move |values| values.get(row))
    }

    pub fn id(&self, row: usize) -> RowId {
        let mut hasher = DefaultHasher::new();
        for (index, value) in self.row(row).enumerate() {
            match value {
                Value::Null => {}
                Value::Text(text) => (index, text).hash(&mut hasher),
                other => (index, other.to_string()).hash(&mut hasher),
            }
        }
        RowId(hasher.finish())
    }
}
