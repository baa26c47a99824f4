//! Lays rows out as the columns of the annotation table.

use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Losses, Weight};
use perfpipe_table::{RecordBatch, batch_of, numbers_of};

use crate::branch_counts::BranchCounts;
use crate::profile::{Event, Profile};

/// An id in a batch's strings, or null.
#[derive(Clone, Copy)]
pub(crate) struct StringId(u32);

impl Default for StringId {
    fn default() -> Self {
        Self(NONE)
    }
}

/// The columns that an instruction's rows share. The default is all nulls.
#[derive(Clone, Copy, Default)]
pub(crate) struct InstructionColumns {
    pub dso: StringId,
    pub build_id: StringId,
    pub sym: StringId,
    pub address: Option<u64>,
    pub sym_offset: Option<u64>,
    pub func: StringId,
    pub file: StringId,
    pub line: Option<i32>,
    pub source: StringId,
    pub raw: StringId,
    pub text: StringId,
    pub label: StringId,
    pub flow: StringId,
    pub target: Option<u64>,
    pub target_sym: StringId,
    pub block: Option<u64>,
    pub header: Option<u64>,
    pub loop_parent: Option<u64>,
    pub loop_depth: Option<i32>,
    pub loop_lines: StringId,
    pub legend: StringId,
    pub code_fault: StringId,
}

struct Row {
    line: usize,
    event: usize,
    weight: Weight,
    losses: Losses,
    branch_counts: Option<BranchCounts>,
}

/// Collects the rows of one batch.
#[derive(Default)]
pub(crate) struct BatchBuilder {
    strings: Strings,
    /// The name and the total period of each event.
    events: Vec<(StringId, i64)>,
    lines: Vec<InstructionColumns>,
    rows: Vec<Row>,
    has_branches: bool,
    has_unsampled: bool,
    samples_id: StringId,
}

impl BatchBuilder {
    pub fn new(profile: &Profile) -> Self {
        let mut rows = Self { has_branches: profile.fall_throughs.is_some(), ..Self::default() };
        let events =
            profile.events.iter().map(|it| (rows.intern(it.name.as_deref()), it.total.period));
        rows.events = events.collect();
        (rows.samples_id, rows.has_unsampled) =
            (rows.intern(profile.id.as_deref()), profile.has_unsampled);
        rows
    }

    /// The losses, which end a table. There may be none.
    pub fn last(profile: &Profile) -> RecordBatch {
        let mut last = Self::new(profile);
        let losses = profile.events.iter().enumerate().filter(|(_, it)| !it.losses.is_zero());
        let row = |(event, it): (usize, &Event)| Row {
            line: 0,
            event,
            weight: Weight::default(),
            losses: it.losses,
            branch_counts: None,
        };
        (last.lines, last.rows) = (vec![InstructionColumns::default()], losses.map(row).collect());
        last.finish()
    }

    pub fn intern<'a>(&mut self, text: impl Into<Option<&'a str>>) -> StringId {
        StringId(self.strings.intern_optional(text.into()))
    }

    /// Adds a row for each event, with what `measures` gives for its index.
    pub fn push(
        &mut self,
        line: InstructionColumns,
        measures: impl Fn(usize) -> (Weight, Option<BranchCounts>),
    ) {
        let index = self.lines.len();
        self.lines.push(line);
        for event in 0..self.events.len() {
            let (weight, branch_counts) = measures(event);
            self.rows.push(Row {
                line: index,
                event,
                weight,
                losses: Losses::default(),
                branch_counts,
            });
        }
    }

    pub fn finish(self) -> RecordBatch {
        let Self { strings, events, lines, rows, has_branches, has_unsampled, samples_id } = &self;
        // A macro, so that each column gets a loop of its own with no call in it.
        macro_rules! column {
            ($field:ident) => {
                strings.column(rows.iter().map(|row| lines[row.line].$field.0))
            };
            ($field:ident, $kind:ty) => {
                numbers_of::<$kind, _>(rows, |row| lines[row.line].$field)
            };
        }
        let columns = [
            (DSO, column!(dso)),
            (BUILD_ID, column!(build_id)),
            (SYM, column!(sym)),
            (ADDRESS, column!(address, UInt64Type)),
            (SYM_OFFSET, column!(sym_offset, UInt64Type)),
            (FUNC, column!(func)),
            (FILE, column!(file)),
            (LINE, column!(line, Int32Type)),
            (SOURCE_TEXT, column!(source)),
            (RAW, column!(raw)),
            (TEXT, column!(text)),
            (LABEL, column!(label)),
            (FLOW, column!(flow)),
            (TARGET, column!(target, UInt64Type)),
            (TARGET_SYM, column!(target_sym)),
            (BLOCK, column!(block, UInt64Type)),
            (LOOP, column!(header, UInt64Type)),
            (LOOP_PARENT, column!(loop_parent, UInt64Type)),
            (LOOP_DEPTH, column!(loop_depth, Int32Type)),
            (LOOP_LINES, column!(loop_lines)),
            (LEGEND, column!(legend)),
            (CODE_FAULT, column!(code_fault)),
            (EVENT_PERIOD, numbers_of::<Int64Type, _>(rows, |row| Some(events[row.event].1))),
            (EVENT, strings.column(rows.iter().map(|row| events[row.event].0.0))),
            (COUNT, numbers_of::<Int64Type, _>(rows, |row| Some(row.weight.count))),
            (PERIOD, numbers_of::<Int64Type, _>(rows, |row| Some(row.weight.period))),
            (LOST, numbers_of::<Int64Type, _>(rows, |row| Some(row.losses.lost))),
        ];
        let branch_counts = has_branches.then(|| {
            [
                (
                    EXECUTED,
                    numbers_of::<Int64Type, _>(rows, |row| Some(row.branch_counts?.executed)),
                ),
                (TAKEN, numbers_of::<Int64Type, _>(rows, |row| row.branch_counts?.taken)),
                (
                    LOOP_TRIPS,
                    numbers_of::<Float64Type, _>(rows, |row| row.branch_counts?.loop_trips),
                ),
            ]
        });
        let id = (SAMPLES_ID, strings.column(rows.iter().map(|_| samples_id.0)));
        let unsampled = has_unsampled.then(|| {
            (UNSAMPLED, numbers_of::<Int64Type, _>(rows, |row| Some(row.losses.unsampled)))
        });
        let more = branch_counts.into_iter().flatten().chain([id]).chain(unsampled);
        batch_of(rows.len(), columns.into_iter().chain(more))
    }
}
