//! What the reader of each format implements.

use std::io::BufRead;

use anyhow::Result;
use arrow_array::RecordBatch;

pub(super) type Bytes = Box<dyn BufRead>;

#[derive(Clone)]
pub(super) enum Step {
    Batch(RecordBatch),
    End,
    /// The input ended before the table did.
    Truncated,
}

/// One input's batches, in the types that they were stored in. The first may have no rows.
pub(super) trait Source {
    fn next(&mut self) -> Result<Step>;
}

/// A source whose columns and ending are known from the start.
pub(super) struct Batches {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
    end: Step,
}

impl Batches {
    pub fn new(
        columns: RecordBatch,
        batches: impl Iterator<Item = Result<RecordBatch>> + 'static,
        end: Step,
    ) -> Self {
        Self { batches: Box::new([Ok(columns)].into_iter().chain(batches)), end }
    }
}

impl Source for Batches {
    fn next(&mut self) -> Result<Step> {
        Ok(self.batches.next().transpose()?.map_or_else(|| self.end.clone(), Step::Batch))
    }
}
