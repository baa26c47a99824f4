//! Collects rows, and turns them into a batch with the columns that every source writes.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, TimestampMicrosecondArray, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Renumbering};
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::stack::Quality;
use perfpipe_table::{RecordBatch, Unit, batch_of, named_columns, numbers_of};

use super::frames::{Frame, FrameTable};

const BATCH_ROWS: usize = 1 << 16;

/// One row, but for its frames. Text is an id in [`FrameTable::strings`].
#[derive(Clone, Copy)]
pub(super) struct SampleRow {
    pub event: u32,
    pub count: i64,
    pub period: i64,
    pub unit: Option<Unit>,
    pub lost: i64,
    pub time: Option<i64>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<i32>,
    pub comm: u32,
    pub ip: Option<u64>,
    pub label: u32,
    pub is_truncated: bool,
}

impl SampleRow {
    pub fn new(event: u32, count: i64, period: i64) -> Self {
        Self {
            event,
            count,
            period,
            unit: None,
            lost: 0,
            time: None,
            pid: None,
            tid: None,
            cpu: None,
            comm: NONE,
            ip: None,
            label: NONE,
            is_truncated: false,
        }
    }
}

pub(super) struct BatchBuilder {
    pub frames: FrameTable,
    /// When the recording began, in microseconds since 1970.
    pub started: Option<i64>,
    /// The column of the rows' labels, if there is one.
    pub label: Option<&'static str>,
    rows: Vec<SampleRow>,
    leaves: Vec<u32>,
    stacks: Option<ListsBuilder>,
    /// The leaf of a row that has no frames.
    unknown: u32,
}

impl BatchBuilder {
    pub fn new(with_stacks: bool) -> Self {
        let mut frames = FrameTable::default();
        let unknown = frames.list.intern(Frame::UNKNOWN);
        let stacks = with_stacks.then(ListsBuilder::default);
        Self {
            frames,
            started: None,
            label: None,
            rows: Vec::new(),
            leaves: Vec::new(),
            stacks,
            unknown,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= BATCH_ROWS || self.stacks.as_ref().is_some_and(ListsBuilder::is_full)
    }

    /// The stack is leaf first.
    #[inline]
    pub fn push(&mut self, row: SampleRow, stack: &[u32]) {
        self.rows.push(row);
        self.leaves.push(stack.first().copied().unwrap_or(self.unknown));
        match &mut self.stacks {
            Some(stacks) if stack.is_empty() => stacks.push_null(),
            Some(stacks) => stacks.push(stack),
            None => {}
        }
    }

    /// Removes the rows so far, and gives them with the format's `own` columns.
    pub fn take<'a>(&mut self, own: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
        let (rows, frames) = (&self.rows, &self.frames);
        let started = TimestampMicrosecondArray::from(vec![self.started; rows.len()]);
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            (EVENT, frames.strings.column(rows.iter().map(|it| it.event))),
            (COUNT, numbers_of::<Int64Type, _>(rows, |it| Some(it.count))),
            (PERIOD, numbers_of::<Int64Type, _>(rows, |it| Some(it.period))),
            (LOST, numbers_of::<Int64Type, _>(rows, |it| Some(it.lost))),
            (TIME, numbers_of::<Int64Type, _>(rows, |it| it.time)),
            (STARTED, Arc::new(started.with_timezone("UTC"))),
            (PID, numbers_of::<Int32Type, _>(rows, |it| it.pid)),
            (TID, numbers_of::<Int32Type, _>(rows, |it| it.tid)),
            (CPU, numbers_of::<Int32Type, _>(rows, |it| it.cpu)),
            (COMM, frames.strings.column(rows.iter().map(|it| it.comm))),
            (IP, numbers_of::<UInt64Type, _>(rows, |it| it.ip)),
        ];
        let mut used = Renumbering::new(frames.list.len());
        let leaves = UInt32Array::from_iter_values(self.leaves.drain(..).map(|it| used.number(it)));
        let distinct = frames.table(used.ids());
        columns.extend(named_columns(&distinct).map(|(name, array)| {
            (name, take(&array, &leaves, None).expect("each leaf is a row of the table"))
        }));
        if let Some(stacks) = self.stacks.as_mut().map(std::mem::take) {
            let quality = |row: &SampleRow| {
                if row.is_truncated { Quality::NOT_RECORDED } else { Quality::COMPLETE }
            };
            columns.push((STACK, stacks.finish_compact(frames.list.len(), |it| frames.table(it))));
            columns.extend(Quality::columns(&rows.iter().map(quality).collect::<Vec<_>>()));
        }
        if let Some(name) = self.label {
            columns.push((name, frames.strings.column(rows.iter().map(|it| it.label))));
        }
        for (name, array) in own {
            match columns.iter_mut().find(|column| column.0 == name) {
                Some(column) => column.1 = array,
                None => columns.push((name, array)),
            }
        }
        columns.push((UNIT, Unit::column(rows.iter().map(|it| it.unit))));
        let batch = batch_of(rows.len(), columns);
        self.rows.clear();
        batch
    }
}
