//! The columns that only some recordings have.

use std::hash::Hash;

use arrow_array::ArrayRef;
use arrow_array::types::{Int64Type, UInt64Type};
use perfpipe_perf::{Cursor, DataSource, Events};
use perfpipe_table::branches::{Branch, BranchesBuilder};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::numbers_of;

use super::optional::OptionalColumns;
use super::rows::Context;
use super::syscalls::Abi;
use super::tracepoints::Traced;
use crate::frames::data::{Holder, Spot};
use crate::frames::objects::Object;
use crate::frames::store::{Frames, Lifetime};
use crate::plan::Plan;
use crate::processes::timeline::State;
use crate::sweep::Reference;

/// The raw data at which a batch is full.
const RAW_BYTES: usize = 16 << 20;

/// One row's values. The replay fills the same one again and again.
#[derive(Clone, Default)]
pub(crate) struct Further {
    pub facts: Facts,
    pub branches: Vec<Branch>,
    pub raw: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    pub address: Option<u64>,
    pub spot: Option<Spot>,
    pub weight: Option<i64>,
    pub source: Option<DataSource>,
    pub has_branches: bool,
    /// The event whose format the raw data has.
    pub traced: Option<u32>,
    pub abi: Option<Abi>,
    pub state: Option<State>,
    /// An id among the replay's names.
    pub cgroup: Option<u32>,
}

impl Further {
    pub fn with(facts: Facts) -> Self {
        Self { facts, ..Self::default() }
    }

    pub fn frames(&mut self) -> impl Iterator<Item = &mut u32> {
        self.branches.iter_mut().flat_map(|branch| [&mut branch.from, &mut branch.to])
    }

    pub fn visit(&mut self, visit: &mut impl FnMut(Reference)) {
        self.frames().for_each(|frame| visit(Reference::Frame(frame)));
        self.facts.cgroup.iter_mut().for_each(|name| visit(Reference::Name(name)));
        if let Some(Spot { holder: Holder::Object(object), .. }) = self.facts.spot {
            visit(Reference::Object(object));
        }
    }
}

#[derive(Default)]
pub(crate) struct FurtherRows {
    /// Each with the end of its raw data.
    facts: Vec<(Facts, usize)>,
    branches: BranchesBuilder,
    raw: Vec<u8>,
}

/// What the ids in the rows stand for.
struct Known<'a> {
    events: &'a Events,
    plans: &'a [Plan],
    frames: &'a Frames,
    objects: &'a [Object],
    names: &'a Strings,
}

impl FurtherRows {
    pub fn push(&mut self, further: &Further) {
        self.raw.extend_from_slice(&further.raw);
        self.facts.push((further.facts, self.raw.len()));
        if further.facts.has_branches {
            further.branches.iter().for_each(|&branch| self.branches.push(branch));
            self.branches.end_row();
        } else {
            self.branches.push_null();
        }
    }

    pub fn is_full(&self) -> bool {
        self.branches.is_full() || self.raw.len() >= RAW_BYTES
    }

    /// `events` has the event of each row.
    pub fn finish<'a>(self, events: &[u32], context: &Context<'a>) -> Vec<(&'a str, ArrayRef)> {
        let known = Known {
            events: context.events,
            plans: &context.plans.list,
            frames: &context.resolver.frames,
            objects: &context.resolver.objects.list,
            names: context.names,
        };
        self.arrays(events, context.columns, &known)
    }

    pub fn nulls(columns: &OptionalColumns, count: usize) -> Vec<(&str, ArrayRef)> {
        let mut rows = Self::default();
        (0..count).for_each(|_| rows.push(&Further::default()));
        let ((events, names), frames) = (&Default::default(), &Frames::new(Lifetime::Batch));
        let known = Known { events, plans: &[], frames, objects: &[], names };
        rows.arrays(&vec![0; count], columns, &known)
    }

    fn arrays<'a>(
        self,
        events: &[u32],
        columns: &'a OptionalColumns,
        known: &Known,
    ) -> Vec<(&'a str, ArrayRef)> {
        let facts = || self.facts.iter().map(|(facts, _)| facts);
        let mut arrays = Vec::new();
        if columns.data {
            let holders = Keyed::new(facts().map(|it| Some(it.spot?.holder)));
            let of_object = |text: fn(&Object) -> Option<String>| {
                holders.column(|holder| text(&known.objects[holder.object()? as usize]))
            };
            let name = |holder| match holder {
                Holder::Object(object) => Some(known.objects[object as usize].name.clone()),
                Holder::Area(area) => Some(area.name().to_owned()),
            };
            let offset = |row: &(Facts, usize)| Some(row.0.spot?.offset);
            arrays.extend([
                (DATA_ADDR, numbers_of::<UInt64Type, _>(&self.facts, |row| row.0.address)),
                (DATA_DSO, holders.column(name)),
                (DATA_DSO_PATH, of_object(|it| Some(it.id.path.clone()))),
                (DATA_BUILD_ID, of_object(|it| it.id.build_id.clone())),
                (DATA_FILE_ID, of_object(|it| it.id.file_id.as_ref().map(ToString::to_string))),
                (DATA_OFFSET, numbers_of::<UInt64Type, _>(&self.facts, offset)),
            ]);
        }
        if columns.weight {
            arrays.push((WEIGHT, numbers_of::<Int64Type, _>(&self.facts, |row| row.0.weight)));
        }
        if columns.source {
            let sources = Keyed::new(facts().map(|it| it.source));
            arrays.extend([
                (MEM_OP, sources.column(DataSource::operation)),
                (MEM_LEVEL, sources.column(DataSource::level)),
                (SNOOP, sources.column(DataSource::snoop)),
                (TLB, sources.column(DataSource::tlb)),
            ]);
        }
        if columns.state {
            let states = Keyed::new(facts().map(|it| it.state));
            arrays.push((STATE, states.column(|state| Some(state.name().to_owned()))));
        }
        if columns.pmu {
            let pmu = |event: u32| known.events.list.get(event as usize)?.pmu.clone();
            arrays.push((PMU, Keyed::new(events.iter().copied().map(Some)).column(pmu)));
        }
        if columns.cgroup {
            arrays.push((CGROUP, known.names.column(facts().map(|it| it.cgroup.unwrap_or(NONE)))));
        }
        if !columns.fields.is_empty() {
            let mut start = 0;
            let traced = self.facts.iter().map(|(facts, end)| {
                let raw = &self.raw[std::mem::replace(&mut start, *end)..*end];
                Some((facts.traced? as usize, Cursor::new(raw, known.events.endian), facts.abi))
            });
            arrays.extend(columns.fields.decode(known.plans, &traced.collect::<Vec<Traced>>()));
        }
        if columns.branches {
            let table = |ids: &[u32]| known.frames.table(ids, known.objects);
            arrays.push((BRANCHES, self.branches.finish(known.frames.len(), table)));
        }
        arrays
    }
}

/// A value for each row, so that text is made once for each distinct one.
struct Keyed<T> {
    values: Distinct<T>,
    rows: Vec<Option<u32>>,
}

impl<T: Copy + Eq + Hash> Keyed<T> {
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
