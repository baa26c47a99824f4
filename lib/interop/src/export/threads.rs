//! Sorts samples into threads, for the tools that show each on its own.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use perfpipe_table::columns::{COMM, PID, TID};
use perfpipe_table::view::{Int32s, Text, Weight};

use super::Export;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: Option<i64>,
    pub stack: u32,
    pub weight: Weight,
}

/// The samples of one event in one thread.
pub(super) struct Thread<'a> {
    pub event: &'a str,
    /// The name that it had last.
    pub comm: Option<String>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// In the order of time, or else of the input.
    pub samples: Vec<Sample>,
    pub period: i64,
}

/// Event by event, and heaviest first.
pub(super) fn threads(export: &Export) -> Vec<Thread<'_>> {
    let owners = export.owners.to_batch();
    let (comms, [pids, tids]) =
        (Text::new(&owners, COMM), [PID, TID].map(|it| Int32s::new(&owners, it)));
    let mut groups: HashMap<_, Vec<(Sample, usize)>> = HashMap::default();
    for (key, weight) in export.samples() {
        let owner = key.owner as usize;
        // A thread stays one when it is renamed. Without ids, only names tell threads apart.
        let name = tids.get(owner).is_none().then_some(owner);
        let group = groups.entry((key.event, pids.get(owner), tids.get(owner), name)).or_default();
        group.push((Sample { time: key.time, stack: key.stack, weight }, owner));
    }
    let mut threads = Vec::new();
    for (key @ (event, pid, tid, _), mut samples) in groups {
        samples.sort_by_key(|(sample, _)| sample.time);
        let comm = samples.iter().rev().find_map(|&(_, owner)| comms.get(owner)).map(str::to_owned);
        let samples: Vec<Sample> = samples.into_iter().map(|(sample, _)| sample).collect();
        let period = samples.iter().map(|sample| sample.weight.period).sum();
        let thread = Thread { event: export.events.get(event), comm, pid, tid, samples, period };
        threads.push(((event, -period, key), thread));
    }
    threads.sort_by_key(|(order, _)| *order);
    threads.into_iter().map(|(_, thread)| thread).collect()
}

/// Fails on the weights of a difference, which a timeline cannot show.
pub(super) fn require_positive(export: &Export) -> Result<()> {
    ensure!(
        export.samples().all(|(_, weight)| weight.count >= 0 && weight.period >= 0),
        "some weights are negative, which only --to pprof can hold"
    );
    Ok(())
}
