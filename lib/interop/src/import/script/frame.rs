//! A frame as perf prints it: `ADDRESS SYMBOL+OFFSET (PATH)`, and the source line under it.

use memchr::memmem;

use super::header::{ADDRESS_WIDTH, Word, last_word, words};
use crate::import::frames::{Frame, FrameTable};
use crate::import::lines::{decimal, hexadecimal};

const INLINED: &[u8] = b"inlined";

/// Unlike other addresses, it has no space of its own before it.
const PHYSICAL_WIDTH: usize = ADDRESS_WIDTH - 1;

/// How many closing parentheses, from the last, are tried as the end of a path. Each try reads the
/// line again.
const MOST_TRIES: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct PrintedFrame<'a> {
    address: u64,
    symbol: &'a [u8],
    offset: Option<u64>,
    pub path: Option<&'a [u8]>,
}

impl<'a> PrintedFrame<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let first = words(text).next()?;
        let address = hexadecimal(first.text)?;
        let (symbol, path) = split_path(&text[first.end..]);
        let (symbol, offset) = split_offset(symbol.trim_ascii());
        Some(Self { address, symbol, offset, path: path.map(|path| split_offset(path).0) })
    }

    /// The address is a file offset in some versions of perf and not in others, and nothing says
    /// which build the file was. So it is no `dso_offset`, and `psym` leaves the frame alone.
    pub fn intern(&self, frames: &mut FrameTable) -> u32 {
        let inlined = self.path == Some(INLINED);
        let path = self.path.filter(|_| !inlined).unwrap_or_default();
        let (object, name) = (frames.in_object(path, self.address), frames.name(self.symbol));
        let (address, sym_offset) = (Some(self.address), self.offset);
        frames.list.intern(Frame { address, sym: name, sym_offset, func: name, inlined, ..object })
    }
}

fn split_offset(text: &[u8]) -> (&[u8], Option<u64>) {
    let split = memmem::rfind(text, b"+0x");
    let split = split.and_then(|plus| Some((&text[..plus], Some(hexadecimal(&text[plus + 3..])?))));
    split.unwrap_or((text, None))
}

/// Takes ` (PATH)` off the end. Both a symbol and a path can hold spaces and parentheses.
fn split_path(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let Some(inner) = text.strip_suffix(b")") else { return (text, None) };
    let mut depth = 1;
    let open = inner.iter().rposition(|byte| {
        depth += i32::from(*byte == b')') - i32::from(*byte == b'(');
        depth == 0
    });
    let open = open.filter(|&open| open > 0 && inner[open - 1].is_ascii_whitespace());
    let is_path = |&open: &usize| matches!(inner.get(open + 1), Some(b'/' | b'['));
    let is_word = |&open: &usize| !inner[open + 1..].iter().any(|byte| b" ,*&".contains(byte));
    let unbalanced = || memmem::rfind(inner, b" (/").map(|space| space + 1);
    match open.filter(is_path).or_else(unbalanced).or(open.filter(is_word)) {
        Some(open) => (&text[..open], Some(&inner[open + 1..])),
        None => (text, None),
    }
}

/// Splits what follows the event on a sample's line into a tracepoint's text, or other fields
/// that come first, and the sampled frame.
pub(super) fn split_rest(rest: &[u8]) -> (&[u8], Option<&[u8]>) {
    let rest = without_trailer(rest);
    let mut all = words(rest);
    let Some(first) = all.next() else { return (b"", None) };
    let is_hex = hexadecimal(first.text).is_some();
    let (mut address, mut spans) = (is_hex.then_some(first), Vec::new());
    let mut end = rest.len();
    for word in all {
        // The target of a branch follows `=>`.
        if word.text == b"=>" && is_hex {
            end = word.end - word.width;
            break;
        } else if word.is_padded_address() {
            address = Some(word);
        } else if let Some(address) = address.filter(|_| word.text.ends_with(b")")) {
            spans.push((address.start, word.end));
        }
    }
    let mut last_spans = spans.into_iter().rev().take(MOST_TRIES);
    let found = last_spans.find(|&(start, end)| split_path(&rest[start..end]).1.is_some());
    // Without a path, only a line of nothing but perf's own fields is sure to have a frame.
    let pathless = address.filter(|_| first.is_padded_address()).map(|word| (word.start, end));
    match found.or(pathless) {
        Some((start, end)) => (rest[..start].trim_ascii(), Some(&rest[start..end])),
        None => (rest.trim_ascii(), None),
    }
}

/// The text without the fields that perf prints after the sampled frame, or after its call chain.
pub(super) fn without_trailer(mut text: &[u8]) -> &[u8] {
    if let Some(word) = words(text).find(starts_trailer) {
        return &text[..word.end - word.width];
    }
    // The fields that come last have no label: the physical address, and two page sizes.
    let is_size = |word: &Word| match word.text {
        [digits @ .., b'K' | b'M' | b'G'] => decimal(digits).is_some(),
        text => text == b"N/A",
    };
    let is_physical =
        |word: &Word| word.width == PHYSICAL_WIDTH && hexadecimal(word.text).is_some();
    for is_field in [&is_size as &dyn Fn(&Word) -> bool, &is_size, &is_physical] {
        if let Some(word) = last_word(text).filter(is_field) {
            text = &text[..word.end - word.width];
        }
    }
    text
}

/// Whether the word starts the branch stack, `FROM/TO/P/-/-/CYCLES`, the registers, the
/// instruction or the instructions per cycle.
fn starts_trailer(word: &Word) -> bool {
    let is_flags = |it: &[u8]| matches!(it, [b'/', b'P' | b'M' | b'-', b'/', b'X' | b'-', b'/']);
    word.text.starts_with(b"ABI:")
        || matches!(word.text, b"ilen:" | b"insn:" | b"IPC:")
        || word.text.contains(&b'/') && word.text.windows(5).any(is_flags)
}

/// The line that `-F +srcline` adds under a frame.
#[derive(Clone, Copy)]
pub(super) struct SourceLine {
    file: u32,
    line: Option<i32>,
    pub inlined: bool,
}

impl SourceLine {
    /// `file.c:12`, or else `??:0`, `symbol+12` or `object[1a2b]`, which say that there is none.
    pub fn parse(text: &[u8], frames: &mut FrameTable) -> Option<Self> {
        let text = without_trailer(text).strip_prefix(b"  ")?.trim_ascii_start();
        let short = text.strip_suffix(b" (inlined)");
        let (text, inlined) = (short.unwrap_or(text), short.is_some());
        let mark = text.iter().rposition(|byte| b":+[".contains(byte))?;
        let (file, line) = match (&text[..mark], text[mark], &text[mark + 1..]) {
            (b"??", b':', _) => (&b""[..], 0),
            (file, b':', b"?") => (file, 0),
            (file, b':', line) => (file, decimal(line)?.try_into().ok()?),
            (_, b'+', offset) => decimal(offset).map(|_| (&b""[..], 0))?,
            (_, _, address) => hexadecimal(address.strip_suffix(b"]")?).map(|_| (&b""[..], 0))?,
        };
        Some(Self { file: frames.text(file), line: (line > 0).then_some(line), inlined })
    }

    /// The frame with this line.
    pub fn put_on(self, frame: u32, frames: &mut FrameTable) -> u32 {
        let (Self { file, line, inlined }, frame) = (self, frames.list[frame as usize]);
        frames.list.intern(Frame { file, line, inlined: inlined || frame.inlined, ..frame })
    }
}
