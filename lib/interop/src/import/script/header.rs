//! The line that starts a sample.
//!
//! perf prints `COMM PID/TID [CPU] TIME: PERIOD EVENT: ...`, and any of these may be missing. A
//! thread's name can hold anything, so the fields are read outwards from the time or the event.
//! Where words alone leave doubt, the widths that perf pads its numbers to decide.

use perfpipe_perf::split_core_type;

use crate::import::lines::{decimal, hexadecimal};

/// The columns that a number takes at least, with the space before it.
const TID_WIDTH: usize = 6;
const LATENCY_CPU_WIDTH: usize = 4;
const PERIOD_WIDTH: usize = 11;
pub(super) const ADDRESS_WIDTH: usize = 17;

const LONGEST_TIME: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub text: &'a [u8],
    pub start: usize,
    pub end: usize,
    /// Its length, with the white space before it.
    pub width: usize,
}

impl Word<'_> {
    pub fn is_padded_address(&self) -> bool {
        self.width >= ADDRESS_WIDTH && hexadecimal(self.text).is_some()
    }
}

pub(super) fn words(line: &[u8]) -> impl Iterator<Item = Word<'_>> + Clone {
    let mut end = 0;
    std::iter::from_fn(move || {
        let before = end;
        let start = before + line[before..].iter().position(|it| !it.is_ascii_whitespace())?;
        let length = line[start..].iter().position(u8::is_ascii_whitespace);
        end = length.map_or(line.len(), |length| start + length);
        Some(Word { text: &line[start..end], start, end, width: end - before })
    })
}

pub(super) fn last_word(line: &[u8]) -> Option<Word<'_>> {
    let line = line.trim_ascii_end();
    let (before, text) = split_last(line);
    let (start, end) = (line.len() - text.len(), line.len());
    (start < end).then(|| Word { text, start, end, width: end - before.len() })
}

/// What comes before the last word, and that word.
fn split_last(text: &[u8]) -> (&[u8], &[u8]) {
    let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    (text[..start].trim_ascii_end(), &text[start..])
}

/// Takes the last word off the text, if `parse` accepts it.
fn pop<T>(text: &mut &[u8], parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let (rest, word) = split_last(text);
    parse(word).inspect(|_| *text = rest)
}

/// The nanoseconds of a word such as `12.000345:`, which lies between `before` and `after`.
fn time(before: &[u8], word: &[u8], after: &[u8]) -> Option<i64> {
    let digits = word.strip_suffix(b":")?;
    let point = digits.iter().position(|&byte| byte == b'.')?;
    let places = match digits.len() - point - 1 {
        places @ 6..=9 => places,
        10.. => return None,
        // perf never prints so few places, so this may be part of a thread's name.
        _ if !is_task_or_cpu(split_last(before).1) => return None,
        // Android's simpleperf, which alone puts a tab here, does not pad its microseconds.
        _ if after.starts_with(b"\t") => 6,
        places => places,
    };
    let fraction = decimal(&digits[point + 1..])? * 10_i64.pow(9 - places as u32);
    decimal(&digits[..point])?.checked_mul(1_000_000_000)?.checked_add(fraction)
}

fn id(digits: &[u8]) -> Option<i32> {
    if digits == b"-1" { Some(-1) } else { decimal(digits)?.try_into().ok() }
}

/// A number alone is the thread, which is what perf prints by default.
fn task(word: &[u8]) -> Option<(Option<i32>, i32)> {
    match word.iter().position(|&byte| byte == b'/') {
        Some(slash) => Some((Some(id(&word[..slash])?), id(&word[slash + 1..])?)),
        None => Some((None, id(word)?)),
    }
}

fn cpu(word: &[u8]) -> Option<i32> {
    let digits = word.strip_prefix(b"[")?.strip_suffix(b"]").filter(|it| it.len() >= 3)?;
    if digits == b"-01" { Some(-1) } else { id(digits) }
}

/// `perf script -L` prints the processor without brackets, so only its width tells it from a thread.
fn ends_in_bare_cpu(text: &[u8]) -> bool {
    let is_task = |word: Word| word.width >= TID_WIDTH && task(word.text).is_some();
    last_word(text).is_some_and(|word| {
        word.width == LATENCY_CPU_WIDTH && last_word(&text[..word.start]).is_some_and(is_task)
    })
}

fn is_task_or_cpu(word: &[u8]) -> bool {
    task(word).is_some() || cpu(word).is_some()
}

fn event(word: &[u8]) -> Option<&[u8]> {
    word.strip_suffix(b":").filter(|name| name.iter().any(u8::is_ascii_alphabetic))
}

/// The core type of an event of a hybrid CPU, and the name that all core types share.
pub(super) fn core_type_of(event: &[u8]) -> Option<(&str, String)> {
    split_core_type(str::from_utf8(event).ok()?)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<i32>,
    pub time: Option<i64>,
    pub period: Option<i64>,
    pub event: Option<&'a [u8]>,
    /// What follows these fields, with the white space before it.
    pub rest: &'a [u8],
}

impl<'a> Header<'a> {
    /// A line with a time.
    pub fn timed(line: &'a [u8]) -> Option<Self> {
        let (before, time, after) = memchr::memchr_iter(b':', line).find_map(|colon| {
            // Going back to the start of a long word from each of its colons would be quadratic.
            let is_short = || line[colon - LONGEST_TIME..colon].iter().any(u8::is_ascii_whitespace);
            let (before, word) =
                (colon < LONGEST_TIME || is_short()).then(|| split_last(&line[..=colon]))?;
            let after = &line[colon + 1..];
            Some((before, time(before, word, after)?, after))
        })?;
        let mut header = Self { time: Some(time), rest: after, ..Self::of_task(before) };
        let mut words = words(after);
        let mut word = words.next();
        if let Some((first, period)) = word.and_then(|it| Some((it, decimal(it.text)?))) {
            word = words.next();
            // Without an event, this may be an address that happens to have no letters.
            if first.width < ADDRESS_WIDTH || word.is_some_and(|it| event(it.text).is_some()) {
                (header.period, header.rest) = (Some(period), &after[first.end..]);
            }
        }
        if let Some(first) = word {
            // perf's name for an event that it does not know is `raw 0x1a2`.
            let last = if first.text == b"raw" { words.next().unwrap_or(first) } else { first };
            if let Some(name) = event(&after[first.start..last.end]) {
                (header.event, header.rest) = (Some(name), &after[last.end..]);
            }
        }
        Some(header)
    }

    /// A line with an event and no time.
    pub fn untimed(line: &'a [u8]) -> Option<Self> {
        let mut events = words(line).filter(|word| event(word.text).is_some());
        let before = |word: &Word| line[..word.start].trim_ascii_end();
        let after_number = events.clone().find(|word| is_task_or_cpu(split_last(before(word)).1));
        let word = after_number.or_else(|| events.next())?;
        let header = Self::with_period(before(&word));
        Some(Self { event: event(word.text), rest: &line[word.end..], ..header })
    }

    /// A line with neither a time nor an event.
    pub fn bare(line: &'a [u8]) -> Self {
        let address = words(line).find(Word::is_padded_address);
        let end = address.map_or(line.len(), |word| word.end - word.width);
        Self { rest: &line[end..], ..Self::with_period(&line[..end]) }
    }

    /// The task's fields, which a period may follow with no time between them.
    fn with_period(text: &'a [u8]) -> Self {
        let (before, last) = split_last(text);
        let (width, previous) = (text.len() - before.len(), split_last(before).1);
        let is_unpadded = width < TID_WIDTH || width == last.len() + 1 && id(previous).is_none();
        let is_period = width + usize::from(before.is_empty()) >= PERIOD_WIDTH
            || is_task_or_cpu(previous) && is_unpadded && !ends_in_bare_cpu(text);
        match decimal(last).filter(|_| is_period) {
            None => Self::of_task(text),
            period => Self { period, ..Self::of_task(before) },
        }
    }

    fn of_task(text: &'a [u8]) -> Self {
        Self::of_task_or_cpu(text)
            .or_else(|| Self::of_task_or_cpu(without_extras(text)))
            .unwrap_or_else(|| Self { comm: text.trim_ascii(), ..Self::default() })
    }

    /// Text that ends in the task, the processor or both.
    fn of_task_or_cpu(mut text: &'a [u8]) -> Option<Self> {
        let cpu = if ends_in_bare_cpu(text) { pop(&mut text, id) } else { pop(&mut text, cpu) };
        let (pid, tid) = pop(&mut text, task).unzip();
        cpu.or(tid)?;
        let (pid, cpu) = (pid.flatten(), cpu.filter(|&cpu| cpu >= 0));
        Some(Self { comm: text.trim_ascii(), pid, tid, cpu, ..Self::default() })
    }
}

/// The fields `tod` and `misc` come after the task and the processor, and are not kept.
fn without_extras(mut text: &[u8]) -> &[u8] {
    let is_extra = |word: &[u8]| {
        let is_stamp = word.len() >= 8 && word.iter().all(|it| b"0123456789-:.".contains(it));
        is_stamp && !is_task_or_cpu(word) || word.iter().all(|it| b"KUHGgMESp".contains(it))
    };
    while !text.is_empty() && pop(&mut text, |it| is_extra(it).then_some(())).is_some() {}
    text
}
