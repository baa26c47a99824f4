//! Orders the rows of a table by some of its columns.

use std::cmp::Ordering;

use anyhow::Result;
use perfpipe_table::{RecordBatch, Values};

/// An ascending order, in which a null comes last.
pub struct RowOrder(Vec<Values>);

impl RowOrder {
    /// By these columns in turn. One that the table lacks ties everywhere.
    pub fn new<S: AsRef<str>>(
        table: &RecordBatch,
        names: impl IntoIterator<Item = S>,
    ) -> Result<Self> {
        let columns = names.into_iter().filter_map(|name| {
            Some(Values::new(name.as_ref(), table.column_by_name(name.as_ref())?))
        });
        Ok(Self(columns.collect::<Result<_>>()?))
    }

    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        let mut orderings = self.0.iter().map(|column| column.get(a).compare(&column.get(b)));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }
}
