//! The rows so far, in memory that follows the window, or else the distinct samples.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use perfpipe_analysis::waits::{Parts, durations};
use perfpipe_analysis::{Aggregation, CommonClock, Histogram};
use perfpipe_formats::Coalescer;
use perfpipe_table::columns::*;
use perfpipe_table::view::Int64s;
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns};

use super::zoom::keep_rows;

/// Samples are merged no more often than this, so a file that loads sooner never is.
const MERGE_INTERVAL: Duration = Duration::from_secs(10);

/// Joining them makes every view start over, so it waits for this many.
const MOST_SMALL_BATCHES: usize = 256;

/// How long a stream may be silent before its window moves on without it.
const SILENCE: Duration = Duration::from_secs(1);

/// The rows at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// Of two with the same epoch, the longer starts with the batches of the shorter.
    pub epoch: u64,
    pub batches: Vec<RecordBatch>,
    /// The seconds that they were sampled over, if that is known.
    pub span: Option<f64>,
}

/// Snapshots of the same version have the same rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub epoch: u64,
    pub batches: usize,
}

impl Snapshot {
    pub fn version(&self) -> Version {
        Version { epoch: self.epoch, batches: self.batches.len() }
    }
}

/// A batch, with its first and last time in nanoseconds.
struct TimedBatch {
    batch: RecordBatch,
    times: Option<(i64, i64)>,
}

pub struct Store {
    window: Option<i64>,
    /// Whether rows without a time take that of their arrival.
    is_piped: bool,
    batches: VecDeque<TimedBatch>,
    epoch: u64,
    /// The first and last time since the start or a reset, and when the last arrived.
    times: Option<(i64, i64, Instant)>,
    began: Instant,
    /// When the samples were last merged, and the rows that this left.
    merged: (Instant, usize),
    /// The small batches since they were last joined.
    small: usize,
    /// A window is of one stretch of time, whatever recordings the rows are from.
    clock: CommonClock,
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The first and the last moment that the rows cover.
fn span(batch: &RecordBatch) -> Option<(i64, i64)> {
    let (times, duration) = (Int64s::new(batch, TIME), durations(batch));
    let covered =
        |row| duration(row).map(|it| (it.start, it.end)).or(times.get(row).map(|it| (it, it)));
    (0..batch.num_rows()).filter_map(covered).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The rows after that time, and the parts of waits.
fn after(batch: &RecordBatch, time: i64) -> Result<RecordBatch> {
    let parts = Parts::at(batch, &[time.saturating_add(1)]);
    let batch = &parts.map_or_else(|| batch.clone(), |it| it.weigh(&it.with_times(batch)));
    let times = Int64s::new(batch, TIME);
    keep_rows(batch, |row| times.get(row) > Some(time))
}

impl Store {
    pub fn new(window: Option<Duration>, is_piped: bool) -> Self {
        let (window, began) = (window.map(nanoseconds), Instant::now());
        let batches = VecDeque::new();
        Self {
            window,
            is_piped,
            batches,
            epoch: 0,
            times: None,
            began,
            merged: (began, 0),
            small: 0,
            clock: CommonClock::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn add(&mut self, batch: RecordBatch, arrived: Instant) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = if self.window.is_some() { self.clock.align(&batch) } else { batch };
        let times = span(&batch);
        let clock = nanoseconds(arrived.saturating_duration_since(self.began));
        let is_clocked = self.is_piped && self.window.is_some();
        let is_clocked = is_clocked && batch.column_by_name(TIME).is_none();
        let times = times.or(is_clocked.then_some((clock, clock)));
        if let Some((first, last)) = times {
            let (earliest, latest, _) = self.times.unwrap_or((first, last, arrived));
            self.times = Some((earliest.min(first), latest.max(last), arrived));
        }
        // Rows that have no time of their own can be told apart only by their batches.
        self.small += usize::from(Coalescer::is_small(&batch) && !is_clocked);
        self.batches.push_back(TimedBatch { batch, times });
        if let Some((window, (_, latest, _))) = self.window.zip(self.times) {
            let start = latest.saturating_sub(window);
            self.batches.retain(|it| it.times.is_some_and(|(_, last)| last > start));
        }
        if self.small >= MOST_SMALL_BATCHES { self.coalesce() } else { Ok(()) }
    }

    /// Joins the small batches at the end. A slow source gives ten a second, of a row or two each.
    fn coalesce(&mut self) -> Result<()> {
        let small = self.batches.iter().rev().take_while(|it| Coalescer::is_small(&it.batch));
        let (first, mut coalescer) = (self.batches.len() - small.count(), Coalescer::default());
        let mut joined = Vec::new();
        for TimedBatch { batch, .. } in self.batches.drain(first..) {
            joined.extend(coalescer.push(batch)?);
        }
        joined.extend(coalescer.take()?);
        self.batches
            .extend(joined.into_iter().map(|batch| TimedBatch { times: span(&batch), batch }));
        (self.small, self.epoch) = (0, self.epoch + 1);
        Ok(())
    }

    pub fn clear(&mut self) {
        self.batches.clear();
        (self.times, self.merged.1) = (None, 0);
        self.epoch += 1;
    }

    /// The rows that count now. While a pipe `is_open`, time passes even if it is silent.
    pub fn rows(&mut self, is_open: bool) -> Result<Snapshot> {
        let times = self.times.map(|(first, last, arrived)| {
            let silent = nanoseconds(arrived.elapsed().saturating_sub(SILENCE));
            (first, last.saturating_add(if is_open && self.is_piped { silent } else { 0 }))
        });
        let span = times.map(|(first, now)| now.saturating_sub(first));
        let span = span.map(|span| span.min(self.window.unwrap_or(span)) as f64 / 1e9);
        let start = self.window.zip(times).map(|(window, (_, now))| now.saturating_sub(window));
        let mut batches = Vec::new();
        for TimedBatch { batch, times } in &self.batches {
            match times.zip(start) {
                Some(((_, last), start)) if last <= start => {}
                Some(((first, _), start)) if first <= start => batches.push(after(batch, start)?),
                _ => batches.push(batch.clone()),
            }
        }
        self.epoch += u64::from(start.is_some());
        Ok(Snapshot { epoch: self.epoch, batches, span })
    }

    /// Makes one row of samples that differ only in their time, if it is time for that again.
    pub fn merge_samples(&mut self) -> Result<()> {
        if self.window.is_some() || self.merged.0.elapsed() < MERGE_INTERVAL {
            return Ok(());
        }
        let rows: usize = self.batches.iter().map(|it| it.batch.num_rows()).sum();
        let Some(last) = self.batches.back().filter(|_| rows > self.merged.1 * 3 / 2) else {
            return Ok(());
        };
        let is_key = |name: &str| {
            !is_measure(name)
                && ![TIME, WAKER_STACK].contains(&name)
                && !STACK_COLUMNS.contains(&name)
        };
        let keys: Vec<_> = named_columns(&last.batch).filter(|(name, _)| is_key(name)).collect();
        // Lists, such as branch records, would come back as text.
        if keys.len() >= RowSet::MAX_COLUMNS || keys.iter().any(|it| it.1.data_type().is_nested()) {
            return Ok(());
        }
        let mut histogram = Histogram::new(&Aggregation {
            keys: keys.iter().map(|(name, _)| name.to_string()).collect(),
            stacks: last.batch.column_by_name(STACK).is_some(),
            ..Aggregation::default()
        })?;
        self.batches.drain(..).try_for_each(|it| histogram.add(&it.batch))?;
        let mut rows = 0;
        histogram.finish(|batch| {
            rows += batch.num_rows();
            let columns = named_columns(&batch).filter(|(name, _)| *name != OVERHEAD);
            self.batches
                .push_back(TimedBatch { batch: batch_of(batch.num_rows(), columns), times: None });
            Ok(())
        })?;
        self.merged = (Instant::now(), rows);
        self.epoch += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int64Type;
    use perfpipe_table::numbers_of;
    use perfpipe_table::view::Weights;

    use super::*;

    /// A sample in each millisecond of this second, in one of ten symbols.
    fn second(second: i64) -> RecordBatch {
        let rows: Vec<i64> = (0..1000).collect();
        let column =
            |of: &dyn Fn(i64) -> i64| numbers_of::<Int64Type, _>(&rows, |&it| Some(of(it)));
        let time = column(&|row| (second * 1000 + row) * 1_000_000);
        batch_of(rows.len(), [(TIME, time), (SYM_SIZE, column(&|row| row % 10))])
    }

    fn samples(rows: &Snapshot) -> i64 {
        let of =
            |it| (0..RecordBatch::num_rows(it)).map(move |row| Weights::new(it).get(row).count);
        rows.batches.iter().flat_map(of).sum()
    }

    #[test]
    fn a_window_keeps_no_more_than_it_shows() {
        let mut store = Store::new(Some(Duration::from_millis(2500)), false);
        for index in 0..100 {
            store.add(second(index), Instant::now()).unwrap();
            assert!(store.batches.len() <= 3);
        }
        let rows = store.rows(false).unwrap();
        assert_eq!((samples(&rows), rows.span), (2500, Some(2.5)));
    }

    #[test]
    fn a_window_has_the_part_of_a_wait_that_lies_in_it() {
        let mut store = Store::new(Some(Duration::from_secs(1)), false);
        let mut events = perfpipe_table::intern::Strings::default();
        let event = events.intern("off-cpu");
        let number = |number: i64| numbers_of::<Int64Type, _>(&[number], |&it| Some(it));
        let wait =
            [(TIME, number(0)), (PERIOD, number(5_500_000_000)), (EVENT, events.column([event]))];
        store.add(batch_of(1, wait), Instant::now()).unwrap();
        let rows = store.rows(false).unwrap().batches.remove(0);
        assert_eq!((rows.num_rows(), Weights::new(&rows).get(0).period), (1, 999_999_999));
    }

    #[test]
    fn merged_samples_keep_their_weight_in_a_row_for_each_that_is_distinct() {
        let mut store = Store::new(None, false);
        (0..100).for_each(|index| store.add(second(index), Instant::now()).unwrap());
        store.merged.0 -= MERGE_INTERVAL;
        store.merge_samples().unwrap();
        let rows = store.rows(false).unwrap();
        assert_eq!(
            (samples(&rows), rows.batches.len(), rows.batches[0].num_rows()),
            (100_000, 1, 10)
        );
    }
}
