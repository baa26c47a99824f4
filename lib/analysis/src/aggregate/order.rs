//! Orders the rows of a table by some of its columns.

use std::cmp::Ordering;

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::convert::nanoseconds;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, Values};

/// An ascending order, in which a null comes last.
pub struct RowOrder(Vec<Column>);

enum Column {
    /// The place of each row's text among all. Names are long, and alike at their starts.
    Ranks(Vec<u32>),
    Values(Values),
}

impl RowOrder {
    /// By these columns in turn. One that the table lacks ties everywhere.
    pub fn new<S: AsRef<str>>(
        table: &RecordBatch,
        names: impl IntoIterator<Item = S>,
    ) -> Result<Self> {
        let columns = names.into_iter().filter_map(|name| {
            Some(Column::new(name.as_ref(), table.column_by_name(name.as_ref())?))
        });
        Ok(Self(columns.collect::<Result<_>>()?))
    }

    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        let mut orderings = self.0.iter().map(|column| match column {
            Column::Ranks(ranks) => ranks[a].cmp(&ranks[b]),
            Column::Values(values) => values.get(a).compare(&values.get(b)),
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }
}

impl Column {
    fn new(name: &str, array: &ArrayRef) -> Result<Self> {
        let text = Text::of(array);
        let mut sorted: Vec<(&str, usize)> = text.dictionary().zip(0..).collect();
        if sorted.is_empty() {
            return Ok(Self::Values(Values::new(name, &nanoseconds(array)?)?));
        }
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        for (rank, equals) in (0..).zip(sorted.chunk_by(|a, b| a.0 == b.0)) {
            equals.iter().for_each(|&(_, key)| ranks[key] = rank);
        }
        let rank = |row| text.key(row).map_or(u32::MAX, |key| ranks[key]);
        Ok(Self::Ranks((0..array.len()).map(rank).collect()))
    }
}
