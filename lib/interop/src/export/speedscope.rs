//! speedscope's own format, with a sampled profile for each event and thread.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use perfpipe_calltree::CallTree;
use perfpipe_table::Unit;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::exporter::{Exporter, SegmentStart};
use super::frames::ExportedFrames;
use super::samples::{Contents, Samples};
use super::threads::{Thread, ThreadSample, require_positive, threads};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "speedscope",
    endings: &[".speedscope.json"],
    is_binary: false,
    contents: Contents { addresses: false, labels: false, times: true, states: false },
    write,
};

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

/// A list of functions for each sample, root first. It is serialized one stack at a time, because
/// all of them together can be far larger than the call tree.
struct StackLists<'a, F> {
    tree: CallTree<'a>,
    samples: &'a [ThreadSample],
    function_of: &'a F,
}

impl<F: Fn(u32) -> usize> Serialize for StackLists<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut lists, mut stack) = (serializer.serialize_seq(None)?, Vec::new());
        for sample in self.samples {
            stack.clear();
            stack.extend(self.tree.stack(sample.stack).map(self.function_of));
            stack.reverse();
            lists.serialize_element(&stack)?;
        }
        lists.end()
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

fn write(export: &Samples, _: SegmentStart, out: &mut dyn Write) -> Result<()> {
    require_positive(export)?;
    let table = export.frames.to_batch();
    let frames = ExportedFrames::new(&table);
    let (functions, function_of) = frames.functions();
    let tree = export.stacks.tree();
    let threads = threads(export)?;
    let profiles = threads.iter().map(|thread| Profile {
        r#type: "sampled",
        name: name(thread),
        unit: thread.unit.map_or("none", Unit::name),
        start_value: 0,
        end_value: thread.period,
        samples: StackLists { tree, samples: &thread.samples, function_of: &function_of },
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
