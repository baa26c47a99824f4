//! Folded stacks: `root;...;leaf COUNT`.
//!
//! The integer input is read before the first row is given, because a fraction on the last line
//! scales every count. The event's name then states the factor, so that no stage adds or compares
//! counts of different scales.

use std::io::Read;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_calltree::{CallTreeBuilder, NodeId, ROOT};
use perfpipe_table::RecordBatch;
use perfpipe_table::intern::NONE;
use perfpipe_table::limits::{DEEPEST_STACK, check_depth};

use super::batch::{BatchBuilder, SampleRow};
use super::count::{Count, PLACES};
use super::frames::{Frame, FrameTable};
use super::head::Head;
use super::importer::{Emit, Importer, OpenInput, Reading};
use super::lines::{UnreadableLines, each_line, is_comment};
use crate::names::{SAMPLES, TRUNCATED};

pub(super) const IMPORTER: Importer = Importer {
    name: "folded stacks",
    recognizes,
    open: |stream, reading| Ok(Box::new(read(stream.rewind(), reading)?)),
    yields_to_tables: true,
};

fn recognizes(head: &Head) -> bool {
    let (lines, stacks) = (head.lines().count(), head.lines().filter(|it| is_stack(it)).count());
    match lines {
        _ if head.is_binary() => false,
        // `perf script --header` of a recording without samples has only comments. And one very
        // deep stack can fill the head.
        0 => head.is_complete || head.bytes.contains(&b';'),
        _ => stacks > 0 && stacks * 2 >= lines - 1,
    }
}

/// After this many lines, those that repeat a stack share a row, so that memory follows what is
/// distinct.
const LINES_KEPT_APART: usize = 1 << 20;

/// The text before the count that ends it, and that count.
fn split_count(text: &[u8]) -> Option<(&[u8], Count)> {
    let space = memchr::memrchr2(b' ', b'\t', text)?;
    Some((text[..space].trim_ascii(), Count::parse(&text[space + 1..])?))
}

pub(super) fn is_stack(line: &[u8]) -> bool {
    split_count(line).is_some()
}

/// A line that was read.
struct Entry {
    comm: u32,
    is_truncated: bool,
    stack: NodeId,
    /// The last count, and the one before it.
    counts: (Count, Option<Count>),
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    indices: HashMap<(u32, bool, NodeId), usize>,
}

impl Entries {
    fn add(&mut self, entry: Entry) {
        let (end, key) = (self.list.len(), (entry.comm, entry.is_truncated, entry.stack));
        let index =
            if end < LINES_KEPT_APART { end } else { *self.indices.entry(key).or_insert(end) };
        let Some(Entry { counts: (last, first), .. }) = self.list.get_mut(index) else {
            return self.list.push(entry);
        };
        *last = last.plus(entry.counts.0);
        *first = first.zip(entry.counts.1).map(|(a, b)| a.plus(b));
    }
}

#[derive(Default)]
struct Parser {
    /// The frame of each name, as the input writes it.
    frame_ids: HashMap<Box<[u8]>, u32>,
    stacks: CallTreeBuilder,
    /// The text of the last stack, and for each of its frames where the name ends and the node.
    last_text: Vec<u8>,
    last_path: Vec<(usize, NodeId)>,
}

impl Parser {
    fn entry(&mut self, line: &[u8], reading: Reading, frames: &mut FrameTable) -> Option<Entry> {
        let (mut text, last) = split_count(line)?;
        let mut first = None;
        if reading.two_counts {
            (text, first) = split_count(text).map(|(text, count)| (text, Some(count)))?;
        }
        let (mut comm, mut rest) = (NONE, Some(text));
        if reading.comm_root {
            let (name, others) = split_root(text);
            (comm, rest) = (frames.name(name), others);
        }
        let below_mark = rest.map(split_root).filter(|(root, _)| *root == TRUNCATED.as_bytes());
        let rest = below_mark.map_or(rest, |(_, others)| others);
        let stack = rest.map_or(ROOT, |text| self.stack(text, frames));
        Some(Entry { comm, is_truncated: below_mark.is_some(), stack, counts: (last, first) })
    }

    /// Neighbouring lines mostly share their outer frames, which are not looked up again.
    fn stack(&mut self, text: &[u8], frames: &mut FrameTable) -> NodeId {
        let shared = common_prefix(&self.last_text, text);
        self.last_path.truncate(self.last_path.partition_point(|&(end, _)| end < shared));
        text.clone_into(&mut self.last_text);
        let (first, mut node) = self.last_path.last().map_or((0, ROOT), |it| (it.0 + 1, it.1));
        let mut start = first;
        for end in
            memchr::memchr_iter(b';', &text[first..]).map(|it| first + it).chain([text.len()])
        {
            let name = &text[std::mem::replace(&mut start, end + 1)..end];
            let mut id = match self.frame_ids.get(name) {
                Some(&id) => id,
                None => *self.frame_ids.entry(name.into()).or_insert(frame(name, frames)),
            };
            if node != ROOT && name.ends_with(b"_[i]") {
                id = frames.within(id, self.stacks.tree().frame(node));
            }
            node = self.stacks.child(node, id);
            self.last_path.push((end, node));
        }
        node
    }
}

/// The first name of a stack, and the others if there are any.
fn split_root(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(b';', text).map_or((text, None), |end| (&text[..end], Some(&text[end + 1..])))
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let equal = 32 * blocks.take_while(|(a, b)| a == b).count();
    equal + a[equal..].iter().zip(&b[equal..]).take_while(|(a, b)| a == b).count()
}

/// The frame of a name that may end in one of FlameGraph's marks.
fn frame(marked: &[u8], frames: &mut FrameTable) -> u32 {
    let mut frame = Frame::UNKNOWN;
    let name = match marked {
        [name @ .., b'_', b'[', mark @ (b'k' | b'j' | b'i' | b'0' | b'1'), b']'] => {
            match mark {
                b'k' => frame.mode = frames.text(b"kernel"),
                b'i' => frame.inlined = true,
                // async-profiler has 0 for the interpreter, and 1 for the first compiler.
                _ => (frame.mode, frame.dso) = (frames.text(b"user"), frames.text(b"[JIT]")),
            }
            name
        }
        name => name,
    };
    // Without a name, a frame in an object would fold as that object.
    let name = if frame.dso == NONE { frames.name(name) } else { frames.text(name) };
    frames.list.intern(Frame { sym: name, func: name, ..frame })
}

/// All lines of an input.
struct FoldedInput {
    stacks: CallTreeBuilder,
    rows: BatchBuilder,
    entries: Vec<Entry>,
    unreadable: UnreadableLines,
    all_have_two: bool,
    /// The decimal places that its counts have.
    places: u32,
}

fn read(input: impl Read, reading: Reading) -> Result<FoldedInput> {
    let (mut parser, mut rows) = (Parser::default(), BatchBuilder::new(reading.stacks));
    let (mut entries, mut unreadable, mut all_have_two) =
        (Entries::default(), UnreadableLines::default(), true);
    each_line(input, |line| {
        if line.text.is_empty() || is_comment(line.text) {
            return Ok(());
        }
        if line.text.len() >= DEEPEST_STACK {
            let frames = memchr::memchr_iter(b';', line.text).count() + 1;
            check_depth(frames).with_context(|| format!("line {}", line.number))?;
        }
        match parser.entry(line.text, reading, &mut rows.frames) {
            Some(entry) => {
                all_have_two &= split_count(line.text).is_some_and(|(rest, _)| is_stack(rest));
                entries.add(entry);
            }
            None => {
                let text = String::from_utf8_lossy(line.text);
                let is_number = |word: &str| word.parse::<f64>().is_ok();
                let has_number = text.split_whitespace().next_back().is_some_and(is_number);
                unreadable.add(line, !entries.list.is_empty() || text.contains(';') || has_number);
            }
        }
        Ok(())
    })?;
    let places = decimal_places(&entries.list);
    Ok(FoldedInput {
        stacks: parser.stacks,
        rows,
        entries: entries.list,
        unreadable,
        all_have_two,
        places,
    })
}

fn decimal_places(entries: &[Entry]) -> u32 {
    let counts = || entries.iter().flat_map(|it| it.counts.1.into_iter().chain([it.counts.0]));
    let is_enough = |&places: &u32| counts().all(|count| count.scaled(places).is_some());
    (0..PLACES).find(is_enough).unwrap_or(PLACES)
}

impl OpenInput for FoldedInput {
    fn columns(&self) -> RecordBatch {
        BatchBuilder::new(false).take([])
    }

    fn decimal_places(&self) -> u32 {
        self.places
    }

    fn import(self: Box<Self>, name: &str, reading: Reading, emit: Emit) -> Result<()> {
        let Self { stacks, mut rows, entries, unreadable, all_have_two, places } = *self;
        let places = places.max(reading.decimal_places.min(PLACES));
        if all_have_two && !entries.is_empty() && !reading.two_counts {
            log::warn!(
                "{name}: every line ends in two numbers; if both are counts, add --two-counts"
            );
        }
        if rows.frames.has_escapes {
            log::warn!(
                "{name}: some names are not UTF-8, so their other bytes are escaped as \\xe9"
            );
        }

        let scale = 10_u64.pow(places);
        if places > 0 {
            log::warn!("{name}: some counts have fractions, so all are multiplied by {scale}");
        }
        let factor = if places > 0 { format!(":x{scale}") } else { String::new() };
        let [last_event, first_event] =
            [if reading.two_counts { "after" } else { SAMPLES }, "before"]
                .map(|event| rows.frames.strings.intern(&format!("{event}{factor}")));
        let mut frames = Vec::new();
        for Entry { comm, is_truncated, stack, counts: (last, first) } in entries {
            frames.clear();
            frames.extend(stacks.tree().stack(stack));
            for (event, count) in
                first.map(|it| (first_event, it)).into_iter().chain([(last_event, last)])
            {
                let value = count.scaled(places).and_then(|value| i64::try_from(value).ok());
                let value =
                    value.context("a scaled count is more than int64 holds; round the counts")?;
                let row = SampleRow { comm, is_truncated, ..SampleRow::new(event, value, value) };
                rows.push(row, &frames);
            }
            if rows.is_full() {
                emit(rows.take([]))?;
            }
        }
        emit(rows.take([]))?;
        let counts = if reading.two_counts { "two counts" } else { "a count" };
        unreadable.report(name, &format!("a stack followed by a space and {counts}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_share_only_complete_names_with_the_line_before() {
        let (mut parser, mut frames) = (Parser::default(), FrameTable::default());
        for text in ["main;work", "main;worker;f", "main;work", "main;work;", "main", "main;work"] {
            let node = parser.stack(text.as_bytes(), &mut frames);
            let name = |id: u32| match frames.list[id as usize].func {
                NONE => "",
                name => frames.strings.get(name),
            };
            let names: Vec<&str> = parser.stacks.tree().stack(node).map(name).collect();
            assert_eq!(names, Vec::from_iter(text.rsplit(';')));
        }
        assert_eq!(parser.stacks.tree().node_count(), 6);
    }
}
