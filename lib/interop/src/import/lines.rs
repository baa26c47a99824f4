//! Splits text into lines, and keeps account of those that cannot be read.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, bail};
use perfpipe_formats::without_joined_bom;
use perfpipe_table::limits::check_line;

/// Small enough to be parsed while it is still in the cache.
const CHUNK: usize = 128 << 10;

/// How many numbers of unreadable lines a message lists.
const LISTED: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// From 1.
    pub number: u64,
    /// Without a byte-order mark, and without white space at its end.
    pub text: &'a [u8],
    /// Whether a line end followed it.
    pub has_line_end: bool,
}

#[inline]
pub(super) fn clean(text: &[u8]) -> &[u8] {
    without_joined_bom(text).trim_ascii_end()
}

/// Calls `take` with every line, straight from the buffer that it was read into.
pub(super) fn each_line(
    mut input: impl Read,
    mut take: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut kept, mut number) = (vec![0; CHUNK], 0, 1);
    loop {
        if kept == buffer.len() {
            check_line(kept).with_context(|| format!("line {number}"))?;
            buffer.resize(kept * 2, 0);
        }
        let added = match input.read(&mut buffer[kept..]) {
            Ok(0) => {
                return take(Line { number, text: clean(&buffer[..kept]), has_line_end: false });
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read.with_context(|| format!("cannot read past line {number}"))?,
        };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[kept..kept + added]) {
            take(Line { number, text: clean(&buffer[start..kept + end]), has_line_end: true })?;
            (start, number) = (kept + end + 1, number + 1);
        }
        buffer.copy_within(start..kept + added, 0);
        kept = kept + added - start;
    }
}

/// Whether the line is a comment for certain. A name may start with `#` too.
pub(super) fn is_comment(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'#'] | [b'#', b' ' | b'\t' | b'#', ..])
}

pub(super) fn indent(text: &[u8]) -> usize {
    text.len() - text.trim_ascii_start().len()
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty())
}

pub(super) fn decimal(digits: &[u8]) -> Option<i64> {
    let add = |sum: i64, digit: &u8| {
        let digit = digit.is_ascii_digit().then(|| i64::from(digit - b'0'))?;
        sum.checked_mul(10)?.checked_add(digit)
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

pub(super) fn hexadecimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| Some(sum << 4 | u64::from(char::from(digit).to_digit(16)?));
    (1..=16).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

/// The lines that could not be read.
#[derive(Default)]
pub(super) struct UnreadableLines {
    title: Option<u64>,
    numbers: Vec<u64>,
    count: u64,
    first: String,
}

impl UnreadableLines {
    /// One line above all the data is taken for a title, unless it `looks_like_data`.
    pub fn add(&mut self, line: Line, looks_like_data: bool) {
        if line.text.starts_with(b"#") {
            return;
        }
        if !looks_like_data && self.title.is_none() && self.count == 0 {
            self.title = Some(line.number);
            return;
        }
        if self.count == 0 {
            let text = String::from_utf8_lossy(line.text.trim_ascii_start());
            let skipped = text.chars().count().saturating_sub(60);
            let mark = if skipped > 0 { "..." } else { "" };
            self.first = mark.chars().chain(text.chars().skip(skipped)).collect();
        }
        self.count += 1;
        self.numbers.extend((self.numbers.len() < LISTED).then_some(line.number));
    }

    /// Fails if there were any. `expected` is what such a line is not.
    pub fn report(&self, input: &str, expected: &str) -> Result<()> {
        if let Some(number) = self.title {
            log::warn!("{input}: line {number} is not {expected}, and is skipped as a title");
        }
        let Some((number, others)) = self.numbers.split_first() else { return Ok(()) };
        let mut others: Vec<String> = others.iter().map(u64::to_string).collect();
        let unlisted = self.count - self.numbers.len() as u64;
        others.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
        let others = match others.as_slice() {
            [] => String::new(),
            [other] => format!(", nor is line {other}"),
            _ => format!(", nor are lines {}", others.join(", ")),
        };
        bail!(
            "line {number} (`{}`) is not {expected}{others}, so the result is partial; fix or \
             remove what is wrong",
            self.first
        )
    }
}
