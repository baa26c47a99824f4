//! Perf maps: a line of `START SIZE NAME` for each piece of code.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use perfpipe_binary::intervals::{Intervals, Span};
use perfpipe_binary::leading_hex;

use super::symbols::{SymbolEntry, SymbolList};

/// The most that one read takes in. It also ends the reading of a file with no line breaks.
const CHUNK: u64 = 64 << 20;

/// No more of a map is read. Any user can make a sparse one that root's psample would keep.
const MAX_FILE_SIZE: u64 = 1 << 30;

#[derive(Default)]
pub struct PerfMaps {
    files: Vec<MapFile>,
    index: Intervals<u32>,
}

struct MapFile {
    file: File,
    /// The end of the last complete line that was read.
    position: u64,
    /// The bytes just before `position`.
    tail: Vec<u8>,
    /// Set when a full chunk has no line break, so that the file is no perf map.
    is_invalid: bool,
}

impl PerfMaps {
    pub fn add(&mut self, file: File) {
        self.files.push(MapFile { file, position: 0, tail: Vec::new(), is_invalid: false });
    }

    pub fn find(&self, address: u64) -> Option<u32> {
        self.all_at(address).max()
    }

    pub fn all_at(&self, address: u64) -> impl Iterator<Item = u32> {
        self.index.covering(address).map(|span| span.value)
    }

    pub fn refresh(&mut self, symbols: &mut SymbolList) -> bool {
        let mut spans = Vec::new();
        for file in &mut self.files {
            file.rewind_if_rewritten();
            while let Some(lines) = file.read_lines() {
                parse(lines, symbols, &mut spans);
            }
        }
        let changed = !spans.is_empty();
        self.index.add(spans);
        changed
    }
}

impl MapFile {
    /// The JVM writes its map anew each time that it is asked for one.
    fn rewind_if_rewritten(&mut self) {
        let mut now = vec![0; self.tail.len()];
        let read = self.file.read_exact_at(&mut now, self.position - self.tail.len() as u64);
        if read.is_err() || now != self.tail {
            self.position = 0;
            self.tail.clear();
        }
    }

    fn read_lines(&mut self) -> Option<String> {
        let length = self.file.metadata().ok()?.len().min(MAX_FILE_SIZE);
        let unread = length.checked_sub(self.position)?.min(CHUNK);
        if unread == 0 || self.is_invalid {
            return None;
        }
        let mut bytes = Vec::with_capacity(unread as usize);
        self.file.seek(SeekFrom::Start(self.position)).ok()?;
        (&self.file).take(unread).read_to_end(&mut bytes).ok()?;
        let last = memchr::memrchr(b'\n', &bytes);
        self.is_invalid = last.is_none() && unread == CHUNK;
        bytes.truncate(last? + 1);
        self.position += bytes.len() as u64;
        self.tail = bytes[bytes.len().saturating_sub(64)..].to_vec();
        Some(
            String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
        )
    }
}

fn parse(lines: String, symbols: &mut SymbolList, spans: &mut Vec<Span<u32>>) {
    let base = symbols.text.len();
    // Empty lines must not reserve more than real ones of the same length could.
    let count = memchr::memchr_iter(b'\n', lines.as_bytes()).count().min(lines.len() / 16);
    symbols.entries.reserve(count);
    spans.reserve(count);
    let mut line_start = 0;
    for newline in memchr::memchr_iter(b'\n', lines.as_bytes()) {
        let line = lines.as_bytes()[line_start..newline].trim_ascii_end();
        let end = base + line_start + line.len();
        line_start = newline + 1;
        if let Some((start, size, name)) = parse_line(line) {
            let value = symbols.push(SymbolEntry { name: end - name.len()..end, start, size });
            spans.push(Span { start, end: start.saturating_add(size), value });
        }
    }
    if base == 0 {
        symbols.text = lines;
    } else {
        symbols.text.push_str(&lines);
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    fn field(text: &[u8]) -> Option<(u64, &[u8])> {
        let (value, rest) = leading_hex(text.strip_prefix(b"0x").unwrap_or(text))?;
        rest.first()?.is_ascii_whitespace().then(|| (value, rest.trim_ascii_start()))
    }
    let (start, rest) = field(line.trim_ascii_start())?;
    let (size, name) = field(rest)?;
    Some((start, size, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_two_hex_numbers_and_a_name_with_spaces() {
        assert_eq!(parse_line(b"7f00 1a JS:*f a.js:1"), Some((0x7f00, 0x1a, &b"JS:*f a.js:1"[..])));
        assert_eq!(parse_line(b" 0x10\t0x2  f"), Some((0x10, 2, &b"f"[..])));
        for line in ["", "10 20", "10 2g f", "0x 1 f", "10000000000000000 1 f"] {
            assert_eq!(parse_line(line.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn names_from_an_earlier_read_survive_a_later_one() {
        let (mut symbols, mut spans) = (SymbolList::default(), Vec::new());
        parse("10 4 first\r\nnonsense\n".into(), &mut symbols, &mut spans);
        parse("fffffffffffffffe 8 second\n".into(), &mut symbols, &mut spans);
        let found = spans.iter().map(|it| (it.start, it.end, symbols.get(it.value).name));
        assert_eq!(
            Vec::from_iter(found),
            [(0x10, 0x14, "first"), (u64::MAX - 1, u64::MAX, "second")]
        );
    }
}
