//! V8's `.cpuprofile`, from `node --cpu-prof` and Chrome's DevTools: a call tree, and the node of
//! each sample.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use perfpipe_table::limits::check_depth;
use perfpipe_table::{Language, RecordBatch, Unit};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::de::SliceRead;

use super::batch::{BatchBuilder, SampleRow};
use super::frames::FrameTable;
use super::head::Stream;
use super::importer::{Emit, Importer, OpenInput, Reading};
use super::json::{self, base_name, damaged, has_key, source_frame};
use crate::names::SAMPLES;

const NAME: &str = "V8 CPU profile";

pub(super) const IMPORTER: Importer = Importer {
    name: NAME,
    recognizes: |head| {
        (has_key(head, "nodes", "[") || has_key(head, "head", "{"))
            && has_key(head, "functionName", "\"")
    },
    open: |stream, reading| Ok(Box::new(Samples::read(stream, reading)?)),
    yields_to_tables: false,
};

/// How deep the old layout may nest. V8 keeps 255 frames of a stack.
const DEEPEST_TREE: u32 = 512;

/// Times are in microseconds. The old layout has `head` and `timestamps`.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Profile<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    head: Option<Node<'a>>,
    samples: Vec<u64>,
    time_deltas: Vec<f64>,
    timestamps: Vec<f64>,
}

#[derive(Deserialize, Default, Clone, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow)]
    url: Cow<'a, str>,
    /// From 0.
    line_number: i64,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Node<'a> {
    id: u64,
    parent: Option<u64>,
    #[serde(borrow)]
    children: Vec<Child<'a>>,
    hit_count: u32,
    call_frame: Option<CallFrame<'a>>,
    /// The old layout has these in the node, and counts lines from 1.
    function_name: Box<str>,
    url: Box<str>,
    line_number: i64,
}

enum Child<'a> {
    Id(u64),
    Nested(Box<Node<'a>>),
}

struct ChildVisitor;

impl<'de> Visitor<'de> for ChildVisitor {
    type Value = Child<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a node or its id")
    }

    fn visit_u64<E>(self, id: u64) -> Result<Self::Value, E> {
        Ok(Child::Id(id))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
        let depth = DEPTH.get();
        if depth == DEEPEST_TREE {
            return Err(A::Error::custom(format!("its tree is over {DEEPEST_TREE} calls deep")));
        }
        DEPTH.set(depth + 1);
        let node = Node::deserialize(MapAccessDeserializer::new(map));
        DEPTH.set(depth);
        Ok(Child::Nested(node?.into()))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Child<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ChildVisitor)
    }
}

impl Node<'_> {
    fn call_frame(&self) -> CallFrame<'_> {
        let (name, url, line_number) = match &self.call_frame {
            Some(it) => (&*it.function_name, &*it.url, it.line_number),
            None => (&*self.function_name, &*self.url, self.line_number.saturating_sub(1)),
        };
        CallFrame { function_name: name.into(), url: url.into(), line_number }
    }
}

impl CallFrame<'_> {
    /// `None` for the root, which is no function.
    fn frame(&self, frames: &mut FrameTable) -> Option<u32> {
        let (url, line) = (&self.url, self.line_number.saturating_add(1));
        let file = url.strip_prefix("file://").unwrap_or(url);
        let name = match &*self.function_name {
            "(root)" => return None,
            "" if file.is_empty() => "(anonymous)",
            "" => &format!("(anonymous {}:{line})", base_name(file)),
            name => name,
        };
        let mut frame = source_frame(name, file, line, frames);
        if !file.is_empty() {
            frame.language = frames.strings.intern(Language::JavaScript.name());
        }
        Some(frames.list.intern(frame))
    }
}

/// The nodes, in the order of the file.
#[derive(Default)]
struct Tree {
    frames: Vec<Option<u32>>,
    parents: Vec<Option<usize>>,
    hits: Vec<u32>,
    indices: HashMap<u64, usize>,
}

impl Tree {
    fn of(profile: &Profile, frames: &mut FrameTable) -> Result<Self> {
        let (mut tree, mut links) = (Self::default(), Vec::new());
        let mut known = HashMap::default();
        let mut nodes: Vec<_> =
            profile.head.iter().chain(&profile.nodes).map(|it| (it, None)).collect();
        while let Some(&(node, parent)) = nodes.get(tree.frames.len()) {
            let index = tree.frames.len();
            tree.frames
                .push(*known.entry(node.call_frame()).or_insert_with_key(|it| it.frame(frames)));
            tree.parents.push(parent);
            tree.hits.push(node.hit_count);
            tree.indices.insert(node.id, index);
            links.extend(node.parent.map(|parent| (parent, node.id)));
            for child in &node.children {
                match child {
                    Child::Id(child) => links.push((node.id, *child)),
                    Child::Nested(child) => nodes.push((child, Some(index))),
                }
            }
        }
        for (parent, child) in links {
            let child = tree.index(child)?;
            tree.parents[child] = Some(tree.index(parent)?);
        }
        Ok(tree)
    }

    fn index(&self, id: u64) -> Result<usize> {
        self.indices
            .get(&id)
            .copied()
            .ok_or_else(|| damaged(NAME, &format!("node {id} is missing")))
    }

    fn stack(&self, node: usize, stack: &mut Vec<u32>) -> Result<()> {
        stack.clear();
        for (depth, node) in std::iter::successors(Some(node), |&it| self.parents[it]).enumerate() {
            ensure!(depth < self.frames.len(), damaged(NAME, "a node is its own caller"));
            stack.extend(self.frames[node]);
        }
        check_depth(stack.len())
    }
}

impl Profile<'_> {
    /// When the time of the first sample began, and when that of each ended, in nanoseconds.
    fn times(&self) -> Result<Option<Vec<i64>>> {
        let samples = self.samples.len();
        let mut times: Vec<f64> = match (&self.time_deltas[..], &self.timestamps[..]) {
            ([], []) => return Ok(None),
            ([], stamps) => stamps.iter().map(|it| it - stamps[0]).collect(),
            (deltas, _) => {
                let add = |time: &mut f64, delta: &f64| {
                    *time += delta;
                    Some(*time)
                };
                [0.0].iter().chain(deltas).scan(0.0, add).collect()
            }
        };
        if times.len() == samples && self.time_deltas.is_empty() {
            times.insert(0, 0.0);
        }
        ensure!(times.len() == samples + 1, damaged(NAME, "samples and times do not match"));
        // V8 can write samples slightly out of order. No time is counted twice.
        let latest = |latest: &mut i64, time: f64| {
            *latest = ((time * 1e3).round() as i64).max(*latest);
            Some(*latest)
        };
        Ok(Some(times.into_iter().scan(0, latest).collect()))
    }
}

fn rows(with_stacks: bool) -> BatchBuilder {
    let mut rows = BatchBuilder::new(with_stacks);
    rows.frames.has_languages = true;
    rows
}

/// A profile without its text.
struct Samples {
    rows: BatchBuilder,
    tree: Tree,
    ids: Vec<u64>,
    times: Option<Vec<i64>>,
}

impl Samples {
    /// No stack is known before the whole tree is, and a slice parses several times as fast as a stream.
    fn read(stream: Stream, reading: Reading) -> Result<Self> {
        let (mut text, mut rows) = (Vec::new(), rows(reading.stacks));
        stream.rewind().read_to_end(&mut text).context("cannot read it")?;
        let profile: Profile = json::parse(SliceRead::new(&text), NAME)?;
        let (tree, times) = (Tree::of(&profile, &mut rows.frames)?, profile.times()?);
        Ok(Self { rows, tree, ids: profile.samples, times })
    }
}

impl OpenInput for Samples {
    fn columns(&self) -> RecordBatch {
        rows(false).take([])
    }

    fn import(self: Box<Self>, _: &str, _: Reading, emit: Emit) -> Result<()> {
        let (Self { mut rows, tree, ids, times }, mut stack) = (*self, Vec::new());
        let [samples, cpu] = [SAMPLES, "cpu"].map(|it| rows.frames.strings.intern(it));
        let mut add = |row: SampleRow, node: usize| {
            tree.stack(node, &mut stack)?;
            rows.push(row, &stack);
            if rows.is_full() { emit(rows.take([])) } else { Ok(()) }
        };
        for (index, &id) in ids.iter().enumerate() {
            let row = match times.as_ref().map(|it| (it[index], it[index + 1])) {
                Some((start, end)) => SampleRow {
                    time: Some(end),
                    unit: Some(Unit::Nanoseconds),
                    ..SampleRow::new(cpu, 1, end - start)
                },
                None => SampleRow::new(samples, 1, 1),
            };
            add(row, tree.index(id)?)?;
        }
        let hits = tree.hits.iter().enumerate().filter(|it| ids.is_empty() && *it.1 > 0);
        for (node, &count) in hits {
            add(SampleRow::new(samples, count.into(), count.into()), node)?;
        }
        emit(rows.take([]))
    }
}
