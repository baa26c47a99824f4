//! speedscope's own format, with a sampled profile for each event and thread.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::frames::Frames;
use super::threads::{Thread, require_positive, threads};
use super::{Export, Unit};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a, P> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    exporter: &'a str,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<P>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Profile<S> {
    r#type: &'static str,
    name: String,
    unit: &'static str,
    start_value: i64,
    end_value: i64,
    samples: S,
    weights: Vec<i64>,
}

/// A list that is never held in memory: every sample repeats its whole stack.
struct Lazy<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Lazy<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

fn name(thread: &Thread) -> String {
    let id = match (thread.pid, thread.tid) {
        (Some(pid), Some(tid)) => Some(format!("{pid}/{tid}")),
        (pid, tid) => pid.or(tid).map(|id| id.to_string()),
    };
    match thread.comm.iter().cloned().chain(id).collect::<Vec<_>>().join(" ") {
        task if task.is_empty() => format!("{}{}", thread.event, thread.origin),
        task => format!("{task}{} ({})", thread.origin, thread.event),
    }
}

pub(super) fn write(export: &Export, out: &mut dyn Write) -> Result<()> {
    require_positive(export)?;
    let table = export.frames.to_batch();
    let frames = Frames::new(&table);
    let (functions, place) = frames.functions();
    let stack = |id| Lazy(export.stack(id).into_iter().rev().map(|frame| place(frame)));
    let threads = threads(export)?;
    let profiles = threads.iter().map(|thread| Profile {
        r#type: "sampled",
        name: name(thread),
        unit: match Unit::of_event(thread.event) {
            Some(Unit::Nanoseconds) => "nanoseconds",
            Some(Unit::Bytes) => "bytes",
            None => "none",
        },
        start_value: 0,
        end_value: thread.period,
        samples: Lazy(thread.samples.iter().map(|sample| stack(sample.stack))),
        weights: thread.samples.iter().map(|sample| sample.weight.period).collect(),
    });
    let functions =
        functions.iter().map(|it| Function { name: it.label(), file: it.file.or(it.dso) });
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("perfpipe@", env!("CARGO_PKG_VERSION")),
        active_profile_index: 0,
        shared: Shared { frames: functions.collect() },
        profiles: profiles.collect(),
    };
    perfpipe_table::write_json(&mut *out, &file)?;
    Ok(writeln!(out)?)
}
