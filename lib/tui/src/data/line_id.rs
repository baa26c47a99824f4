//! Identifies the lines of a table by the values of their keys.

use std::hash::{BuildHasher, Hash, Hasher};

use anyhow::{Context, Result};
use foldhash::quality::FixedState;
use perfpipe_table::columns::EVENT;
use perfpipe_table::{RecordBatch, Value, Values};

/// Tells a line apart from the others by its keys and event, whatever its position in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(u64);

/// The values of some columns of a table.
pub struct KeyValues(Vec<Values>);

impl KeyValues {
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

    pub fn id(&self, row: usize) -> LineId {
        let mut hasher = FixedState::default().build_hasher();
        for (index, value) in self.row(row).enumerate() {
            match value {
                Value::Null => {}
                Value::Text(text) => (index, text).hash(&mut hasher),
                Value::Int(number) => (index, number).hash(&mut hasher),
                Value::Address(address) => (index, address).hash(&mut hasher),
                other => (index, other.to_string()).hash(&mut hasher),
            }
        }
        LineId(hasher.finish())
    }
}
