//! A gzipped pprof profile.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use perfpipe_calltree::{CallTree, NodeId, ROOT};
use perfpipe_table::intern::{Distinct, Slices, Strings};
use perfpipe_table::metadata::{DEFAULT_SAMPLE_TYPE, SAMPLE_TYPES};
use perfpipe_table::{Unit, Value, Values, named_columns};
use prost::Message;

use super::exporter::{Exporter, SegmentStart};
use super::frames::{ExportedFrames, TRUNCATION_FRAME};
use super::samples::{Contents, Samples};
use crate::names::SAMPLES;
use crate::proto::{
    Function, Label, Line, Location, Mapping, NO_PROCESS, Profile, Sample, ValueType,
};

pub(super) const EXPORTER: Exporter = Exporter {
    name: "pprof",
    endings: &[".pb.gz", ".pb", ".pprof"],
    is_binary: true,
    contents: Contents { addresses: true, labels: true, times: false, states: false },
    write,
};

const PAGE: u64 = 4096;

/// The addresses that each file gets.
const FILE_ROOM: u64 = 1 << 34;

/// A profile's tables. Each entry's id is its index plus one.
#[derive(Default)]
struct Tables {
    profile: Profile,
    strings: Strings,
    /// Paths, build ids, and the distances from offsets to addresses, which tell segments apart.
    mappings: Distinct<(i64, i64, Option<u64>)>,
    /// Names and files.
    functions: Distinct<(i64, i64)>,
    /// The frames of one address, innermost first.
    locations: Slices<u32>,
}

impl Tables {
    fn text<'a>(&mut self, text: impl Into<Option<&'a str>>) -> i64 {
        self.strings.intern(text.into().unwrap_or("")).into()
    }

    fn value_type(&mut self, event: &str, unit: Option<Unit>) -> ValueType {
        ValueType { name: self.text(event), unit: self.text(unit.map_or("count", Unit::name)) }
    }

    /// pprof finds a file's segment by the start of its mapping, and Go's pprof takes that for the
    /// start of the code. So a mapping starts with its segment or, if the file is not found, at the
    /// lowest sampled page. In the kernel and in generated code, an address is the `dso_offset`.
    fn location(&mut self, ids: &[u32], frames: &ExportedFrames, segments: SegmentStart) -> u64 {
        let id = u64::from(self.locations.intern(ids)) + 1;
        if id <= self.profile.location.len() as u64 {
            return id;
        }
        let real = frames.get(ids[ids.len() - 1]);
        let is_named = ids.len() > 1 || real.name.is_some();
        let mut location =
            Location { id, address: real.dso_offset.unwrap_or(0), ..Location::default() };
        if let Some(path) = real.dso_path.or(real.dso) {
            let (filename, build_id) = (self.text(path), self.text(real.build_id));
            let is_file = path.starts_with('/')
                && !real.is_kernel
                && real.dso_offset.is_some_and(|it| it < FILE_ROOM);
            let segment = real.address.zip(real.dso_offset).filter(|_| is_file);
            let segment = segment.map(|(address, offset)| address.wrapping_sub(offset));
            let index =
                self.mappings.intern((filename, build_id, segment.or(is_file.then_some(u64::MAX))))
                    as usize;
            location.mapping_id = index as u64 + 1;
            let base = if is_file { NO_PROCESS.start + location.mapping_id * FILE_ROOM } else { 0 };
            if index == self.profile.mapping.len() {
                let start = || segments(path, real.build_id, location.address).unwrap_or(FILE_ROOM);
                let (id, file_offset) = (location.mapping_id, if is_file { start() } else { 0 });
                self.profile.mapping.push(Mapping {
                    id,
                    filename,
                    build_id,
                    file_offset,
                    ..Mapping::default()
                });
            }
            let mapping = &mut self.profile.mapping[index];
            if location.address < mapping.file_offset {
                mapping.file_offset = location.address / PAGE * PAGE;
            }
            mapping.memory_start = base + mapping.file_offset;
            location.address += base;
            mapping.memory_limit = mapping.memory_limit.max(location.address.saturating_add(1));
            // Or else pprof would look for names at an address that is not known.
            mapping.has_functions |= is_named || real.dso_offset.is_none();
        }
        for frame in ids.iter().map(|&id| frames.get(id)).filter(|_| is_named) {
            let key = (self.text(&*frame.label()), self.text(frame.file));
            let function_id = u64::from(self.functions.intern(key)) + 1;
            location.line.push(Line { function_id, line: frame.line.unwrap_or(0).into() });
        }
        self.profile.location.push(location);
        id
    }

    /// The labels of each of the export's tasks.
    fn labels(&mut self, export: &Samples) -> Result<Vec<Vec<Label>>> {
        let tasks = export.tasks.to_batch();
        let mut labels = vec![Vec::new(); tasks.num_rows()];
        for (name, array) in named_columns(&tasks) {
            let (key, values) = (self.text(name), Values::new(name, &array)?);
            let has_zero = (0..labels.len()).any(|row| values.get(row) == Value::Int(0));
            let unit = if has_zero { self.text("count") } else { 0 };
            for (row, labels) in labels.iter_mut().enumerate() {
                let (text, number) = match values.get(row) {
                    Value::Null => continue,
                    Value::Int(number) if i64::try_from(number).is_ok() => (0, number as i64),
                    value => (self.text(value.to_string().as_str()), 0),
                };
                labels.push(Label { key, text, number, unit: if text == 0 { unit } else { 0 } });
            }
        }
        Ok(labels)
    }

    fn finish(mut self) -> Profile {
        // Without a system name, pprof leaves a name as it is and does not demangle it again.
        let function = |(id, &(name, filename))| Function { id, name, system_name: 0, filename };
        self.profile.function = (1..).zip(self.functions.iter()).map(function).collect();
        // pprof takes the first mapping for the program.
        self.profile.mapping.sort_by_key(|mapping| {
            let path = self.strings.get(mapping.filename as u32);
            path.starts_with('[') || path.contains(".so") || path.ends_with(".map")
        });
        let strings = (0..self.strings.len() as u32).map(|id| self.strings.get(id).into());
        Profile { string_table: strings.collect(), ..self.profile }
    }
}

/// Sets `ids` to the node's frame and those that it is inlined in, and gives their caller.
fn frames_at_address(
    tree: CallTree,
    node: NodeId,
    frames: &ExportedFrames,
    ids: &mut Vec<u32>,
) -> NodeId {
    ids.clear();
    let starts_next_address = |&node: &NodeId| {
        let frame = tree.frame(node);
        let is_next = ids
            .last()
            .is_some_and(|&inner| !frames.get(inner).inlined || frame == TRUNCATION_FRAME);
        ids.extend((!is_next).then_some(frame));
        is_next
    };
    tree.ancestors(node).find(starts_next_address).unwrap_or(ROOT)
}

fn write(export: &Samples, segments: SegmentStart, out: &mut dyn Write) -> Result<()> {
    let mut tables = Tables::default();
    // The format demands that the first string be empty.
    tables.text("");
    // pprof compares only profiles that have their types in one order.
    let mut events = export.sampled_events();
    let imported: Vec<&str> =
        export.source.get(SAMPLE_TYPES).iter().flat_map(|it| it.lines()).collect();
    events.sort_by_key(|&event| {
        let name = export.events.get(event);
        (imported.iter().position(|it| *it == name), name)
    });
    let mut types: Vec<&str> = events.iter().map(|&event| export.events.get(event)).collect();
    // The counts of several events must not be added, so only a lone one has them.
    let has_counts = types.len() <= 1 && types != [SAMPLES];
    types.splice(..0, has_counts.then_some(SAMPLES));
    tables.profile.sample_type =
        types.iter().map(|name| tables.value_type(name, export.unit(name))).collect();
    tables.profile.period_type = tables.profile.sample_type.last().copied();
    let default = export.source.get(DEFAULT_SAMPLE_TYPE).map(String::as_str);
    tables.profile.default_sample_type = tables.text(default.filter(|it| types.contains(it)));
    tables.profile.time_nanos =
        export.clock.earliest().map_or(0, |started| started.saturating_mul(1000));
    tables.profile.duration_nanos =
        export.span.map_or(0, |(first, last)| last.saturating_sub(first));
    let losses: Vec<_> = export.losses().collect();
    let lost: i64 = losses.iter().map(|(.., it)| it.lost).sum();
    let unsampled = losses.iter().filter(|(.., it)| it.unsampled != 0);
    let unsampled = unsampled.map(|(event, _, it)| format!("Unsampled {event}: {}", it.unsampled));
    for comment in (lost > 0).then(|| format!("Lost samples: {lost}")).into_iter().chain(unsampled)
    {
        let comment = tables.text(comment.as_str());
        tables.profile.comment.push(comment);
    }

    let (labels, table) = (tables.labels(export)?, export.frames.to_batch());
    let frames = ExportedFrames::new(&table);
    let (tree, mut entries) = (export.stacks.tree(), Distinct::default());
    // For a node that is the innermost frame at its address: the location's id, and the node of
    // the caller. The id is 0 until the node is first met.
    let mut locations: Vec<(u64, NodeId)> = vec![(0, ROOT); tree.node_count()];
    let mut ids = Vec::new();
    for (key, weight) in export.iter() {
        let entry = entries.intern((key.stack, key.task)) as usize;
        if entry == tables.profile.sample.len() {
            let (mut location_id, mut node) = (Vec::new(), key.stack);
            while node != ROOT {
                let location = &mut locations[node as usize];
                if location.0 == 0 {
                    let caller = frames_at_address(tree, node, &frames, &mut ids);
                    *location = (tables.location(&ids, &frames, segments), caller);
                }
                location_id.push(location.0);
                node = location.1;
            }
            let (value, label) = (vec![0; types.len()], labels[key.task as usize].clone());
            tables.profile.sample.push(Sample { location_id, value, label });
        }
        let values = &mut tables.profile.sample[entry].value;
        if has_counts {
            values.copy_from_slice(&[weight.count, weight.period]);
        } else if let Some(index) = events.iter().position(|&event| event == key.event) {
            values[index] = weight.period;
        }
    }
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&tables.finish().encode_to_vec())?;
    Ok(gzip.try_finish()?)
}
