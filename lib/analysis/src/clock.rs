//! Puts recordings that began at different moments on one clock.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::types::TimestampMicrosecondType;
use perfpipe_table::columns::{STARTED, TIME};
use perfpipe_table::view::{Int64s, Numbers};
use perfpipe_table::{RecordBatch, with_columns};

/// Moments are in microseconds since 1970, as in the column `started`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommonClock {
    /// Where `time` is 0: the earliest start that was known before the first batch, or in it.
    origin: Option<i64>,
    earliest: Option<i64>,
}

impl CommonClock {
    /// Takes note of when the batch's recordings began.
    pub fn observe(&mut self, batch: &RecordBatch) {
        let starts = Numbers::<TimestampMicrosecondType>::new(batch, STARTED);
        let starts = (0..batch.num_rows()).filter_map(|row| starts.get(row));
        self.earliest = starts.chain(self.earliest).min();
    }

    /// The batch with `time` counted from the origin. A row without `started` keeps its own.
    pub fn align(&mut self, batch: &RecordBatch) -> RecordBatch {
        self.observe(batch);
        self.origin = self.origin.or(self.earliest);
        let starts = Numbers::<TimestampMicrosecondType>::new(batch, STARTED);
        let shift = |row| Some(starts.get(row)?.saturating_sub(self.origin?).saturating_mul(1000));
        let (times, rows) = (Int64s::new(batch, TIME), 0..batch.num_rows());
        if rows.clone().all(|row| shift(row).unwrap_or(0) == 0) {
            return batch.clone();
        }
        let time = |row| Some(times.get(row)?.saturating_add(shift(row).unwrap_or(0)));
        with_columns(batch, [(TIME, Arc::new(Int64Array::from_iter(rows.map(time))) as _)])
    }

    pub fn origin(&self) -> Option<i64> {
        self.origin
    }

    pub fn earliest(&self) -> Option<i64> {
        self.earliest
    }

    /// The nanoseconds from the earliest start to the origin. They are 0 unless a pipe has brought
    /// an earlier recording after a later one.
    pub fn lead(&self) -> i64 {
        let both = self.origin.zip(self.earliest);
        both.map_or(0, |(origin, earliest)| origin.saturating_sub(earliest).saturating_mul(1000))
    }
}
