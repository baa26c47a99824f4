//! Counts the stacks that are not whole, to say once what would make them so.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use foldhash::HashMap;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, EVENT, FUNC, SYM};
use perfpipe_table::stack::{Fault, Quality, Stacks};
use perfpipe_table::view::{Text, Weights};

use crate::UNKNOWN;
use crate::events::percent;

/// Percentages of samples above which it is worth a word.
const CUT: f64 = 10.0;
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
        for row in 0..batch.num_rows() {
            let count = weights.get(row).count;
            self.total = self.total.saturating_add(count);
            if quality(row) != Quality::WHOLE {
                let flawed = self.flawed.entry(quality(row)).or_default();
                *flawed = flawed.saturating_add(count);
            }
        }
    }

    fn share(&self, matches: impl Fn(&Quality) -> bool) -> f64 {
        let counts = self.flawed.iter().filter(|(quality, _)| matches(quality));
        percent(counts.fold(0, |sum, (_, count)| count.saturating_add(sum)), self.total)
    }

    /// One sentence with the share, the cause and the flag to try, if many stacks are flawed.
    pub fn advice(&self) -> Option<String> {
        let cut = self.share(|quality| quality.truncated);
        let blind = self.share(|quality| quality.fault == Some(Fault::NoFramePointer));
        let causes = Fault::ALL.map(Some).into_iter().chain([None]);
        let cut_by = |fault: &Option<Fault>| self.share(|it| it.truncated && it.fault == *fault);
        let cause = match causes.max_by(|a, b| cut_by(a).total_cmp(&cut_by(b))).flatten() {
            Some(Fault::CopySize) if cut > CUT => {
                "by the size of the stack copy; record with --call-graph dwarf,65528"
            }
            Some(Fault::DepthLimit) if cut > CUT => {
                "by the depth limit; raise the sysctl kernel.perf_event_max_stack, or record \
                 with --call-graph dwarf,65528"
            }
            Some(Fault::FailedStep) if cut > CUT => {
                "where unwind tables are missing or the program switches stacks; have the sampled \
                 files at hand (--symfs), or record with -g"
            }
            _ if blind > WITHOUT_FRAME_POINTERS => {
                return Some(format!(
                    "{blind:.1}% of stacks met code without frame pointers, and may miss callers; \
                     record with --call-graph dwarf, or build with -fno-omit-frame-pointer"
                ));
            }
            _ if cut > CUT => {
                "before their roots, or were not recorded; record with --call-graph dwarf,65528"
            }
            _ => return None,
        };
        Some(format!("{cut:.1}% of stacks are cut {cause}"))
    }
}

/// Finds an event that has recordings with stacks and without. The callers in the first would get
/// no credit for the samples of the second.
#[derive(Default)]
pub(crate) struct StackCoverage(BTreeMap<String, [f64; 2]>);

/// The percentage of an event's period that may lack stacks.
const WITHOUT_STACKS: f64 = 1.0;

impl StackCoverage {
    pub fn add(&mut self, batch: &RecordBatch) {
        let (events, stacks) = (Text::new(batch, EVENT), Stacks::new(batch));
        let (weights, leaf) =
            (Weights::new(batch), [DSO, SYM, FUNC].map(|it| Text::new(batch, it)));
        let names: Vec<&str> = events.dictionary().chain([UNKNOWN]).collect();
        let mut periods = vec![[0.0; 2]; names.len()];
        for row in 0..batch.num_rows() {
            let is_bare = stacks.as_ref().is_none_or(|stacks| stacks.get(row).is_empty());
            // A wait can lack its stack in any recording, but it then has no leaf either.
            if !is_bare || leaf.iter().any(|field| field.key(row).is_some()) {
                periods[events.key(row).unwrap_or(names.len() - 1)][usize::from(is_bare)] +=
                    weights.get(row).period.unsigned_abs() as f64;
            }
        }
        for (name, [with, without]) in names.into_iter().zip(periods) {
            let sums = self.0.entry(name.to_owned()).or_default();
            *sums = [sums[0] + with, sums[1] + without];
        }
    }

    pub fn check(&self) -> Result<()> {
        for (event, &[with, without]) in &self.0 {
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
