//! The optional columns. A table has each only if some event fills it.

use std::hash::Hash;
use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use perfpipe_perf::{Cursor, DataSource, Events, sample_type};
use perfpipe_table::branches::BranchesBuilder;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::{batch_of, numbers_of};

use super::id_tables::IdTables;
use super::row::{OptionalValues, Scalars};
use super::tracepoints::{RawData, TracepointColumns};
use crate::frames::data::DataOwner;
use crate::frames::objects::Object;
use crate::frames::store::{FrameLifetime, FrameStore};
use crate::plan::{EventPlans, SampleUse, WaitMode};

/// The raw data at which a batch is full.
const RAW_BYTES: usize = 16 << 20;

/// Which of them a table has.
#[derive(Clone, Debug, Default)]
pub struct OptionalColumns {
    pub(crate) data: bool,
    pub(crate) weight: bool,
    /// `mem_op`, `mem_level`, `snoop` and `tlb`.
    pub(crate) source: bool,
    pub(crate) branches: bool,
    pub(crate) state: bool,
    pub(crate) pmu: bool,
    pub(crate) cgroup: bool,
    pub(crate) ppid: bool,
    pub(crate) cmdline: bool,
    /// `waker_*` and `uninterruptible`.
    wakers: bool,
    /// `parallelism` and `latency`.
    pub(crate) latency: bool,
    /// `size` and `lifetime`.
    pub(crate) heap: bool,
    fields: TracepointColumns,
}

impl OptionalColumns {
    /// Without `all_data`, addresses that only came along with DWARF stacks do not count.
    pub(crate) fn of(events: &Events, waiting: Option<WaitMode>, all_data: bool) -> Self {
        let (state, wakers) = (waiting.is_some(), waiting.is_some_and(|it| it.wakers));
        let mut columns = Self { state, ppid: state, wakers, ..Self::default() };
        for (event, plan) in events.list.iter().zip(EventPlans::new(events, waiting).list) {
            let wants_data = all_data || !plan.is_address_incidental;
            columns.data |= plan.has_address && wants_data;
            columns.weight |= plan.has_weight;
            columns.source |= plan.has_source && wants_data;
            columns.branches |= plan.has_branches;
            columns.pmu |= event.pmu.is_some();
            columns.cgroup |= event.attr.has(sample_type::CGROUP);
            if let Some(format) = plan.format.filter(|_| plan.purpose == SampleUse::Rows) {
                columns.fields.add_format(&format);
            }
        }
        columns
    }

    /// Adds those of another recording.
    pub fn merge(&mut self, other: &Self) {
        self.data |= other.data;
        self.weight |= other.weight;
        self.source |= other.source;
        self.branches |= other.branches;
        self.state |= other.state;
        self.pmu |= other.pmu;
        self.cgroup |= other.cgroup;
        self.ppid |= other.ppid;
        self.wakers |= other.wakers;
        self.latency |= other.latency;
        self.fields.merge(&other.fields);
    }

    pub fn is_empty(&self) -> bool {
        let Self {
            data,
            weight,
            source,
            branches,
            state,
            pmu,
            cgroup,
            ppid,
            cmdline,
            wakers,
            latency,
            heap,
            ref fields,
        } = *self;
        ![data, weight, source, branches, state, pmu, cgroup, ppid, cmdline, wakers, latency, heap]
            .contains(&true)
            && fields.is_empty()
    }

    /// Just these columns, null in all the rows.
    pub fn nulls(&self, rows: usize) -> RecordBatch {
        batch_of(rows, OptionalBuilder::nulls(self, rows))
    }
}

/// Collects their values for one batch.
#[derive(Default)]
pub(super) struct OptionalBuilder {
    /// Each with the end of its raw data.
    scalars: Vec<(Scalars, usize)>,
    branches: BranchesBuilder,
    waker_stacks: ListsBuilder,
    raw: Vec<u8>,
}

impl OptionalBuilder {
    pub fn push(&mut self, optional: &OptionalValues) {
        self.raw.extend_from_slice(&optional.raw);
        self.scalars.push((optional.scalars, self.raw.len()));
        if optional.scalars.has_branches {
            optional.branches.iter().for_each(|&branch| self.branches.push(branch));
            self.branches.end_row();
        } else {
            self.branches.push_null();
        }
        match &optional.waker_stack[..] {
            [] => self.waker_stacks.push_null(),
            stack => self.waker_stacks.push(stack),
        }
    }

    pub fn is_full(&self) -> bool {
        self.branches.is_full() || self.waker_stacks.is_full() || self.raw.len() >= RAW_BYTES
    }

    fn nulls(columns: &OptionalColumns, count: usize) -> Vec<(&str, ArrayRef)> {
        let mut rows = Self::default();
        (0..count).for_each(|_| rows.push(&OptionalValues::default()));
        let ((events, names), frames) =
            (&Default::default(), &FrameStore::new(FrameLifetime::Batch, false));
        let tables = IdTables { events, plans: &[], frames, objects: &[], names };
        rows.finish((&vec![0; count], &vec![0; count]), columns, &tables)
    }

    /// Takes the event and the period of each row.
    pub fn finish<'a>(
        self,
        (events, periods): (&[u32], &[i64]),
        columns: &'a OptionalColumns,
        tables: &IdTables,
    ) -> Vec<(&'a str, ArrayRef)> {
        let scalars = || self.scalars.iter().map(|(scalars, _)| scalars);
        let mut arrays = Vec::new();
        if columns.data {
            let owners = DistinctValues::new(scalars().map(|it| Some(it.location?.owner)));
            let of_object = |text: fn(&Object) -> Option<String>| {
                owners.column(|owner| text(&tables.objects[owner.object()? as usize]))
            };
            let name = |owner| match owner {
                DataOwner::Object(object) => Some(tables.objects[object as usize].name.clone()),
                DataOwner::Area(area) => Some(area.name().to_owned()),
            };
            let offset = |row: &(Scalars, usize)| Some(row.0.location?.offset);
            arrays.extend([
                (DATA_ADDR, numbers_of::<UInt64Type, _>(&self.scalars, |row| row.0.address)),
                (DATA_DSO, owners.column(name)),
                (DATA_DSO_PATH, of_object(|it| Some(it.id.path.clone()))),
                (DATA_BUILD_ID, of_object(|it| it.id.build_id.clone())),
                (DATA_FILE_ID, of_object(|it| it.id.file_id.as_ref().map(ToString::to_string))),
                (DATA_OFFSET, numbers_of::<UInt64Type, _>(&self.scalars, offset)),
            ]);
        }
        if columns.weight {
            arrays.push((WEIGHT, numbers_of::<Int64Type, _>(&self.scalars, |row| row.0.weight)));
        }
        if columns.source {
            let sources = DistinctValues::new(scalars().map(|it| it.source));
            arrays.extend([
                (MEM_OP, sources.column(DataSource::operation)),
                (MEM_LEVEL, sources.column(DataSource::level)),
                (SNOOP, sources.column(DataSource::snoop)),
                (TLB, sources.column(DataSource::tlb)),
            ]);
        }
        if columns.state {
            let states = DistinctValues::new(scalars().map(|it| it.state));
            arrays.push((STATE, states.column(|state| Some(state.name().to_owned()))));
        }
        if columns.pmu {
            let pmu = |event: u32| tables.events.list.get(event as usize)?.pmu.clone();
            arrays.push((PMU, DistinctValues::new(events.iter().copied().map(Some)).column(pmu)));
        }
        if columns.cgroup {
            arrays
                .push((CGROUP, tables.names.column(scalars().map(|it| it.cgroup.unwrap_or(NONE)))));
        }
        if !columns.fields.is_empty() {
            let mut start = 0;
            let traced = self.scalars.iter().map(|(scalars, end)| {
                let raw = &self.raw[std::mem::replace(&mut start, *end)..*end];
                Some((
                    scalars.traced? as usize,
                    Cursor::new(raw, tables.events.endian),
                    scalars.abi,
                ))
            });
            arrays.extend(columns.fields.decode(tables.plans, &traced.collect::<Vec<RawData>>()));
        }
        if columns.ppid {
            arrays.push((PPID, numbers_of::<Int32Type, _>(&self.scalars, |row| row.0.ppid)));
        }
        if columns.cmdline {
            arrays.push((
                CMDLINE,
                tables.names.column(scalars().map(|it| it.cmdline.unwrap_or(NONE))),
            ));
        }
        if columns.wakers {
            let table = |ids: &[u32]| tables.frames.table(ids, tables.objects);
            arrays.extend([
                (
                    WAKER_PID,
                    numbers_of::<Int32Type, _>(&self.scalars, |row| Some(row.0.waker?.0.0)),
                ),
                (
                    WAKER_TID,
                    numbers_of::<Int32Type, _>(&self.scalars, |row| Some(row.0.waker?.0.1)),
                ),
                (
                    WAKER_COMM,
                    tables.names.column(scalars().map(|it| it.waker.map_or(NONE, |it| it.1))),
                ),
                (WAKER_STACK, self.waker_stacks.finish_compact(tables.frames.len(), table)),
                (
                    UNINTERRUPTIBLE,
                    Arc::new(BooleanArray::from_iter(scalars().map(|it| it.is_uninterruptible))),
                ),
            ]);
        }
        if columns.latency {
            let share = |(row, period): (&Scalars, &i64)| {
                let threads = i64::from(row.parallelism?);
                Some(period.saturating_add(threads / 2) / threads)
            };
            arrays.extend([
                (PARALLELISM, numbers_of::<Int32Type, _>(&self.scalars, |row| row.0.parallelism)),
                (LATENCY, Arc::new(Int64Array::from_iter(scalars().zip(periods).map(share)))),
            ]);
        }
        if columns.heap {
            arrays.extend([
                (SIZE, numbers_of::<Int64Type, _>(&self.scalars, |row| row.0.size)),
                (LIFETIME, numbers_of::<Int64Type, _>(&self.scalars, |row| row.0.lifetime)),
            ]);
        }
        if columns.branches {
            let table = |ids: &[u32]| tables.frames.table(ids, tables.objects);
            arrays.push((BRANCHES, self.branches.finish(tables.frames.len(), table)));
        }
        arrays
    }
}

/// A value for each row, so that text is made once for each distinct one.
struct DistinctValues<T> {
    values: Distinct<T>,
    rows: Vec<Option<u32>>,
}

impl<T: Copy + Eq + Hash> DistinctValues<T> {
    fn new(rows: impl Iterator<Item = Option<T>>) -> Self {
        let mut values = Distinct::default();
        let rows = rows.map(|value| Some(values.intern(value?))).collect();
        Self { values, rows }
    }

    fn column(&self, text: impl Fn(T) -> Option<String>) -> ArrayRef {
        let mut strings = Strings::default();
        let texts = self.values.iter().map(|&value| text(value));
        let ids: Vec<u32> = texts.map(|text| strings.intern_optional(text.as_deref())).collect();
        strings.column(self.rows.iter().map(|row| row.map_or(NONE, |it| ids[it as usize])))
    }
}
