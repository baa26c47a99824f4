//! speedscope's own format, which py-spy, pyinstrument, rbspy and dotnet-trace write.

use std::fmt;
use std::io::BufReader;

use anyhow::{Context, Result, ensure};
use perfpipe_calltree::{CallTreeBuilder, NodeId, ROOT};
use perfpipe_table::limits::check_depth;
use perfpipe_table::{RecordBatch, Unit};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::de::IoRead;

use super::batch::{BatchBuilder, SampleRow};
use super::count::PLACES;
use super::importer::{Emit, Importer, OpenInput, Reading};
use super::json::{self, damaged, has_key, source_frame};
use super::units::Scale;
use crate::names::{SAMPLES, TRUNCATED};

const NAME: &str = "speedscope file";

pub(super) const IMPORTER: Importer = Importer {
    name: NAME,
    recognizes: |head| {
        has_key(head, "$schema", "\"https://www.speedscope.app")
            || has_key(head, "shared", "{") && has_key(head, "frames", "[")
            || has_key(head, "profiles", "[")
    },
    open: |stream, _| {
        let input = IoRead::new(BufReader::new(stream.rewind()));
        Ok(Box::new(json::parse::<File>(input, NAME)?))
    },
    yields_to_tables: false,
};

#[derive(Deserialize)]
struct File {
    exporter: Option<String>,
    shared: Shared,
    profiles: Vec<Profile>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
    file: Option<String>,
    line: Option<i64>,
}

/// A sampled profile has `samples` and `weights`, and an evented one `events`.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Profile {
    name: Option<String>,
    unit: String,
    start_value: f64,
    end_value: f64,
    samples: Samples,
    weights: Vec<f64>,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    r#type: EventKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

/// The frames can come last in the file, so stacks are kept until then, each distinct one once.
#[derive(Default)]
struct Samples {
    stacks: CallTreeBuilder,
    nodes: Vec<NodeId>,
}

impl<'de> Visitor<'de> for Samples {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of stacks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut stacks: A) -> Result<Self, A::Error> {
        while let Some(stack) = stacks.next_element::<Vec<u32>>()? {
            self.nodes.push(stack.iter().fold(ROOT, |node, &it| self.stacks.child(node, it)));
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Samples {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl Profile {
    fn scale(&self) -> Scale {
        Scale::of(self.unit.as_bytes())
    }

    /// Gives `add` the count, the start, the weight and the frames of each stack, root first.
    fn each_stack(
        &self,
        factor: f64,
        mut add: impl FnMut(i64, Option<i64>, i64, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let whole = |value: f64| {
            let value = Some((value * factor).round()).filter(|it| it.abs() < 2_f64.powi(62));
            value.map(|it| it as i64).context("a weight is more than int64 holds")
        };
        let (Samples { stacks, nodes }, mut stack) = (&self.samples, Vec::new());
        ensure!(
            nodes.len() == self.weights.len(),
            damaged(NAME, "samples and weights do not match")
        );
        for (&node, &weight) in nodes.iter().zip(&self.weights) {
            stack.clear();
            stack.extend(stacks.tree().stack(node));
            stack.reverse();
            add(1, None, whole(weight)?, &stack)?;
        }
        stack.clear();
        let mut last = i64::MIN;
        let ends = self.events.iter().map(|it| (it.at, Some(it))).chain([(self.end_value, None)]);
        for (at, event) in ends {
            let at = whole(at - self.start_value)?;
            ensure!(at >= last || event.is_none(), damaged(NAME, "its events are out of order"));
            if at > last && !stack.is_empty() {
                add(0, Some(last), at - last, &stack)?;
            }
            last = at;
            match event {
                Some(Event { r#type: EventKind::Open, frame, .. }) => stack.push(*frame),
                Some(Event { frame, .. }) => {
                    let open = stack.iter().rposition(|it| it == frame);
                    stack.remove(
                        open.ok_or_else(|| damaged(NAME, "it closes a frame that is not open"))?,
                    );
                }
                None => {}
            }
            check_depth(stack.len())?;
        }
        Ok(())
    }
}

impl File {
    /// The thread and the event of a profile. Our exports name one `THREAD (EVENT)`, or `EVENT`.
    fn names<'a>(&self, profile: &'a Profile) -> (&'a str, &'a str) {
        let name = profile.name.as_deref().unwrap_or("");
        if self.exporter.as_ref().is_some_and(|it| it.starts_with("perfpipe@")) {
            return name
                .strip_suffix(')')
                .and_then(|it| it.rsplit_once(" ("))
                .unwrap_or(("", name));
        }
        match profile.scale().unit {
            Some(Unit::Nanoseconds) => (name, "time"),
            Some(Unit::Bytes) => (name, "space"),
            None => (name, SAMPLES),
        }
    }
}

impl OpenInput for File {
    fn columns(&self) -> RecordBatch {
        BatchBuilder::new(false).take([])
    }

    fn decimal_places(&self) -> u32 {
        let plain = self.profiles.iter().filter(|it| it.scale().unit.is_none());
        let values = plain.flat_map(|it| it.events.iter().map(|it| &it.at).chain(&it.weights));
        let is_enough = |value: f64, places: u32| {
            let scaled = value * 10_f64.powi(places as i32);
            (scaled - scaled.round()).abs() <= scaled.abs() * 1e-12
        };
        let places = |&value: &f64| (0..PLACES).find(|&it| is_enough(value, it)).unwrap_or(PLACES);
        values.map(places).max().unwrap_or(0)
    }

    fn import(self: Box<Self>, _: &str, reading: Reading, emit: Emit) -> Result<()> {
        let (mut rows, mut stack) = (BatchBuilder::new(reading.stacks), Vec::new());
        let frame = |Function { name, file, line }: &Function| {
            let [name, file] = [name, file].map(|it| it.as_deref().unwrap_or(""));
            let frame = source_frame(name, file, line.unwrap_or(0), &mut rows.frames);
            (rows.frames.list.intern(frame), name == TRUNCATED)
        };
        let frames: Vec<(u32, bool)> = self.shared.frames.iter().map(frame).collect();
        let places = self.decimal_places().max(reading.decimal_places.min(PLACES));
        for profile in &self.profiles {
            let ((thread, event), scale) = (self.names(profile), profile.scale());
            let (factor, event) = match (scale.unit, 10_i64.pow(places)) {
                (None, factor @ 2..) => (factor, format!("{event}:x{factor}")),
                _ => (scale.apply(1)?, event.to_owned()),
            };
            let [comm, event] = [thread, &event].map(|it| rows.frames.text(it.as_bytes()));
            profile.each_stack(factor as f64, |count, start, period, functions| {
                check_depth(functions.len())?;
                stack.clear();
                let mut is_truncated = false;
                for &function in functions.iter().rev() {
                    let frame = frames.get(function as usize);
                    let &(frame, is_mark) =
                        frame.ok_or_else(|| damaged(NAME, "a frame is missing"))?;
                    stack.push(frame);
                    is_truncated = is_mark;
                }
                stack.truncate(stack.len() - usize::from(is_truncated));
                let time = start.filter(|_| scale.unit == Some(Unit::Nanoseconds));
                let row = SampleRow::new(event, count, period);
                rows.push(SampleRow { comm, time, unit: scale.unit, is_truncated, ..row }, &stack);
                if rows.is_full() { emit(rows.take([])) } else { Ok(()) }
            })?;
        }
        emit(rows.take([]))
    }
}
