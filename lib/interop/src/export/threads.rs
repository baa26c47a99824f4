//! Sorts samples into threads, for the tools that show each on its own.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use perfpipe_table::columns::{COMM, PID, STARTED, TID};
use perfpipe_table::view::{Int32s, Text, Weight};
use perfpipe_table::{RecordBatch, RowSet, Value, Values};

use super::Export;

/// The columns that say where and when a thread ran. Its ids mean nothing without them.
pub(super) const ORIGIN: [&str; 2] = [HOST, STARTED];
const HOST: &str = "host";

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: Option<i64>,
    pub stack: u32,
    pub weight: Weight,
    pub is_running: Option<bool>,
}

/// The samples of one event in one thread.
pub(super) struct Thread<'a> {
    pub event: &'a str,
    /// The name that it had last.
    pub comm: Option<String>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// What follows its name to tell it from those of other hosts and recordings, if there are any.
    pub origin: String,
    /// In the order of time, or else of the input.
    pub samples: Vec<Sample>,
    pub period: i64,
}

/// For each owner, the parts of its origin in which the owners differ.
fn origins(owners: &RecordBatch) -> Result<Vec<String>> {
    let mut origins = vec![String::new(); owners.num_rows()];
    let mut known = 1;
    for (last, (name, word)) in ORIGIN.into_iter().zip(["on", "from"]).enumerate() {
        // The start is left out where the host tells as much.
        let mut distinct = RowSet::new(&ORIGIN[..=last])?;
        distinct.intern(owners)?;
        let tells_more = distinct.len() > std::mem::replace(&mut known, distinct.len());
        let Some(column) = owners.column_by_name(name).filter(|_| tells_more) else { continue };
        let values = Values::new(name, column)?;
        for (owner, origin) in origins.iter_mut().enumerate() {
            match values.get(owner) {
                Value::Null => {}
                value => *origin += &format!(" {word} {value}"),
            }
        }
    }
    Ok(origins)
}

/// Event by event, and heaviest first.
pub(super) fn threads(export: &Export) -> Result<Vec<Thread<'_>>> {
    let owners = export.owners.to_batch();
    let (places, origins) = (RowSet::new(ORIGIN)?.intern(&owners)?, origins(&owners)?);
    let (comms, [pids, tids]) =
        (Text::new(&owners, COMM), [PID, TID].map(|it| Int32s::new(&owners, it)));
    let mut groups: HashMap<_, Vec<(Sample, usize)>> = HashMap::default();
    for (key, weight) in export.samples() {
        let owner = key.owner as usize;
        // A thread stays one when it is renamed. Without ids, only names tell threads apart.
        let name = tids.get(owner).is_none().then_some(owner);
        let thread = (key.event, pids.get(owner), tids.get(owner), name, places[owner]);
        let group = groups.entry(thread).or_default();
        group.push((
            Sample { time: key.time, stack: key.stack, weight, is_running: key.is_running },
            owner,
        ));
    }
    let mut threads = Vec::new();
    for (key @ (event, pid, tid, ..), mut samples) in groups {
        samples.sort_by_key(|(sample, _)| sample.time);
        let comm = samples.iter().rev().find_map(|&(_, owner)| comms.get(owner)).map(str::to_owned);
        let origin = origins[samples[0].1].clone();
        let samples: Vec<Sample> = samples.into_iter().map(|(sample, _)| sample).collect();
        let period = samples.iter().map(|sample| sample.weight.period).sum();
        let thread =
            Thread { event: export.events.get(event), comm, pid, tid, origin, samples, period };
        threads.push(((event, -period, key), thread));
    }
    threads.sort_by_key(|(order, _)| *order);
    Ok(threads.into_iter().map(|(_, thread)| thread).collect())
}

/// Fails on the weights of a difference, which a timeline cannot show.
pub(super) fn require_positive(export: &Export) -> Result<()> {
    ensure!(
        export.samples().all(|(_, weight)| weight.count >= 0 && weight.period >= 0),
        "some weights are negative, which only --to pprof can hold"
    );
    Ok(())
}
