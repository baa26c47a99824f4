//! Lays rows out as the columns of the annotation table.

use std::sync::Arc;

use arrow_array::builder::PrimitiveBuilder;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, Int64Array};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Losses, Weight};
use perfpipe_table::{RecordBatch, batch_of, numbers_of};

use crate::branch_counts::BranchCounts;
use crate::profile::Profile;
use crate::sampled_function::Hit;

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
    pub language: StringId,
    pub field: StringId,
    pub loop_vector_bits: Option<i32>,
    pub inlined_at_file: StringId,
    pub inlined_at_line: Option<i32>,
    pub inlined_at_source: StringId,
}

/// What differs between an instruction's rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Measures {
    pub weight: Weight,
    pub callee: Weight,
    pub call_targets: StringId,
    pub branch_counts: Option<BranchCounts>,
}

impl Measures {
    pub fn add<P>(&mut self, hit: &Hit<P>) {
        self.weight += hit.weight;
        self.callee += hit.callee;
    }

    /// The sum of those of the hits that are of this event.
    pub fn of<P>(hits: &[Hit<P>], event: usize) -> Self {
        let mut sum = Self::default();
        hits.iter().filter(|hit| hit.event == event).for_each(|hit| sum.add(hit));
        sum
    }
}

const TEXT_COLUMNS: usize = 19;

/// Collects the rows of one batch, column by column.
pub(crate) struct BatchBuilder<'a> {
    profile: &'a Profile,
    strings: Strings,
    event_names: Vec<StringId>,
    /// The index of each row's event.
    events: Vec<u32>,
    texts: [Vec<u32>; TEXT_COLUMNS],
    addresses: [PrimitiveBuilder<UInt64Type>; 6],
    numbers: [PrimitiveBuilder<Int32Type>; 4],
    counts: Vec<i64>,
    periods: Vec<i64>,
    /// Empty unless the profile has stacks.
    callees: Vec<Weight>,
    /// Empty unless the profile has branch records.
    branch_counts: Vec<Option<BranchCounts>>,
    /// Empty but in the last batch.
    losses: Vec<Losses>,
}

impl<'a> BatchBuilder<'a> {
    /// Makes room for about this many instructions.
    pub fn new(profile: &'a Profile, instructions: usize) -> Self {
        let (mut strings, rows) = (Strings::default(), instructions * profile.events.len());
        let names = profile.events.iter().map(|it| strings.intern_optional(it.name.as_deref()));
        Self {
            profile,
            event_names: names.map(StringId).collect(),
            strings,
            events: Vec::with_capacity(rows),
            texts: std::array::from_fn(|_| Vec::with_capacity(rows)),
            addresses: std::array::from_fn(|_| PrimitiveBuilder::with_capacity(rows)),
            numbers: std::array::from_fn(|_| PrimitiveBuilder::with_capacity(rows)),
            counts: Vec::with_capacity(rows),
            periods: Vec::with_capacity(rows),
            callees: Vec::new(),
            branch_counts: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// The losses, which end a table. There may be none.
    pub fn last(profile: &'a Profile) -> RecordBatch {
        let mut last = Self::new(profile, 1);
        for (index, event) in profile.events.iter().enumerate() {
            if !event.losses.is_zero() {
                last.push_row(&InstructionColumns::default(), index, Measures::default());
                last.losses.push(event.losses);
            }
        }
        last.finish()
    }

    pub fn intern<'t>(&mut self, text: impl Into<Option<&'t str>>) -> StringId {
        StringId(self.strings.intern_optional(text.into()))
    }

    /// Adds a row for each event, with what `measures` gives for its index.
    pub fn push(&mut self, columns: &InstructionColumns, measures: impl Fn(usize) -> Measures) {
        for event in 0..self.event_names.len() {
            self.push_row(columns, event, measures(event));
        }
    }

    /// The arrays here are in the order in which [`Self::finish`] takes them apart.
    fn push_row(
        &mut self,
        it: &InstructionColumns,
        event: usize,
        Measures { weight, callee, call_targets, branch_counts }: Measures,
    ) {
        let texts = [
            it.dso,
            it.build_id,
            it.sym,
            it.func,
            it.file,
            it.source,
            it.raw,
            it.text,
            it.label,
            it.flow,
            it.target_sym,
            it.loop_lines,
            it.legend,
            it.code_fault,
            it.language,
            call_targets,
            it.field,
            it.inlined_at_file,
            it.inlined_at_source,
        ];
        self.texts.iter_mut().zip(texts).for_each(|(column, text)| column.push(text.0));
        let addresses = [it.address, it.sym_offset, it.target, it.block, it.header, it.loop_parent];
        self.addresses.iter_mut().zip(addresses).for_each(|(column, it)| column.append_option(it));
        let numbers = [it.line, it.loop_depth, it.loop_vector_bits, it.inlined_at_line];
        self.numbers.iter_mut().zip(numbers).for_each(|(column, it)| column.append_option(it));
        self.events.push(event as u32);
        self.counts.push(weight.count);
        self.periods.push(weight.period);
        self.callees.extend(self.profile.has_stacks.then_some(callee));
        if self.profile.fall_throughs.is_some() {
            self.branch_counts.push(branch_counts);
        }
    }

    pub fn finish(mut self) -> RecordBatch {
        let (profile, rows) = (self.profile, self.events.len());
        let samples_id = self.intern(profile.id.as_deref());
        let [
            dso,
            build_id,
            sym,
            func,
            file,
            source,
            raw,
            text,
            label,
            flow,
            target_sym,
            loop_lines,
            legend,
            code_fault,
            language,
            call_targets,
            field,
            inlined_at_file,
            inlined_at_source,
        ] = self.texts.map(|ids| self.strings.column(ids));
        let [address, sym_offset, target, block, header, loop_parent] = self.addresses.map(finish);
        let [line, loop_depth, loop_vector_bits, inlined_at_line] = self.numbers.map(finish);
        let events = || self.events.iter().map(|&event| event as usize);
        let losses = |field: fn(&Losses) -> i64| {
            let mut values: Vec<i64> = self.losses.iter().map(field).collect();
            values.resize(rows, 0);
            integers(values)
        };
        let mut columns = vec![
            (DSO, dso),
            (BUILD_ID, build_id),
            (SYM, sym),
            (ADDRESS, address),
            (SYM_OFFSET, sym_offset),
            (FUNC, func),
            (FILE, file),
            (LINE, line),
            (SOURCE_TEXT, source),
            (RAW, raw),
            (TEXT, text),
            (LABEL, label),
            (FLOW, flow),
            (TARGET, target),
            (TARGET_SYM, target_sym),
            (BLOCK, block),
            (LOOP, header),
            (LOOP_PARENT, loop_parent),
            (LOOP_DEPTH, loop_depth),
            (LOOP_LINES, loop_lines),
            (LEGEND, legend),
            (CODE_FAULT, code_fault),
            (EVENT_PERIOD, integers(events().map(|it| profile.events[it].total.period).collect())),
            (EVENT, self.strings.column(events().map(|it| self.event_names[it].0))),
            (COUNT, integers(self.counts)),
            (PERIOD, integers(self.periods)),
            (LOST, losses(|it| it.lost)),
        ];
        if profile.fall_throughs.is_some() {
            let counts = &self.branch_counts;
            columns.extend([
                (EXECUTED, numbers_of::<Int64Type, _>(counts, |it| Some(it.as_ref()?.executed))),
                (TAKEN, numbers_of::<Int64Type, _>(counts, |it| it.as_ref()?.taken)),
                (LOOP_TRIPS, numbers_of::<Float64Type, _>(counts, |it| it.as_ref()?.loop_trips)),
            ]);
        }
        columns.push((SAMPLES_ID, self.strings.column(std::iter::repeat_n(samples_id.0, rows))));
        columns.extend(profile.has_unsampled.then(|| (UNSAMPLED, losses(|it| it.unsampled))));
        if profile.has_stacks {
            let callees =
                |field: fn(&Weight) -> i64| integers(self.callees.iter().map(field).collect());
            columns.extend([
                (CALLEE_COUNT, callees(|it| it.count)),
                (CALLEE_PERIOD, callees(|it| it.period)),
                (CALL_TARGETS, call_targets),
            ]);
        }
        columns.extend([
            (FIELD, field),
            (LOOP_VECTOR_BITS, loop_vector_bits),
            (INLINED_AT_FILE, inlined_at_file),
            (INLINED_AT_LINE, inlined_at_line),
            (INLINED_AT_SOURCE, inlined_at_source),
        ]);
        columns.extend(profile.has_languages.then_some((LANGUAGE, language)));
        batch_of(rows, columns)
    }
}

fn finish<T: ArrowPrimitiveType>(mut column: PrimitiveBuilder<T>) -> ArrayRef {
    Arc::new(column.finish())
}

fn integers(values: Vec<i64>) -> ArrayRef {
    Arc::new(Int64Array::from(values))
}
