//! Collects rows, a column at a time, and turns them into a batch.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::stack::Quality;
use perfpipe_table::{Unit, batch_of, named_columns, take};

use super::id_tables::IdTables;
use super::leaf_sums::{LeafKey, LeafSums};
use super::numbers::NumbersBuilder;
use super::optional::{OptionalBuilder, OptionalColumns};
use super::row::{OptionalValues, Row};
use crate::options::Options;
use crate::plan::{ALLOCATED, HEAP_EVENTS};

/// Enough to amortize the cost of the dictionaries, which every stage pays for each batch. More
/// would cost memory and gain little.
const BATCH_ROWS: usize = 48_000;

/// A batch of sums stands for this many samples at most, so that later stages keep busy.
const SUMMED_SAMPLES: usize = 1 << 19;

/// Batches start at this many samples and double, so that `psym` soon has objects to load.
const FIRST_SAMPLES: usize = 1 << 12;

pub(super) struct RowBuffer {
    /// Those that the rows stand for, and how many fill the batch.
    samples: usize,
    most_samples: usize,
    sums: LeafSums,
    events: Vec<u32>,
    counts: Vec<i64>,
    periods: Vec<i64>,
    losses: Vec<i64>,
    /// The few rows that have an unsampled period, with that.
    unsampled: Vec<(usize, i64)>,
    times: NumbersBuilder<Int64Type>,
    pids: NumbersBuilder<Int32Type>,
    tids: NumbersBuilder<Int32Type>,
    cpus: NumbersBuilder<Int32Type>,
    comms: Vec<u32>,
    ips: NumbersBuilder<UInt64Type>,
    leaves: Vec<u32>,
    stacks: Option<(ListsBuilder, Vec<Quality>)>,
    optional: Option<Box<OptionalBuilder>>,
}

/// Which columns a batch has besides the usual ones, and the values that all its rows share.
pub(super) struct Layout<'a> {
    pub optional: &'a OptionalColumns,
    pub waiting_event: Option<&'a str>,
    pub started: Option<i64>,
    pub tags: &'a [(String, String)],
    pub has_unsampled: bool,
}

impl RowBuffer {
    pub fn new(options: &Options, with_optional: bool) -> Self {
        Self {
            stacks: options.stacks.then(Default::default),
            optional: with_optional.then(Default::default),
            ..Self::with_capacity(0)
        }
    }

    fn with_capacity(expected: usize) -> Self {
        Self {
            samples: 0,
            most_samples: FIRST_SAMPLES,
            sums: LeafSums::default(),
            events: Vec::with_capacity(expected),
            counts: Vec::with_capacity(expected),
            periods: Vec::with_capacity(expected),
            losses: Vec::with_capacity(expected),
            unsampled: Vec::new(),
            times: NumbersBuilder::with_capacity(expected),
            pids: NumbersBuilder::with_capacity(expected),
            tids: NumbersBuilder::with_capacity(expected),
            cpus: NumbersBuilder::with_capacity(expected),
            comms: Vec::with_capacity(expected),
            ips: NumbersBuilder::with_capacity(expected),
            leaves: Vec::with_capacity(expected),
            stacks: None,
            optional: None,
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.samples >= self.most_samples
            || self.len() >= BATCH_ROWS
            || self.stacks.as_ref().is_some_and(|(stacks, _)| stacks.is_full())
            || self.optional.as_ref().is_some_and(|optional| optional.is_full())
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        row: &Row,
        stack: Option<&[u32]>,
        quality: Quality,
        optional: &OptionalValues,
    ) {
        self.samples += 1;
        self.events.push(row.event as u32);
        self.counts.push(row.count);
        self.periods.push(row.period);
        self.losses.push(row.lost);
        self.times.push(row.time);
        self.pids.push(row.task.map(|task| task.0));
        self.tids.push(row.task.map(|task| task.1));
        self.cpus.push(row.cpu);
        self.comms.push(row.comm);
        self.ips.push(row.ip);
        self.leaves.push(row.leaf);
        if let Some((stacks, qualities)) = &mut self.stacks {
            match stack {
                Some(stack) => stacks.push(stack),
                None => stacks.push_null(),
            }
            qualities.push(quality);
        }
        if let Some(rows) = &mut self.optional {
            rows.push(optional);
        }
    }

    /// Tells whether an earlier row has taken the sample.
    #[inline(always)]
    pub fn add_to_sum(&mut self, key: &LeafKey, period: i64) -> bool {
        let is_added = self.sums.add(key, period);
        self.samples += usize::from(is_added);
        is_added
    }

    /// Lets the last row take the later samples of this key.
    pub fn start_sum(&mut self, key: LeafKey) {
        self.sums.start(key, self.len() - 1, self.periods[self.len() - 1]);
    }

    /// Sets the column `unsampled` of the last row.
    pub fn set_unsampled(&mut self, period: i64) {
        self.unsampled.push((self.len() - 1, period));
    }

    /// Moves the rows so far into a batch.
    pub fn take(&mut self, layout: &Layout, tables: &IdTables) -> RecordBatch {
        self.sums.drain_into(&mut self.counts, &mut self.periods);
        let stacks = self.stacks.as_mut().map(|(last, _)| {
            let mut next = ListsBuilder::default();
            next.entries().reserve(last.entries().len() * 9 / 8);
            (next, Vec::new())
        });
        let next = Self {
            most_samples: self.most_samples.max(2 * self.samples).min(SUMMED_SAMPLES),
            sums: std::mem::take(&mut self.sums),
            stacks,
            optional: self.optional.as_ref().map(|_| Default::default()),
            ..Self::with_capacity(self.len())
        };
        std::mem::replace(self, next).finish(layout, tables)
    }

    fn finish(self, layout: &Layout, tables: &IdTables) -> RecordBatch {
        let rows = self.len();
        let IdTables { frames, objects, .. } = *tables;
        let mut names = Strings::default();
        let events: Vec<u32> = tables.events.list.iter().map(|it| names.intern(&it.name)).collect();
        let waiting = names.intern_optional(layout.waiting_event);
        let heap = HEAP_EVENTS.iter().filter(|_| layout.optional.heap);
        let heap: Vec<u32> = heap.map(|it| names.intern(it)).collect();
        let name = |&event: &u32| {
            let of_heap = || heap.get(ALLOCATED.wrapping_sub(event as usize));
            events.get(event as usize).or_else(of_heap).copied().unwrap_or(waiting)
        };
        let started = match layout.started {
            Some(started) => TimestampMicrosecondArray::from_value(started, rows),
            None => TimestampMicrosecondArray::new_null(rows),
        };
        let optional = self
            .optional
            .map(|it| it.finish((&self.events, &self.periods), layout.optional, tables));
        let is_last = |it: &(&str, ArrayRef)| LAST_COLUMNS.contains(&it.0);
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            (EVENT, names.column(self.events.iter().map(name))),
            (COUNT, Arc::new(Int64Array::from(self.counts))),
            (PERIOD, Arc::new(Int64Array::from(self.periods))),
            (LOST, Arc::new(Int64Array::from(self.losses))),
            (TIME, self.times.finish()),
            (STARTED, Arc::new(started.with_timezone("UTC"))),
            (PID, self.pids.finish()),
            (TID, self.tids.finish()),
            (CPU, self.cpus.finish()),
            (COMM, tables.names.column(self.comms)),
            (IP, self.ips.finish()),
        ];
        let leaves = frames.table(&self.leaves, objects);
        columns.extend(named_columns(&leaves));
        if let Some((stacks, qualities)) = self.stacks {
            let table = |ids: &[u32]| frames.table(ids, objects);
            columns.push((STACK, stacks.finish_compact(frames.len(), table)));
            columns.extend(Quality::columns(&qualities));
        }
        columns.extend(optional.into_iter().flatten());
        for (key, value) in layout.tags {
            columns.retain(|column| column.0 != key);
            let id = names.intern(value);
            columns.push((key, names.column(std::iter::repeat_n(id, rows))));
        }
        if layout.has_unsampled {
            let mut periods = vec![0; rows];
            self.unsampled.iter().for_each(|&(row, period)| periods[row] = period);
            columns.push((UNSAMPLED, Arc::new(Int64Array::from(periods))));
        }
        // Waits and allocations are the events that are not in the list.
        let is_time = tables.events.list.iter().map(|it| it.attr.is_clock() || it.is_off_cpu());
        let own = is_time.chain([true]).map(|it| it.then_some(Unit::Nanoseconds));
        let (units, waits) =
            (Unit::column(own.chain(HEAP_EVENTS.map(Unit::of_event))), events.len() as u32);
        let index = |&event: &u32| match ALLOCATED.wrapping_sub(event as usize) {
            of_heap @ ..4 => waits + 1 + of_heap as u32,
            _ => event.min(waits),
        };
        columns.push((UNIT, take(&units, &Vec::from_iter(self.events.iter().map(index)))));
        columns.sort_by_key(is_last);
        batch_of(rows, columns)
    }
}
