//! DTrace's aggregations by stack, such as `@[stack(), ustack()] = count()`.

use anyhow::{Result, ensure};
use perfpipe_binary::NameStyle;
use perfpipe_table::intern::NONE;

use super::batch::{BatchBuilder, SampleRow};
use super::frames::{Frame, FrameTable, KERNEL_START};
use super::head::Head;
use super::importer::Importer;
use super::line_input::{self, LineParser, is_banner};
use super::lines::{decimal, hexadecimal, indent, words};
use super::printed_stack::{KEY, PrintedStack, split_offset, with_name};
use crate::names::SAMPLES;

pub(super) const IMPORTER: Importer = Importer {
    name: "DTrace stacks",
    recognizes,
    open: |stream, _| line_input::open(stream, Parser::default()),
    yields_to_tables: false,
};

/// The default of the option `stackindent`. Keys are indented by less.
const FRAME_INDENT: usize = 14;

fn recognizes(head: &Head) -> bool {
    let is_frame = |line: &&[u8]| {
        line.starts_with(b"  ") && looks_like_frame(line) && !super::folded::is_stack(line)
    };
    let has_banner = head.lines().any(|it| it.starts_with(b"dtrace: "))
        && head.lines().any(|it| it.starts_with(b"  "));
    has_banner
        || head.lines().any(is_heading)
        || head.lines().filter(is_frame).any(|it| it.contains(&b'`'))
}

fn is_heading(line: &[u8]) -> bool {
    words(line).eq([&b"CPU"[..], b"ID", b"FUNCTION:NAME"])
}

/// Whether it names the probe that fired: `3  35077  :tick-60s`.
fn is_probe(words: &[&[u8]]) -> bool {
    matches!(words, [cpu, id, probe, ..]
        if decimal(cpu).and(decimal(id)).is_some() && probe.contains(&b':'))
}

fn looks_like_frame(line: &[u8]) -> bool {
    line.contains(&b'`') || address(line.trim_ascii_start()).is_some()
}

fn address(text: &[u8]) -> Option<u64> {
    hexadecimal(text.strip_prefix(b"0x")?)
}

fn is_kernel(module: &[u8]) -> bool {
    [&b"kernel"[..], b"unix", b"genunix", b"mach_kernel", b"vmlinux", b"netbsd"].contains(&module)
        || module.starts_with(b"kernel.")
        || module.ends_with(b".ko")
}

/// DTrace demangles a Rust name as C++, which leaves its escapes and its hash.
fn rust_name(name: &[u8]) -> Option<Vec<u8>> {
    let name = str::from_utf8(name).ok()?;
    let name = name.rsplit_once(" (.llvm.").map_or(name, |it| it.0);
    name.rsplit_once("::h")
        .filter(|it| it.1.len() == 16 && hexadecimal(it.1.as_bytes()).is_some())?;
    let parts: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    let demangled = NameStyle::Demangled.format(format!("_ZN{parts}E").as_bytes());
    (!demangled.starts_with("_ZN")).then(|| demangled.as_bytes().to_vec())
}

/// ``module`function+0x1f``, ``module`0x401000``, an address, or whatever a ustack helper wrote.
fn frame(text: &[u8], frames: &mut FrameTable) -> Frame {
    let (module, rest) = match memchr::memchr(b'`', text) {
        Some(tick) => (&text[..tick], &text[tick + 1..]),
        None => (&b""[..], text),
    };
    let (name, sym_offset) = split_offset(rest);
    let address = address(name);
    let mode = match is_kernel(module) || address.is_some_and(|it| it >= KERNEL_START) {
        true => frames.text(b"kernel"),
        false => frames.text(b"user"),
    };
    let frame = Frame { mode, dso: frames.text(module), address, sym_offset, ..Frame::UNKNOWN };
    with_name(frame, rust_name(name).as_deref().unwrap_or(name), frames)
}

struct Parser {
    stack: PrintedStack,
    event: u32,
    /// A line above the frames, which holds keys if frames or a count follow.
    keys: Vec<Vec<u8>>,
    /// Lines of aggregations that have no stack.
    skipped: u64,
}

impl Default for Parser {
    fn default() -> Self {
        Self { stack: PrintedStack::new(frame), event: NONE, keys: Vec::new(), skipped: 0 }
    }
}

impl Parser {
    fn add_row(&mut self, count: i64, rows: &mut BatchBuilder) {
        if self.event == NONE {
            self.event = rows.frames.strings.intern(SAMPLES);
        }
        self.keys.drain(..).for_each(|key| self.stack.add_key(&key));
        self.stack.finish(SampleRow::new(self.event, count, count), rows);
    }

    /// A lone number before an empty line is the count of an empty stack, and no key.
    fn end_paragraph(&mut self, rows: &mut BatchBuilder) {
        if let [word] = self.keys.as_slice()
            && let Some(count) = decimal(word).filter(|_| !self.stack.has_frames())
        {
            self.keys.clear();
            self.add_row(count, rows);
        }
        self.stack.end_part();
    }
}

impl LineParser for Parser {
    const EXPECTED: &str = "a frame, a key or a count of DTrace";
    const LABEL: Option<&str> = Some(KEY);

    fn line(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<bool> {
        if text.is_empty() {
            self.end_paragraph(rows);
            return Ok(true);
        }
        if self.stack.push_known(text)? {
            return Ok(true);
        }
        let is_started = self.stack.has_frames() || !self.keys.is_empty();
        if let Some(count) = decimal(text.trim_ascii_start()).filter(|_| is_started) {
            self.add_row(count, rows);
            return Ok(true);
        }
        let words: Vec<&[u8]> = words(text).collect();
        let count = words.last().and_then(|it| decimal(it));
        let has_only_numbers = words.iter().all(|it| decimal(it).is_some());
        if is_banner(text) || is_heading(text) || is_probe(&words) {
            return Ok(true);
        }
        if looks_like_frame(text) && count.is_none()
            || indent(text) >= FRAME_INDENT && !has_only_numbers
        {
            self.stack.push(text, &mut rows.frames)?;
        } else if indent(text) == 0 && !has_only_numbers || words.contains(&&b"Distribution"[..]) {
            return Ok(false);
        } else if self.stack.has_frames() {
            let keys = &words[..words.len() - usize::from(count.is_some())];
            self.keys.extend(keys.iter().map(|it| it.to_vec()));
            match count {
                Some(count) => self.add_row(count, rows),
                None => self.stack.end_part(),
            }
        } else {
            self.skipped += u64::from(!self.keys.is_empty());
            self.keys = words.iter().map(|it| it.to_vec()).collect();
        }
        Ok(true)
    }

    fn finish(&mut self, name: &str, rows: &mut BatchBuilder) -> Result<()> {
        self.end_paragraph(rows);
        self.stack.require_finished()?;
        let skipped = self.skipped + u64::from(!self.keys.is_empty());
        ensure!(
            skipped == 0 || self.event != NONE,
            "DTrace's output has no stacks; aggregate by them, as in `@[ustack()] = count()`"
        );
        if skipped > 0 {
            log::warn!("{name}: lines that belong to no stack are skipped: {skipped}");
        }
        Ok(())
    }
}
