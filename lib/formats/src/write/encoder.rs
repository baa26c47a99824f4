//! What the writer of each format implements.

use std::io::Write;

use anyhow::{Result, bail};
use arrow_array::RecordBatch;
use arrow_schema::{Fields, Metadata};

use crate::schema::{OnConflict, conform, union};

/// How a table ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    /// Rows are missing. The output says so in a way that its readers cannot overlook.
    Truncated,
}

pub(super) type Output = Box<dyn Write + Send>;

/// Its batches have stacks as lists.
pub(super) trait Encoder: Send {
    /// Called before the first batch. A format without a place for it leaves it out.
    fn set_metadata(&mut self, _: Metadata) {}
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn finish(&mut self, ending: Ending) -> Result<()>;
}

/// The batch in the columns that a format with a header has already announced.
pub(super) fn fit(batch: &RecordBatch, fields: &Fields) -> Result<RecordBatch> {
    if union(fields, batch.schema_ref().fields(), OnConflict::KeepFirst) != *fields {
        bail!("later rows have more columns than the first; write to a file with -o instead");
    }
    conform(batch, fields)
}
