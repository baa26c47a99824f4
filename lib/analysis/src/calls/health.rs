//! Counts the stacks that are not complete, to say once what would make them so.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use arrow_array::types::TimestampMicrosecondType;
use foldhash::HashMap;
use perfpipe_calltree::{ROOT, Stacks};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, EVENT, FUNC, STARTED, SYM};
use perfpipe_table::stack::{Quality, StackFault};
use perfpipe_table::view::{Numbers, Text, Weights};

use crate::UNKNOWN;
use crate::events::percent;

/// Percentages of samples above which it is worth a word.
const TRUNCATED: f64 = 10.0;
const WITHOUT_FRAME_POINTERS: f64 = 1.0;

/// Samples by how their stacks end.
#[derive(Default)]
pub struct StackHealth {
    total: i64,
    flawed: HashMap<Quality, i64>,
}

impl StackHealth {
    pub fn add(&mut self, batch: &RecordBatch) {
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let stacks = Stacks::new(batch);
        for row in 0..batch.num_rows() {
            let count = weights.get(row).count;
            self.total = self.total.saturating_add(count);
            // A sample from a recording without stacks is marked too, but nothing truncated its stack.
            let is_recorded = || stacks.as_ref().is_some_and(|it| it.node(row) != ROOT);
            let quality = quality(row);
            if quality != Quality::COMPLETE && is_recorded() {
                let flawed = self.flawed.entry(quality).or_default();
                *flawed = flawed.saturating_add(count);
            }
        }
    }

    fn share(&self, matches: impl Fn(&Quality) -> bool) -> f64 {
        let counts = self.flawed.iter().filter(|(quality, _)| matches(quality));
        percent(counts.fold(0, |sum, (_, count)| count.saturating_add(sum)), self.total)
    }

    /// One sentence with the share, the cause and the remedy, if many stacks are flawed. `method` is
    /// the `--call-graph` that they were recorded with, if that is known.
    pub fn advice(&self, method: Option<&str>) -> Option<String> {
        let truncated = self.share(|quality| quality.truncated);
        let without_pointers = self.share(|it| it.fault == Some(StackFault::NoFramePointer));
        let causes = StackFault::ALL.map(Some).into_iter().chain([None]);
        let truncated_by =
            |fault: &Option<StackFault>| self.share(|it| it.truncated && it.fault == *fault);
        let cause = causes.max_by(|a, b| truncated_by(a).total_cmp(&truncated_by(b))).flatten();
        let is_auto = method == Some("auto") || self.flawed.contains_key(&Quality::JOINED);
        let cause = match cause.filter(|_| truncated > TRUNCATED) {
            Some(StackFault::CopySize) if is_auto => {
                "by the size of the stack copy, and no earlier sample has their outer frames; \
                 sample more often, or keep frame pointers and raise the sysctl \
                 kernel.perf_event_max_stack"
            }
            Some(StackFault::CopySize) if method.is_none_or(|it| it == "dwarf,65528") => {
                "by the size of the stack copy; record with `psample -g`"
            }
            Some(StackFault::CopySize) => {
                "by the size of the stack copy; record with `psample -g`, or --call-graph dwarf,65528"
            }
            Some(StackFault::DepthLimit) if method == Some("lbr") => {
                "by the depth of the branch records; record with `psample -g`"
            }
            Some(StackFault::DepthLimit) => {
                "by the depth limit; record with `psample -g`, or raise the sysctl \
                 kernel.perf_event_max_stack"
            }
            Some(StackFault::FailedStep) if method.is_none() => {
                "where unwind tables are missing or the program switches stacks; the sampled files \
                 must be at hand, and code without tables needs frame pointers"
            }
            Some(StackFault::FailedStep) => {
                "at generated code or a switch of stacks; that code needs frame pointers, which \
                 a JVM that cannot be read keeps with -XX:+PreserveFramePointer"
            }
            Some(StackFault::NotRecorded) if method.is_some() => {
                "after their first frame, since they are of waits that began before the recording"
            }
            _ if without_pointers > WITHOUT_FRAME_POINTERS
                && method.is_none_or(|it| it == "fp") =>
            {
                return Some(format!(
                    "{without_pointers:.1}% of stacks met code without frame pointers, and may miss \
                     callers; record with `psample -g`, or --call-graph dwarf"
                ));
            }
            _ if truncated > TRUNCATED => "before their roots; record with `psample -g`",
            _ => return None,
        };
        Some(format!("{truncated:.1}% of stacks are truncated {cause}"))
    }
}

/// Finds an event that has recordings with stacks and without. The callers in the first would get
/// no credit for the samples of the second.
#[derive(Default)]
pub(crate) struct StackCoverage(BTreeMap<String, HashMap<Option<i64>, Periods>>);

/// Those of one event in the recordings that have the same `started`.
#[derive(Default)]
struct Periods {
    with_stacks: f64,
    /// Beside stacks in the same recording, such a sample is a stack of one frame.
    null_stacks: f64,
    /// From an input that had no column of stacks.
    unrecorded: f64,
}

/// The percentage of an event's period that may lack stacks.
const WITHOUT_STACKS: f64 = 1.0;

impl StackCoverage {
    pub fn add(&mut self, batch: &RecordBatch) {
        let (events, stacks) = (Text::new(batch, EVENT), Stacks::new(batch));
        let starts = Numbers::<TimestampMicrosecondType>::new(batch, STARTED);
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let leaf = [DSO, SYM, FUNC].map(|it| Text::new(batch, it));
        let group = |row| (events.key(row), starts.get(row));
        let mut rows = (0..batch.num_rows()).peekable();
        while let Some(&first) = rows.peek() {
            let event = events.get(first).unwrap_or(UNKNOWN);
            if !self.0.contains_key(event) {
                self.0.insert(event.to_owned(), HashMap::default());
            }
            let recordings = self.0.get_mut(event).expect("it was inserted");
            let periods = recordings.entry(starts.get(first)).or_default();
            while let Some(row) = rows.next_if(|&row| group(row) == group(first)) {
                *match &stacks {
                    Some(stacks) if stacks.node(row) != ROOT => &mut periods.with_stacks,
                    // A wait can lack its stack in any recording, but it then has no leaf either.
                    _ if leaf.iter().all(|field| field.key(row).is_none()) => continue,
                    Some(_) if !quality(row).truncated => &mut periods.null_stacks,
                    _ => &mut periods.unrecorded,
                } += weights.get(row).period.unsigned_abs() as f64;
            }
        }
    }

    pub fn check(&self) -> Result<()> {
        for (event, recordings) in &self.0 {
            let (mut with, mut without) = (0.0, 0.0);
            for periods in recordings.values() {
                with += periods.with_stacks;
                without += periods.unrecorded;
                *if periods.with_stacks > 0.0 { &mut with } else { &mut without } +=
                    periods.null_stacks;
            }
            let share = 100.0 * without / (with + without);
            if with > 0.0 && share > WITHOUT_STACKS {
                bail!(
                    "{share:.0}% of {event} was recorded without stacks, so callers would get too \
                     little; leave those recordings out, or make a flat report with `pagg`"
                );
            }
        }
        Ok(())
    }
}
