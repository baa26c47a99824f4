//! Collects rows, a column at a time, and turns them into a batch.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use perfpipe_calltree::StacksBuilder;
use perfpipe_perf::Events;
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::stack::Quality;
use perfpipe_table::{batch_of, named_columns};

use super::numbers::NumbersBuilder;
use super::optional::OptionalColumns;
use super::optional_values::{Further, FurtherRows};
use crate::frames::resolver::Resolver;
use crate::plan::Plans;

/// Enough to spread the cost of the dictionaries, which every stage pays for each batch. More
/// would cost memory and gain little.
const BATCH_ROWS: usize = 48_000;

/// The event of rows about waiting, which is none of the recording's.
pub(crate) const WAITING: usize = u32::MAX as usize;

/// One row, but for its stack and its further columns.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub event: usize,
    pub count: i64,
    pub period: i64,
    pub lost: i64,
    pub time: Option<i64>,
    pub task: Option<(i32, i32)>,
    pub cpu: Option<i32>,
    pub comm: u32,
    pub ip: Option<u64>,
    pub leaf: u32,
}

pub(crate) struct Rows {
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
    further: Option<Box<FurtherRows>>,
}

/// What the rows of a batch have in common.
pub(crate) struct Context<'a> {
    pub events: &'a Events,
    pub resolver: &'a Resolver,
    pub plans: &'a Plans,
    pub columns: &'a OptionalColumns,
    /// Those of threads and cgroups.
    pub names: &'a Strings,
    pub started: Option<i64>,
    pub tags: &'a [(String, String)],
    pub has_unsampled: bool,
}

impl Rows {
    /// `expected` is a guess at the number of rows.
    pub fn new(with_stacks: bool, with_further: bool, expected: usize) -> Self {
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
            further: with_further.then(Default::default),
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= BATCH_ROWS
            || self.stacks.as_ref().is_some_and(|(stacks, _)| stacks.is_full())
            || self.further.as_ref().is_some_and(|further| further.is_full())
    }

    #[inline(always)]
    pub fn push(&mut self, row: &Row, stack: Option<&[u32]>, quality: Quality, further: &Further) {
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
        if let Some(rows) = &mut self.further {
            rows.push(further);
        }
    }

    /// For the last row.
    pub fn set_unsampled(&mut self, period: i64) {
        self.unsampled.push((self.len() - 1, period));
    }

    /// The rows so far, which are then gone from here.
    pub fn take(&mut self, context: &Context) -> RecordBatch {
        let next = Self::new(self.stacks.is_some(), self.further.is_some(), self.len());
        std::mem::replace(self, next).finish(context)
    }

    fn finish(self, context: &Context) -> RecordBatch {
        let rows = self.len();
        let Resolver { frames, objects, .. } = context.resolver;
        let mut names = Strings::default();
        let events: Vec<u32> =
            context.events.list.iter().map(|it| names.intern(&it.name)).collect();
        let waiting = names.intern_optional(context.plans.waiting_event());
        let name = |&event: &u32| events.get(event as usize).copied().unwrap_or(waiting);
        let started = match context.started {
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
            (COMM, context.names.column(self.comms)),
            (IP, self.ips.finish()),
        ];
        let leaves = frames.table(&self.leaves, &objects.list);
        columns.extend(named_columns(&leaves));
        if let Some((stacks, qualities)) = self.stacks {
            let table = |ids: &[u32]| frames.table(ids, &objects.list);
            columns.push((STACK, stacks.finish_compact(frames.len(), table)));
            columns.extend(Quality::columns(&qualities));
        }
        if let Some(further) = self.further {
            columns.extend(further.finish(&self.events, context));
        }
        for (key, value) in context.tags {
            columns.retain(|column| column.0 != key);
            let id = names.intern(value);
            columns.push((key, names.column(std::iter::repeat_n(id, rows))));
        }
        if context.has_unsampled {
            let mut periods = vec![0; rows];
            self.unsampled.iter().for_each(|&(row, period)| periods[row] = period);
            columns.push((UNSAMPLED, Arc::new(Int64Array::from(periods))));
        }
        batch_of(rows, columns)
    }
}
