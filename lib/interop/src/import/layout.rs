//! Gives the batches of unlike inputs one set of columns, so that they make one table.

use anyhow::Result;
use arrow_array::{ArrayRef, new_null_array};
use arrow_cast::cast;
use arrow_schema::DataType;
use perfpipe_calltree::Stacks;
use perfpipe_table::columns::{Kind, LAST_COLUMNS, UNIT, is_frame_field};
use perfpipe_table::{RecordBatch, batch_of, named_columns};

/// The columns of some inputs, apart from those of stacks.
#[derive(Default)]
pub struct Layout(Vec<(String, DataType)>);

impl Layout {
    /// Adds the batch's columns. A label that is a number here and text there becomes text.
    pub fn add(&mut self, batch: &RecordBatch) {
        // `unit` is left to `with_unit_last`.
        for (name, array) in named_columns(batch).filter(|column| column.0 != UNIT) {
            match self.0.iter_mut().find(|column| column.0 == name) {
                Some(column) if column.1 != *array.data_type() => column.1 = Kind::Text.data_type(),
                Some(_) => {}
                None => self.0.push((name.to_owned(), array.data_type().clone())),
            }
        }
    }

    /// The batch in these columns, null where it lacks one, and then in those that only it has.
    pub fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.fit_to(batch, |_| true)
    }

    /// Moves `unit` after the usual columns, where each source has it. It is null if missing.
    pub fn with_unit_last(batch: &RecordBatch) -> RecordBatch {
        let nulls = || new_null_array(&Kind::Text.data_type(), batch.num_rows());
        let unit = batch.column_by_name(UNIT).cloned().unwrap_or_else(nulls);
        let others = named_columns(batch).filter(|column| column.0 != UNIT);
        let is_last = |name| LAST_COLUMNS.contains(&name) && !is_frame_field(name);
        let (last, others): (Vec<_>, Vec<_>) = others.partition(|column| is_last(column.0));
        batch_of(batch.num_rows(), others.into_iter().chain([(UNIT, unit)]).chain(last))
    }

    fn fit_to(&self, batch: &RecordBatch, is_wanted: fn(&str) -> bool) -> Result<RecordBatch> {
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (name, data_type) in self.0.iter().filter(|column| is_wanted(&column.0)) {
            let array = batch.column_by_name(name).map(|it| cast(it, data_type)).transpose()?;
            let nulls = || new_null_array(data_type, batch.num_rows());
            columns.push((name, array.unwrap_or_else(nulls)));
        }
        for (name, array) in named_columns(batch) {
            if let Some(stacks) = Stacks::of(&array) {
                let frames = self.fit_to(stacks.frames(), is_frame_field)?;
                columns.push((name, stacks.with_frames(frames)));
            } else if !columns.iter().any(|column| column.0 == name) {
                columns.push((name, array));
            }
        }
        Ok(batch_of(batch.num_rows(), columns))
    }
}
