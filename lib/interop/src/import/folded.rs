//! Folded stacks: `root;...;leaf COUNT`.
//!
//! The whole input is read before the first row is given, because a fraction on the last line
//! scales every count. The event's name then states the factor, so that no stage adds or compares
//! counts of different scales.

use std::io::Read;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::limits::{DEEPEST_STACK, check_depth};

use super::frames::{Frame, Frames};
use super::lines::{Unreadable, decimal, each_line, is_comment};
use super::rows::{Row, Rows};
use super::{Emit, Reading};
use crate::TRUNCATED;
use crate::proto::SAMPLES;

/// The decimal places that are kept of a count.
const PLACES: u32 = 9;

/// After this many lines, those that repeat a stack share a row, so that memory follows what is
/// distinct.
const LINES_KEPT_APART: usize = 1 << 20;

/// A count, in units of its last place.
#[derive(Clone, Copy)]
struct Count(i128);

impl Count {
    fn parse(word: &[u8]) -> Option<Self> {
        // awk and Python print large and small numbers as `1e+06`. `1e6` could be a name in hex.
        if word.windows(2).any(|pair| matches!(pair, [b'e' | b'E', b'+' | b'-'])) {
            let number = str::from_utf8(word).ok()?.parse::<f64>().ok()?;
            return Self::parse(number.to_string().as_bytes());
        }
        let (whole, fraction) = match memchr::memchr(b'.', word) {
            Some(point) => (&word[..point], &word[point + 1..]),
            None => (word, &b""[..]),
        };
        // One place more than is kept, to round by.
        let places = fraction.iter().chain(&[b'0'; PLACES as usize + 1]).take(PLACES as usize + 1);
        let whole = decimal(whole).filter(|_| fraction.iter().all(u8::is_ascii_digit))?;
        let tenths = places.fold(i128::from(whole), |sum, it| sum * 10 + i128::from(it - b'0'));
        Some(Self((tenths + 5) / 10))
    }

    /// The count times ten to the power of `places`, if that is whole.
    fn scaled(self, places: u32) -> Option<i128> {
        let unit = 10_i128.pow(PLACES - places);
        (self.0 % unit == 0).then_some(self.0 / unit)
    }
}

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
    stack: u32,
    /// The last count, and the one before it.
    counts: (Count, Option<Count>),
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    places: HashMap<(u32, bool, u32), usize>,
}

impl Entries {
    fn add(&mut self, entry: Entry) {
        let (end, key) = (self.list.len(), (entry.comm, entry.is_truncated, entry.stack));
        let place =
            if end < LINES_KEPT_APART { end } else { *self.places.entry(key).or_insert(end) };
        let Some(Entry { counts: (last, first), .. }) = self.list.get_mut(place) else {
            return self.list.push(entry);
        };
        let sum = |a: Count, b: Count| Count(a.0.saturating_add(b.0));
        *last = sum(*last, entry.counts.0);
        *first = first.zip(entry.counts.1).map(|(a, b)| sum(a, b));
    }
}

#[derive(Default)]
struct Parser {
    /// The frames as they are spelled, and the id of each.
    spellings: Slices<u8>,
    ids: Vec<u32>,
    stacks: Slices<u32>,
    stack: Vec<u32>,
}

impl Parser {
    fn entry(&mut self, line: &[u8], reading: Reading, frames: &mut Frames) -> Option<Entry> {
        let (mut text, last) = split_count(line)?;
        let mut first = None;
        if reading.two_counts {
            (text, first) = split_count(text).map(|(text, count)| (text, Some(count)))?;
        }
        let mut start = 0;
        let ends = memchr::memchr_iter(b';', text).chain([text.len()]);
        let mut names =
            ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).peekable();
        let comm = names.next_if(|_| reading.comm_root).map_or(NONE, |name| frames.name(name));
        let is_truncated = names.next_if(|name| *name == TRUNCATED.as_bytes()).is_some();
        let mut has_inlined = false;
        self.stack.clear();
        for name in names {
            let spelling = self.spellings.intern(name) as usize;
            if spelling == self.ids.len() {
                self.ids.push(frame(name, frames));
            }
            has_inlined |= name.ends_with(b"_[i]");
            self.stack.push(self.ids[spelling]);
        }
        self.stack.reverse();
        if has_inlined {
            frames.settle_inlined(&mut self.stack);
        }
        Some(Entry {
            comm,
            is_truncated,
            stack: self.stacks.intern(&self.stack),
            counts: (last, first),
        })
    }
}

/// The frame of a name that may end in one of FlameGraph's marks.
fn frame(spelling: &[u8], frames: &mut Frames) -> u32 {
    let mut frame = Frame::UNKNOWN;
    let name = match spelling {
        [name @ .., b'_', b'[', mark @ (b'k' | b'j' | b'i'), b']'] => {
            match mark {
                b'k' => frame.mode = frames.text(b"kernel"),
                b'j' => (frame.mode, frame.dso) = (frames.text(b"user"), frames.text(b"[JIT]")),
                _ => frame.inlined = true,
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
pub(super) struct Stacks {
    parser: Parser,
    rows: Rows,
    entries: Vec<Entry>,
    unreadable: Unreadable,
    all_have_two: bool,
    /// The decimal places that its counts have.
    pub places: u32,
}

pub(super) fn read(input: impl Read, reading: Reading) -> Result<Stacks> {
    let (mut parser, mut rows) = (Parser::default(), Rows::new(reading.stacks));
    let (mut entries, mut unreadable, mut all_have_two) =
        (Entries::default(), Unreadable::default(), true);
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
    Ok(Stacks { parser, rows, entries: entries.list, unreadable, all_have_two, places })
}

fn decimal_places(entries: &[Entry]) -> u32 {
    let counts = || entries.iter().flat_map(|it| it.counts.1.into_iter().chain([it.counts.0]));
    let is_enough = |&places: &u32| counts().all(|count| count.scaled(places).is_some());
    (0..PLACES).find(is_enough).unwrap_or(PLACES)
}

pub(super) fn import(name: &str, stacks: Stacks, reading: Reading, emit: Emit) -> Result<()> {
    let Stacks { parser, mut rows, entries, unreadable, all_have_two, places } = stacks;
    let places = places.max(reading.decimal_places.min(PLACES));
    if all_have_two && !entries.is_empty() && !reading.two_counts {
        log::warn!("{name}: every line ends in two numbers; if both are counts, add --two-counts");
    }
    if rows.frames.has_escapes {
        log::warn!("{name}: some names are not UTF-8, so their other bytes are spelled as \\xe9");
    }

    let scale = 10_u64.pow(places);
    if places > 0 {
        log::warn!("{name}: some counts have fractions, so all are multiplied by {scale}");
    }
    let factor = if places > 0 { format!(":x{scale}") } else { String::new() };
    let [last_event, first_event] = [if reading.two_counts { "after" } else { SAMPLES }, "before"]
        .map(|event| rows.frames.strings.intern(&format!("{event}{factor}")));
    for Entry { comm, is_truncated, stack, counts: (last, first) } in entries {
        for (event, count) in
            first.map(|it| (first_event, it)).into_iter().chain([(last_event, last)])
        {
            let value = count.scaled(places).and_then(|value| i64::try_from(value).ok());
            let value =
                value.context("a scaled count is more than int64 holds; round the counts")?;
            let row = Row { comm, is_truncated, ..Row::new(event, value, value) };
            rows.push(row, parser.stacks.get(stack));
        }
        if rows.is_full() {
            emit(rows.take())?;
        }
    }
    emit(rows.take())?;
    let counts = if reading.two_counts { "two counts" } else { "a count" };
    unreadable.report(name, &format!("a stack followed by a space and {counts}"))
}
