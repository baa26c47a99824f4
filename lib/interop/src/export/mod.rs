//! Writes a table of samples for pprof, speedscope or the Firefox Profiler.

mod firefox;
mod frames;
mod pprof;
mod speedscope;
mod threads;

use std::io::Write;

use anyhow::{Context, Result};
use perfpipe_analysis::{CommonClock, GrandTotal, UNKNOWN, choose_event};
use perfpipe_calltree::{CallTreeBuilder, ROOT, RowStacks};
use perfpipe_table::Unit;
use perfpipe_table::columns::{self, COMM, EVENT, PID, STATE, TID, TIME};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet};

use self::frames::CUT;

/// The tool to write for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Pprof,
    Speedscope,
    Firefox,
}

/// From a file's path and build id, and an offset in it, to that of its segment, if the file is found.
pub type SegmentStart<'a> = &'a dyn Fn(&str, Option<&str>, u64) -> Option<u64>;

/// What makes rows one sample.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    event: u32,
    /// A row of [`Export::owners`].
    owner: u32,
    stack: u32,
    time: Option<i64>,
    /// Whether the row says that the thread was on a CPU.
    is_running: Option<bool>,
}

/// Takes the rows of a table. A sample without a stack is a stack of one frame.
pub struct Export {
    target: Target,
    events: Strings,
    /// The threads, with their labels for pprof and their origins for the others.
    owners: RowSet,
    frames: RowSet,
    /// A truncated stack starts with [`CUT`].
    stacks: CallTreeBuilder,
    keys: Distinct<Key>,
    weights: Vec<Weight>,
    grand_total: GrandTotal,
    /// For each event.
    losses: Vec<Losses>,
    clock: CommonClock,
    /// The first and the last time.
    span: Option<(i64, i64)>,
    chosen: Option<u32>,
}

impl Export {
    /// For a table with these columns.
    pub fn new(target: Target, columns: &[String]) -> Result<Self> {
        let is_label = |name: &&str| columns::find(name).is_none() && !columns::is_measure(name);
        let labels = columns.iter().map(String::as_str).filter(is_label);
        let more: Vec<&str> =
            if target == Target::Pprof { labels.collect() } else { threads::ORIGIN.into() };
        Ok(Self {
            target,
            events: Strings::default(),
            owners: RowSet::new([COMM, PID, TID].into_iter().chain(more))
                .context("each added column becomes a label; drop some with `pfilter --columns`")?,
            frames: RowSet::new(frames::fields(target))?,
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
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let (event, times) =
            (Text::new(batch, EVENT).ids(&mut self.events), Int64s::new(batch, TIME));
        let states = Text::new(batch, STATE);
        let owners = self.owners.intern(batch)?;
        let mut stacks = RowStacks::new(batch, |frames| self.frames.intern(frames))?;
        let unknown = self.events.intern(UNKNOWN);
        self.losses.resize(self.events.len(), Losses::default());

        for (row, &owner) in owners.iter().enumerate() {
            let event = Some(event(row)).filter(|&id| id != NONE).unwrap_or(unknown);
            let weight = weights.get(row);
            self.losses[event as usize] += weights.losses(row);
            if weight.is_zero() {
                continue;
            }
            let base = self.stacks.descend(ROOT, quality(row).truncated.then_some(CUT));
            let stack = stacks.add(row, &mut self.stacks, base, base);
            let time = times.get(row).inspect(|&time| {
                let (first, last) = self.span.unwrap_or((time, time));
                self.span = Some((first.min(time), last.max(time)));
            });
            let time = time.filter(|_| self.target != Target::Pprof);
            let state = states.get(row).filter(|_| self.target == Target::Firefox);
            let is_running = state.map(|it| it == "running");
            let key = self.keys.intern(Key { event, owner, stack, time, is_running });
            self.weights.resize(self.keys.len(), Weight::default());
            self.weights[key as usize] += weight;
        }
        Ok(())
    }

    /// Leaves out every other event. `cycles` will do for `cycles:u`.
    pub fn choose(&mut self, event: &str) -> Result<()> {
        let ids = self.sampled_events();
        let names: Vec<&str> = ids.iter().map(|&id| self.events.get(id)).collect();
        self.chosen = Some(ids[choose_event(&names, event)?]);
        Ok(())
    }

    /// Each event that is written, with its period and with what is in none of its stacks.
    pub fn losses(&self) -> impl Iterator<Item = (&str, i64, Losses)> {
        let mut periods = vec![0; self.losses.len()];
        self.samples().for_each(|(key, weight)| periods[key.event as usize] += weight.period);
        let events =
            (0..).zip(&self.losses).filter(|it| self.chosen.is_none_or(|event| event == it.0));
        events
            .map(move |(event, &losses)| (self.events.get(event), periods[event as usize], losses))
    }

    pub fn write(&self, segments: SegmentStart, out: &mut dyn Write) -> Result<()> {
        match self.target {
            Target::Pprof => pprof::write(self, segments, out),
            Target::Speedscope => speedscope::write(self, out),
            Target::Firefox => firefox::write(self, out),
        }
    }

    /// Leaf first.
    fn stack(&self, node: u32) -> Vec<u32> {
        self.stacks.tree().stack(node).collect()
    }

    fn samples(&self) -> impl Iterator<Item = (Key, Weight)> {
        let samples = self.keys.iter().copied().zip(self.weights.iter().copied());
        samples.filter(|(key, _)| self.chosen.is_none_or(|event| event == key.event))
    }

    /// In the order of their first samples.
    fn sampled_events(&self) -> Vec<u32> {
        let mut events = Distinct::default();
        self.samples().for_each(|(key, _)| _ = events.intern(key.event));
        events.to_vec()
    }
}
