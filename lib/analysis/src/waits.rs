//! A wait lasts for its period from its `time` on, so a slice of time holds only a part of it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, Int64Array};
use perfpipe_table::columns::{COUNT, EVENT, IP, LOST, PERIOD, STATE, TIME, UNSAMPLED};
use perfpipe_table::view::{Addresses, Int64s, Text, Weights};
use perfpipe_table::{RecordBatch, batch_of, named_columns, take, with_columns};

/// How many parts make a batch.
const BATCH_PARTS: usize = 1 << 16;

/// A report with more intervals for one wait would not fit in memory.
const MOST_INTERVALS: i64 = 10_000_000;

/// Whether the event's rows are waits, or waits and running time.
pub fn is_wait_event(event: &str) -> bool {
    ["off-cpu", "wall"].contains(&event)
}

/// A function from a row of samples to the time that it covers, unless it is of one moment. Running
/// time that no sample stands for lasts as a wait does.
pub fn durations(batch: &RecordBatch) -> impl Fn(usize) -> Option<Range<i64>> + '_ {
    let ([events, states], ips) =
        ([EVENT, STATE].map(|it| Text::new(batch, it)), Addresses::new(batch, IP));
    let of_waits: Vec<bool> = events.dictionary().map(is_wait_event).collect();
    let running: Vec<bool> = states.dictionary().map(|it| it == "running").collect();
    let (times, weights, has_ips) =
        (Int64s::new(batch, TIME), Weights::new(batch), batch.column_by_name(IP).is_some());
    move |row| {
        events.key(row).filter(|&key| of_waits[key])?;
        let is_sample =
            states.key(row).is_some_and(|key| running[key]) && (!has_ips || ips.get(row).is_some());
        let (start, weight) = (times.get(row)?, weights.get(row));
        // A sum of several waits is no length.
        (!is_sample && weight.count <= 1 && weight.period > 0)
            .then(|| start..start.saturating_add(weight.period))
    }
}

/// Rows of a batch, of which the waits are in parts. The first part has the wait's `count`.
#[derive(Default)]
pub struct Parts {
    rows: Vec<u32>,
    /// `None` for a row that is whole.
    spans: Vec<Option<Range<i64>>>,
    are_first: Vec<bool>,
}

impl Parts {
    /// Splits the waits at these times, which are in order. `None` if none of them lies in a wait.
    pub fn at(batch: &RecordBatch, times: &[i64]) -> Option<Self> {
        let (duration, mut parts) = (durations(batch), Self::default());
        for row in 0..batch.num_rows() {
            let span = duration(row).unwrap_or(0..0);
            let inside = times.iter().copied().filter(|&it| span.start < it && it < span.end);
            split(span.clone(), inside).for_each(|part| parts.push(row, part, &span));
        }
        (parts.rows.len() > batch.num_rows()).then_some(parts)
    }

    fn push(&mut self, row: usize, part: Range<i64>, whole: &Range<i64>) {
        self.rows.push(row as u32);
        self.are_first.push(part.start == whole.start);
        self.spans.push(Some(part).filter(|part| part != whole));
    }

    /// A row for each part, with its own time but the weights of the whole wait.
    pub fn with_times(&self, batch: &RecordBatch) -> RecordBatch {
        let rows = batch_of(
            self.rows.len(),
            named_columns(batch).map(|(name, it)| (name, take(&it, &self.rows))),
        );
        with_columns(&rows, self.column(&rows, TIME, |part, _, _| Some(part.start)))
    }

    /// Gives the rows of [`Self::with_times`] the weights of their parts.
    pub fn weigh(&self, rows: &RecordBatch) -> RecordBatch {
        let of_first = |name| {
            self.column(rows, name, |_, is_first, whole| if is_first { whole } else { Some(0) })
        };
        let periods = self.column(rows, PERIOD, |part, _, _| Some(part.end - part.start));
        with_columns(rows, [COUNT, LOST, UNSAMPLED].into_iter().filter_map(of_first).chain(periods))
    }

    /// `value` takes a part, whether it is the first, and the value of the whole.
    fn column<'a>(
        &self,
        rows: &RecordBatch,
        name: &'a str,
        value: fn(&Range<i64>, bool, Option<i64>) -> Option<i64>,
    ) -> Option<(&'a str, ArrayRef)> {
        let wholes = rows.column_by_name(name).map(|_| Int64s::new(rows, name))?;
        let of_row = |(row, span): (usize, &Option<Range<i64>>)| {
            span.as_ref()
                .map_or(wholes.get(row), |part| value(part, self.are_first[row], wholes.get(row)))
        };
        Some((name, Arc::new(Int64Array::from_iter(self.spans.iter().enumerate().map(of_row)))))
    }
}

fn split(span: Range<i64>, inside: impl Iterator<Item = i64>) -> impl Iterator<Item = Range<i64>> {
    inside.chain([span.end]).scan(span.start, |start, end| Some(std::mem::replace(start, end)..end))
}

/// Gives `take` the rows, with each wait split wherever an interval of that length begins.
pub(crate) fn split_into_intervals(
    batch: &RecordBatch,
    quantum: i64,
    mut take: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let duration = durations(batch);
    let intervals =
        |span: &Range<i64>| span.start.div_euclid(quantum)..(span.end - 1).div_euclid(quantum);
    if (0..batch.num_rows()).all(|row| duration(row).is_none_or(|span| intervals(&span).is_empty()))
    {
        return take(batch);
    }
    let mut parts = Parts::default();
    for row in 0..batch.num_rows() {
        let span = duration(row).unwrap_or(0..0);
        let left = intervals(&span);
        ensure!(
            left.end.saturating_sub(left.start) < MOST_INTERVALS,
            "a wait lasts for over {MOST_INTERVALS} intervals; give a longer --time-quantum, such as 100ms"
        );
        for part in split(span.clone(), left.map(|interval| (interval + 1) * quantum)) {
            if parts.rows.len() == BATCH_PARTS {
                take(&parts.weigh(&parts.with_times(batch)))?;
                parts = Parts::default();
            }
            parts.push(row, part, &span);
        }
    }
    take(&parts.weigh(&parts.with_times(batch)))
}
