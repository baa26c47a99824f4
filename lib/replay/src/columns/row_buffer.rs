//! Collects rows, a column at a time, and turns them into a batch.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use perfpipe_calltree::StacksBuilder;
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::stack::Quality;
use perfpipe_table::{batch_of, named_columns};

use super::id_tables::IdTables;
use super::numbers::NumbersBuilder;
use super::optional::{OptionalBuilder, OptionalColumns};
use super::row::{OptionalValues, Row};

/// Enough to amortize the cost of the dictionaries, which every stage pays for each batch. More
/// would cost memory and gain little.
const BATCH_ROWS: usize = 48_000;

pub(super) struct RowBuffer {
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
    stacks: Option<(StacksBuilder, Vec<Quality>)>,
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
    /// `expected` is a guess at the number of rows.
    pub fn new(with_stacks: bool, with_optional: bool, expected: usize) -> Self {
        Self {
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
            stacks: with_stacks.then(Default::default),
            optional: with_optional.then(Default::default),
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= BATCH_ROWS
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
                None => stacks.push_node(None),
            }
            qualities.push(quality);
        }
        if let Some(rows) = &mut self.optional {
            rows.push(optional);
        }
    }

    /// Sets the column `unsampled` of the last row.
    pub fn set_unsampled(&mut self, period: i64) {
        self.unsampled.push((self.len() - 1, period));
    }

    /// Moves the rows so far into a batch.
    pub fn take(&mut self, layout: &Layout, tables: &IdTables) -> RecordBatch {
        let next = Self::new(self.stacks.is_some(), self.optional.is_some(), self.len());
        std::mem::replace(self, next).finish(layout, tables)
    }

    fn finish(self, layout: &Layout, tables: &IdTables) -> RecordBatch {
        let rows = self.len();
        let IdTables { frames, objects, .. } = *tables;
        let mut names = Strings::default();
        let events: Vec<u32> = tables.events.list.iter().map(|it| names.intern(&it.name)).collect();
        let waiting = names.intern_optional(layout.waiting_event);
        let name = |&event: &u32| events.get(event as usize).copied().unwrap_or(waiting);
        let started = match layout.started {
            Some(started) => TimestampMicrosecondArray::from_value(started, rows),
            None => TimestampMicrosecondArray::new_null(rows),
        };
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
        if let Some(optional) = self.optional {
            columns.extend(optional.finish(&self.events, layout.optional, tables));
        }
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
        batch_of(rows, columns)
    }
}
