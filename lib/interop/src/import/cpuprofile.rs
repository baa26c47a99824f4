//! V8's `.cpuprofile`, from `node --cpu-prof` and Chrome's DevTools: a call tree, and the node of
//! each sample.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use perfpipe_table::limits::check_depth;
use perfpipe_table::{Language, RecordBatch, Unit};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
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
    nodes: Nodes<'a>,
    head: Option<Node<'a>>,
    samples: Vec<u64>,
    time_deltas: Vec<f64>,
    timestamps: Vec<f64>,
}

/// What the inspector's `Profiler.stop` returns.
#[derive(Deserialize)]
struct Wrapped<'a> {
    #[serde(borrow)]
    profile: Profile<'a>,
}

/// Serde borrows no `Cow` within an `Option`.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Url<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize, Default, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow)]
    url: Option<Url<'a>>,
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
    #[serde(borrow)]
    call_frame: Option<CallFrame<'a>>,
    /// The old layout has these in the node, and counts lines from 1.
    function_name: String,
    url: Option<String>,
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

/// The nodes, each of which is added as soon as it has been parsed.
#[derive(Default)]
struct Nodes<'a> {
    /// Its frames are numbers of `call_frames`, until it is finished.
    tree: Tree,
    call_frames: HashMap<CallFrame<'a>, u32>,
    /// The ids of a parent and its child.
    links: Vec<(u64, u64)>,
}

impl<'de> Visitor<'de> for Nodes<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of nodes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(node) = list.next_element()? {
            self.add(node, None);
        }
        Ok(self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Nodes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Nodes::default())
    }
}

impl<'a> Nodes<'a> {
    fn add(&mut self, node: Node<'a>, parent: Option<u32>) {
        let call_frame = node.call_frame.unwrap_or_else(|| CallFrame {
            function_name: node.function_name.into(),
            url: node.url.map(|it| Url(it.into())),
            line_number: node.line_number.saturating_sub(1),
        });
        let (index, next) = (self.tree.nodes.len() as u32, self.call_frames.len() as u32);
        let frame = Some(*self.call_frames.entry(call_frame).or_insert(next));
        self.tree.nodes.push(TreeNode { id: node.id, frame, parent, hits: node.hit_count });
        self.links.extend(node.parent.map(|parent| (parent, node.id)));
        for child in node.children {
            match child {
                Child::Id(child) => self.links.push((node.id, child)),
                Child::Nested(child) => self.add(*child, Some(index)),
            }
        }
    }

    fn finish(self, frames: &mut FrameTable) -> Result<Tree> {
        let (mut tree, mut call_frames) = (self.tree, Vec::from_iter(self.call_frames));
        call_frames.sort_unstable_by_key(|it| it.1);
        let interned: Vec<_> = call_frames.iter().map(|it| it.0.frame(frames)).collect();
        for node in &mut tree.nodes {
            node.frame = node.frame.and_then(|it| interned[it as usize]);
        }
        for (parent, child) in self.links {
            let child = tree.index(child)?;
            tree.nodes[child].parent = Some(tree.index(parent)? as u32);
        }
        Ok(tree)
    }
}

impl CallFrame<'_> {
    /// `None` for the root, which is no function.
    fn frame(&self, frames: &mut FrameTable) -> Option<u32> {
        let (url, line) =
            (self.url.as_ref().map_or("", |it| &it.0), self.line_number.saturating_add(1));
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

struct TreeNode {
    id: u64,
    frame: Option<u32>,
    /// An index.
    parent: Option<u32>,
    hits: u32,
}

#[derive(Default)]
struct Tree {
    /// In the order of the file.
    nodes: Vec<TreeNode>,
    /// By id. It is not needed where the ids count up.
    indices: OnceCell<HashMap<u64, usize>>,
}

impl Tree {
    fn index(&self, id: u64) -> Result<usize> {
        let guess = id.wrapping_sub(self.nodes.first().map_or(0, |it| it.id)) as usize;
        if self.nodes.get(guess).is_some_and(|it| it.id == id) {
            return Ok(guess);
        }
        let indices =
            self.indices.get_or_init(|| self.nodes.iter().map(|it| it.id).zip(0..).collect());
        indices.get(&id).copied().ok_or_else(|| damaged(NAME, &format!("node {id} is missing")))
    }

    fn stack(&self, node: usize, stack: &mut Vec<u32>) -> Result<()> {
        stack.clear();
        let parent = |it: &&TreeNode| Some(&self.nodes[it.parent? as usize]);
        for (depth, node) in std::iter::successors(Some(&self.nodes[node]), parent).enumerate() {
            ensure!(depth < self.nodes.len(), damaged(NAME, "a node is its own caller"));
            stack.extend(node.frame);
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
        let is_wrapped = has_key(&stream.head, "profile", "{");
        stream.rewind().read_to_end(&mut text).context("cannot read it")?;
        let profile = match is_wrapped {
            true => json::parse::<Wrapped>(SliceRead::new(&text), NAME)?.profile,
            false => json::parse(SliceRead::new(&text), NAME)?,
        };
        let (times, Profile { mut nodes, head, samples, .. }) = (profile.times()?, profile);
        head.into_iter().for_each(|head| nodes.add(head, None));
        Ok(Self { tree: nodes.finish(&mut rows.frames)?, rows, ids: samples, times })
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
        let hits = tree.nodes.iter().map(|it| it.hits).enumerate();
        for (node, count) in hits.filter(|it| ids.is_empty() && it.1 > 0) {
            add(SampleRow::new(samples, count.into(), count.into()), node)?;
        }
        emit(rows.take([]))
    }
}
