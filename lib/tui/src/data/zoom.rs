//! Narrows the rows to a thread, an object or an event.

use anyhow::Result;
use arrow_array::BooleanArray;
use arrow_select::filter::filter_record_batch;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, Value, Values};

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
    pub fn mask(&self, batch: &RecordBatch) -> Result<Vec<bool>> {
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
pub fn apply_zooms(batch: &RecordBatch, zooms: &[Zoom]) -> Result<RecordBatch> {
    zooms.iter().try_fold(batch.clone(), |batch, zoom| {
        let mask = zoom.mask(&batch)?;
        if mask.contains(&false) { keep_rows(&batch, |row| mask[row]) } else { Ok(batch) }
    })
}
