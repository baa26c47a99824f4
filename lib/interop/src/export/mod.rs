//! Writes a table of samples for pprof, speedscope or the Firefox Profiler.

mod firefox;
mod frames;
mod pprof;
mod speedscope;
mod threads;

use std::io::Write;

use anyhow::{Context, Result};
use arrow_array::types::TimestampMicrosecondType;
use perfpipe_analysis::{UNKNOWN, choose_event};
use perfpipe_table::columns::{self, COMM, EVENT, PID, STARTED, TID, TIME};
use perfpipe_table::intern::{Distinct, NONE, Slices, Strings};
use perfpipe_table::stack::{Quality, Stacks};
use perfpipe_table::view::{Int64s, Numbers, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet};

use self::frames::CUT;

/// The tool to write for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Pprof,
    Speedscope,
    Firefox,
}

/// What makes rows one sample.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    event: u32,
    /// A row of [`Export::owners`].
    owner: u32,
    stack: u32,
    time: Option<i64>,
}

/// Takes the rows of a table. A sample without a stack is a stack of one frame.
pub struct Export {
    target: Target,
    events: Strings,
    /// The threads, with their labels for pprof and their origins for the others.
    owners: RowSet,
    frames: RowSet,
    /// Leaf first. A stack that was cut ends in [`CUT`].
    stacks: Slices<u32>,
    keys: Distinct<Key>,
    weights: Vec<Weight>,
    /// The sizes of all weights. While they fit, so does any sum of some of them.
    grand_total: i64,
    /// For each event.
    lost: Vec<i64>,
    /// The earliest start, in microseconds since 1970.
    started: Option<i64>,
    /// The first and the last time.
    span: Option<(i64, i64)>,
    chosen: Option<u32>,
}

impl Export {
    /// For a table with these columns.
    pub fn new(target: Target, columns: &[String]) -> Result<Self> {
        let is_label =
            |name: &&str| columns::find_reserved(name).is_none() && !columns::is_measure(name);
        let labels = columns.iter().map(String::as_str).filter(is_label);
        let more: Vec<&str> =
            if target == Target::Pprof { labels.collect() } else { threads::ORIGIN.into() };
        Ok(Self {
            target,
            events: Strings::default(),
            owners: RowSet::new([COMM, PID, TID].into_iter().chain(more))
                .context("each added column becomes a label; drop some with `pfilter --columns`")?,
            frames: RowSet::new(frames::fields(target))?,
            stacks: Slices::default(),
            keys: Distinct::default(),
            weights: Vec::new(),
            grand_total: 0,
            lost: Vec::new(),
            started: None,
            span: None,
            chosen: None,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let (event, times) =
            (Text::new(batch, EVENT).ids(&mut self.events), Int64s::new(batch, TIME));
        let starts = Numbers::<TimestampMicrosecondType>::new(batch, STARTED);
        let owners = self.owners.intern(batch)?;
        let stacks = Stacks::new(batch);
        let stack = |row| stacks.as_ref().map_or(&[][..], |stacks| stacks.get(row));
        let has_bare = (0..owners.len()).any(|row| stack(row).is_empty());
        let leaves = if has_bare { self.frames.intern(batch)? } else { Vec::new() };
        let frames =
            stacks.as_ref().map_or(Ok(Vec::new()), |it| self.frames.intern(it.frames()))?;
        let unknown = self.events.intern(UNKNOWN);
        self.lost.resize(self.events.len(), 0);

        let mut path = Vec::new();
        for (row, &owner) in owners.iter().enumerate() {
            let event = Some(event(row)).filter(|&id| id != NONE).unwrap_or(unknown);
            let (weight, lost) = (weights.get(row), weights.lost(row));
            let size = [weight.count, weight.period, lost].map(i64::unsigned_abs).into_iter().max();
            self.grand_total = size
                .and_then(|size| self.grand_total.checked_add_unsigned(size))
                .context("the weights add up to more than int64 holds; scale them down")?;
            self.lost[event as usize] += lost;
            if weight.is_zero() {
                continue;
            }
            path.clear();
            path.extend(stack(row).iter().map(|&frame| frames[frame as usize]));
            path.extend(leaves.get(row).filter(|_| stack(row).is_empty()));
            path.extend(quality(row).truncated.then_some(CUT));
            let time = times.get(row).inspect(|&time| {
                let (first, last) = self.span.unwrap_or((time, time));
                self.span = Some((first.min(time), last.max(time)));
            });
            self.started = self.started.into_iter().chain(starts.get(row)).min();
            let time = time.filter(|_| self.target != Target::Pprof);
            let key =
                self.keys.intern(Key { event, owner, stack: self.stacks.intern(&path), time });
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

    /// The samples that the recording dropped, which are in no stack.
    pub fn lost(&self) -> i64 {
        self.chosen.map_or_else(|| self.lost.iter().sum(), |event| self.lost[event as usize])
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        match self.target {
            Target::Pprof => pprof::write(self, out),
            Target::Speedscope => speedscope::write(self, out),
            Target::Firefox => firefox::write(self, out),
        }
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

/// What the period of an event counts. A table has no units, so the name must tell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Nanoseconds,
    Bytes,
    Events,
}

impl Unit {
    fn of(event: &str) -> Self {
        match event.split([':', '/']).next().unwrap_or(event) {
            "cpu" if event.contains('/') => Unit::Events,
            "cpu-clock" | "task-clock" | "off-cpu" | "wall" | "cpu" | "delay" => Unit::Nanoseconds,
            "space" | "alloc_space" | "inuse_space" => Unit::Bytes,
            _ => Unit::Events,
        }
    }
}
