//! The samples of an export. Rows that the format cannot tell apart are summed.

use anyhow::{Context, Result};
use perfpipe_analysis::{CommonClock, GrandTotal, UNKNOWN, choose_event};
use perfpipe_calltree::{CallTreeBuilder, NodeId, ROOT, RowStacks, Stacks};
use perfpipe_table::columns::{self, *};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::metadata::Metadata;
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{EventUnits, Projection, RecordBatch, RowSet, Unit};

use super::frames::{ADDRESS_FIELDS, FUNCTION_FIELDS, TRUNCATION_FRAME};

/// The columns that say where and when a thread ran. Thread ids are unique only together with them.
pub(super) const ORIGIN: [&str; 2] = ["host", STARTED];

/// What a format can hold besides events, threads, stacks of functions and weights.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    /// The address, the line and the inlining of each frame.
    pub addresses: bool,
    /// The user's own columns. A format without them gets [`ORIGIN`].
    pub labels: bool,
    /// The time of each sample.
    pub times: bool,
    /// Whether a sample's thread was on a CPU.
    pub states: bool,
}

impl Contents {
    fn frame_fields(self) -> impl Iterator<Item = &'static str> {
        FUNCTION_FIELDS
            .into_iter()
            .chain(ADDRESS_FIELDS.into_iter().filter(move |_| self.addresses))
    }

    pub fn projection(self) -> Projection {
        if self.labels {
            return Projection::all();
        }
        let always = [&[EVENT, UNIT, TIME, COMM, PID, TID][..], &ORIGIN, &WEIGHTS, &STACK_COLUMNS];
        let names = always.concat().into_iter().chain(self.states.then_some(STATE));
        Projection::columns_and_fields(names.chain(self.frame_fields())).fixed()
    }
}

/// Rows with equal keys are one sample.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SampleKey {
    /// An id in [`Samples::events`].
    pub event: u32,
    /// A row of [`Samples::tasks`].
    pub task: u32,
    pub stack: NodeId,
    pub time: Option<i64>,
    /// Whether the row says that the thread was on a CPU.
    pub is_running: Option<bool>,
}

/// A sample without a stack gets a stack of one frame.
pub(super) struct Samples {
    contents: Contents,
    pub source: Metadata,
    pub events: Strings,
    units: EventUnits,
    /// The threads, with their labels or their origins.
    pub tasks: RowSet,
    pub frames: RowSet,
    /// The root of a truncated stack is [`TRUNCATION_FRAME`].
    pub stacks: CallTreeBuilder,
    keys: Distinct<SampleKey>,
    weights: Vec<Weight>,
    grand_total: GrandTotal,
    /// For each event.
    losses: Vec<Losses>,
    pub clock: CommonClock,
    /// The first and the last time.
    pub span: Option<(i64, i64)>,
    chosen: Option<u32>,
}

impl Samples {
    pub fn new(contents: Contents, columns: &[String], source: Metadata) -> Result<Self> {
        let is_label = |name: &&str| columns::find(name).is_none() && !columns::is_measure(name);
        let labels = columns.iter().map(String::as_str).filter(is_label);
        let more: Vec<&str> = if contents.labels { labels.collect() } else { ORIGIN.into() };
        Ok(Self {
            contents,
            source,
            events: Strings::default(),
            units: EventUnits::default(),
            tasks: RowSet::new([COMM, PID, TID].into_iter().chain(more))
                .context("each added column becomes a label; drop some with `pfilter --columns`")?,
            frames: RowSet::new(contents.frame_fields())?,
            stacks: CallTreeBuilder::default(),
            keys: Distinct::default(),
            weights: Vec::new(),
            grand_total: GrandTotal::default(),
            losses: Vec::new(),
            clock: CommonClock::default(),
            span: None,
            chosen: None,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = &self.clock.align(batch);
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let (event, times) =
            (Text::new(batch, EVENT).ids(&mut self.events), Int64s::new(batch, TIME));
        let states = Text::new(batch, STATE);
        let tasks = self.tasks.intern(batch)?;
        // speedscope lists functions in the order of their ids. In a batch with any row that lacks
        // a stack, even one without weight, the leaves come first.
        let lacks_some = |it: Stacks| (0..it.rows()).any(|row| it.node(row) == ROOT);
        if Stacks::new(batch).is_some_and(lacks_some) {
            self.frames.intern(batch)?;
        }
        let mut stacks = RowStacks::new(batch, |frames| self.frames.intern(frames))?;
        let unknown = self.events.intern(UNKNOWN);
        self.losses.resize(self.events.len(), Losses::default());

        for (row, &task) in tasks.iter().enumerate() {
            let event = Some(event(row)).filter(|&id| id != NONE).unwrap_or(unknown);
            let weight = weights.get(row);
            self.losses[event as usize] += weights.losses(row);
            if weight.is_zero() {
                continue;
            }
            let base =
                self.stacks.descend(ROOT, quality(row).truncated.then_some(TRUNCATION_FRAME));
            let stack = stacks.add(row, &mut self.stacks, base, base);
            let time = times.get(row).inspect(|&time| {
                let (first, last) = self.span.unwrap_or((time, time));
                self.span = Some((first.min(time), last.max(time)));
            });
            let time = time.filter(|_| self.contents.times);
            let state = states.get(row).filter(|_| self.contents.states);
            let is_running = state.map(|it| it == "running");
            let key = self.keys.intern(SampleKey { event, task, stack, time, is_running });
            self.weights.resize(self.keys.len(), Weight::default());
            self.weights[key as usize] += weight;
        }
        Ok(())
    }

    pub fn choose(&mut self, event: &str) -> Result<()> {
        let ids = self.sampled_events();
        let names: Vec<&str> = ids.iter().map(|&id| self.events.get(id)).collect();
        self.chosen = Some(ids[choose_event(&names, event)?]);
        Ok(())
    }

    pub fn losses(&self) -> impl Iterator<Item = (&str, i64, Losses)> {
        let mut periods = vec![0; self.losses.len()];
        self.iter().for_each(|(key, weight)| periods[key.event as usize] += weight.period);
        let events =
            (0..).zip(&self.losses).filter(|it| self.chosen.is_none_or(|event| event == it.0));
        events
            .map(move |(event, &losses)| (self.events.get(event), periods[event as usize], losses))
    }

    /// What the event's periods measure. Its name decides only if the table has no column `unit`.
    pub fn unit(&self, event: &str) -> Option<Unit> {
        if !self.units.has_column() {
            return Unit::of_event(event);
        }
        self.units.get(Some(event)).or(self.units.get(None).filter(|_| event == UNKNOWN))
    }

    /// The samples that are written.
    pub fn iter(&self) -> impl Iterator<Item = (SampleKey, Weight)> {
        let samples = self.keys.iter().copied().zip(self.weights.iter().copied());
        samples.filter(|(key, _)| self.chosen.is_none_or(|event| event == key.event))
    }

    /// In the order of their first samples.
    pub fn sampled_events(&self) -> Vec<u32> {
        let mut events = Distinct::default();
        self.iter().for_each(|(key, _)| _ = events.intern(key.event));
        events.to_vec()
    }
}
