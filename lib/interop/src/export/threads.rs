//! Sorts samples into threads, for the tools that show each on its own.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use perfpipe_calltree::NodeId;
use perfpipe_table::columns::{COMM, PID, TID};
use perfpipe_table::view::{Int32s, Text, Weight};
use perfpipe_table::{RecordBatch, RowSet, Unit, Value, Values};

use super::samples::{ORIGIN, Samples};

#[derive(Clone, Copy)]
pub(super) struct ThreadSample {
    pub time: Option<i64>,
    pub stack: NodeId,
    pub weight: Weight,
    pub is_running: Option<bool>,
}

/// The samples of one event in one thread.
pub(super) struct Thread<'a> {
    pub event: &'a str,
    pub unit: Option<Unit>,
    /// The name that it had last.
    pub comm: Option<String>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// A suffix for its name, such as ` on web1`, if the table has several hosts or recordings.
    pub origin: String,
    /// In the order of time, or else of the input.
    pub samples: Vec<ThreadSample>,
    pub period: i64,
}

/// For each task, the parts of its origin in which the tasks differ.
fn origins(tasks: &RecordBatch) -> Result<Vec<String>> {
    let mut origins = vec![String::new(); tasks.num_rows()];
    let mut known = 1;
    for (last, (name, word)) in ORIGIN.into_iter().zip(["on", "from"]).enumerate() {
        // The start is left out where the host tells as much.
        let mut distinct = RowSet::new(&ORIGIN[..=last])?;
        distinct.intern(tasks)?;
        let tells_more = distinct.len() > std::mem::replace(&mut known, distinct.len());
        let Some(column) = tasks.column_by_name(name).filter(|_| tells_more) else { continue };
        let values = Values::new(name, column)?;
        for (task, origin) in origins.iter_mut().enumerate() {
            match values.get(task) {
                Value::Null => {}
                value => *origin += &format!(" {word} {value}"),
            }
        }
    }
    Ok(origins)
}

/// Event by event, and heaviest first.
pub(super) fn threads(export: &Samples) -> Result<Vec<Thread<'_>>> {
    let tasks = export.tasks.to_batch();
    let (origin_ids, origins) = (RowSet::new(ORIGIN)?.intern(&tasks)?, origins(&tasks)?);
    let (comms, [pids, tids]) =
        (Text::new(&tasks, COMM), [PID, TID].map(|it| Int32s::new(&tasks, it)));
    let mut groups: HashMap<_, Vec<(ThreadSample, usize)>> = HashMap::default();
    for (key, weight) in export.iter() {
        let task = key.task as usize;
        // A thread stays one when it is renamed. Without ids, only names tell threads apart.
        let name = tids.get(task).is_none().then_some(task);
        let thread = (key.event, pids.get(task), tids.get(task), name, origin_ids[task]);
        let group = groups.entry(thread).or_default();
        group.push((
            ThreadSample { time: key.time, stack: key.stack, weight, is_running: key.is_running },
            task,
        ));
    }
    let mut threads = Vec::new();
    for (key @ (event, pid, tid, ..), mut samples) in groups {
        samples.sort_by_key(|(sample, _)| sample.time);
        let comm = samples.iter().rev().find_map(|&(_, task)| comms.get(task)).map(str::to_owned);
        let origin = origins[samples[0].1].clone();
        let samples: Vec<ThreadSample> = samples.into_iter().map(|(sample, _)| sample).collect();
        let period = samples.iter().map(|sample| sample.weight.period).sum();
        let (name, unit) = (export.events.get(event), export.unit(export.events.get(event)));
        let thread = Thread { event: name, unit, comm, pid, tid, origin, samples, period };
        threads.push(((event, -period, key), thread));
    }
    threads.sort_by_key(|(order, _)| *order);
    Ok(threads.into_iter().map(|(_, thread)| thread).collect())
}

/// Fails on the weights of a difference, which a timeline cannot show.
pub(super) fn require_positive(export: &Samples) -> Result<()> {
    ensure!(
        export.iter().all(|(_, weight)| weight.count >= 0 && weight.period >= 0),
        "some weights are negative, which only --to pprof can hold"
    );
    Ok(())
}
