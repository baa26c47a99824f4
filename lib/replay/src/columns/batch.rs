//! The batch that is being built, and the rows that wait for a later one.

use arrow_array::RecordBatch;
use perfpipe_perf::Events;
use perfpipe_table::intern::NONE;
use perfpipe_table::stack::Quality;

use super::deferred::DeferredSamples;
use super::id_tables::IdTables;
use super::leaf_sums::LeafKey;
use super::optional::OptionalColumns;
use super::row::{OptionalValues, Row, saturate};
use super::row_buffer::{Layout, RowBuffer};
use crate::clock::Clock;
use crate::frames::resolver::Resolver;
use crate::id_ref::IdRef;
use crate::options::Options;
use crate::plan::EventPlans;
use crate::processes::Processes;

pub(crate) struct BatchBuilder {
    pub columns: OptionalColumns,
    pub clock: Clock,
    /// How many rows have stood for a sample or a wait, in all batches.
    pub samples: u64,
    tags: Vec<(String, String)>,
    has_unsampled: bool,
    rows: RowBuffer,
    deferred: DeferredSamples,
}

impl BatchBuilder {
    pub fn new(columns: OptionalColumns, options: &Options) -> Self {
        Self {
            rows: RowBuffer::new(options, !columns.is_empty()),
            columns,
            clock: options.clock,
            samples: 0,
            tags: options.tags.clone(),
            has_unsampled: options.has_unsampled,
            deferred: DeferredSamples::default(),
        }
    }

    /// Adds the row of a sample or a wait.
    #[inline(always)]
    pub fn push(
        &mut self,
        row: &Row,
        stack: Option<&[u32]>,
        quality: Quality,
        optional: &OptionalValues,
    ) {
        self.rows.push(row, stack, quality, optional);
        self.samples += row.count as u64;
    }

    /// Adds a sample to the row of its key. If there is none, `row` makes one, and tells whether
    /// later samples of the key belong to it.
    #[inline(always)]
    pub fn push_summed(&mut self, key: LeafKey, period: i64, row: impl FnOnce() -> (Row, bool)) {
        self.samples += 1;
        if !self.rows.add_to_sum(&key, period) {
            let (row, is_lasting) = row();
            self.rows.push(&row, None, Quality::COMPLETE, &OptionalValues::default());
            if is_lasting {
                self.rows.start_sum(key);
            }
        }
    }

    /// Like [`Self::push`], for a row from that time in code that a jitdump does not list yet.
    pub fn defer(
        &mut self,
        row: Row,
        stack: &[u32],
        quality: Quality,
        optional: &OptionalValues,
        time: u64,
    ) {
        self.deferred.push(row, stack, quality, optional, time);
        self.samples += row.count as u64;
    }

    /// Adds the deferred rows that can be named, or that have waited too long by the time `now`.
    pub fn release_deferred(
        &mut self,
        now: u64,
        processes: &mut Processes,
        resolver: &mut Resolver,
    ) {
        self.deferred.release(now, processes, resolver, &mut self.rows);
    }

    /// Adds a row that stands for no sample, but for `lost` that were dropped. `leaf` is the frame
    /// outside every mapping.
    pub fn push_lost(
        &mut self,
        event: usize,
        lost: u64,
        time: Option<u64>,
        cpu: Option<i32>,
        leaf: u32,
    ) {
        let (time, lost) = (self.clock.elapsed(time), saturate(lost));
        let (task, comm, ip) = (None, NONE, None);
        let row = Row { event, count: 0, period: 0, lost, time, task, cpu, comm, ip, leaf };
        self.rows.push(&row, None, Quality::COMPLETE, &OptionalValues::default());
    }

    /// Adds a row for a part of the event's period that no sample stands for.
    pub fn push_unsampled(&mut self, event: usize, period: u64, time: u64, leaf: u32) {
        self.push_lost(event, 0, Some(time), None, leaf);
        self.rows.set_unsampled(saturate(period));
    }

    pub fn has_rows(&self) -> bool {
        self.rows.len() > 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    /// The rows since the last call.
    pub fn take(
        &mut self,
        events: &Events,
        plans: &EventPlans,
        processes: &Processes,
        resolver: &Resolver,
    ) -> RecordBatch {
        let layout = Layout {
            optional: &self.columns,
            waiting_event: plans.waiting_event(),
            started: self.clock.started(),
            tags: &self.tags,
            has_unsampled: self.has_unsampled,
        };
        let (frames, objects) = (&resolver.frames, &resolver.objects.list);
        let tables =
            IdTables { events, plans: &plans.list, frames, objects, names: &processes.names };
        self.rows.take(&layout, &tables)
    }

    /// Gives `visit` every id that the deferred rows hold.
    pub fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        self.deferred.visit(visit);
    }
}
