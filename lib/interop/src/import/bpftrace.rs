//! bpftrace's maps with stacks among their keys, such as `@[kstack, ustack, comm] = count()`.

use anyhow::Result;
use perfpipe_table::intern::NONE;

use super::batch::{BatchBuilder, SampleRow};
use super::bpf_frame::frame;
use super::head::Head;
use super::importer::Importer;
use super::line_input::{self, LineParser, is_banner};
use super::lines::decimal;
use super::printed_stack::{KEY, PrintedStack};
use crate::names::SAMPLES;

pub(super) const IMPORTER: Importer = Importer {
    name: "bpftrace maps",
    recognizes,
    open: |stream, _| {
        line_input::open(
            stream,
            Parser { stack: PrintedStack::new(frame), event: NONE, skipped: 0 },
        )
    },
    yields_to_tables: false,
};

fn recognizes(head: &Head) -> bool {
    let is_entry = |line: &[u8]| {
        let keys = split_map(line).and_then(|it| it.1.strip_prefix(b"["));
        keys.is_some_and(|it| split_value(it).is_some() || it.is_empty() || it.ends_with(b","))
    };
    head.lines().any(|line| is_entry(line.strip_prefix(b"^C").unwrap_or(line)))
}

/// The name after `@`, and the rest of the line.
fn split_map(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"@")?;
    Some(text.split_at(text.iter().position(|it| !it.is_ascii_alphanumeric() && *it != b'_')?))
}

/// The last keys of an entry, and its value.
fn split_value(text: &[u8]) -> Option<(&[u8], i64)> {
    let end = memchr::memmem::rfind(text, b"]: ")?;
    Some((&text[..end], decimal(&text[end + 3..])?))
}

struct Parser {
    stack: PrintedStack,
    /// [`NONE`] between entries.
    event: u32,
    /// Entries of maps that have no stack.
    skipped: u64,
}

impl Parser {
    /// Takes what stands before, between or after the stacks of an entry.
    fn keys(&mut self, text: &[u8], rows: &mut BatchBuilder) {
        let end = split_value(text);
        self.stack.end_part();
        end.map_or(text, |it| it.0).split(|&it| it == b',').for_each(|it| self.stack.add_key(it));
        if let Some((_, value)) = end {
            let event = std::mem::replace(&mut self.event, NONE);
            self.stack.finish(SampleRow::new(event, value, value), rows);
        }
    }
}

impl LineParser for Parser {
    const EXPECTED: &str = "a part of a bpftrace map of counts or sums";
    const LABEL: Option<&str> = Some(KEY);

    fn line(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<bool> {
        match text.first() {
            None => {}
            Some(b',' | b']') if self.event != NONE => {
                // Its value is a histogram, statistics, or negative.
                if memchr::memmem::find(text, b"]:").is_some() && split_value(text).is_none() {
                    self.event = NONE;
                    self.stack.discard();
                    return Ok(false);
                }
                self.keys(text, rows)
            }
            Some(b'@') if self.event != NONE => return Ok(false),
            _ if self.event != NONE => self.stack.push(text, &mut rows.frames)?,
            _ => {
                let Some((name, rest)) = split_map(text) else { return Ok(is_banner(text)) };
                // On one line, only an empty key can be a stack.
                let has_stack = |keys: &&[u8]| match split_value(keys) {
                    Some((keys, _)) => {
                        keys.split(|&it| it == b',').any(|it| it.trim_ascii().is_empty())
                    }
                    None => keys.is_empty() || keys.ends_with(b","),
                };
                match rest.strip_prefix(b"[").filter(has_stack) {
                    Some(keys) => {
                        let name = if name.is_empty() { SAMPLES.as_bytes() } else { name };
                        self.event = rows.frames.text(name);
                        self.keys(keys, rows);
                    }
                    None => self.skipped += 1,
                }
            }
        }
        Ok(true)
    }

    fn finish(&mut self, name: &str, _: &mut BatchBuilder) -> Result<()> {
        if self.skipped > 0 {
            log::warn!("{name}: entries of maps without stacks are skipped: {}", self.skipped);
        }
        self.stack.require_finished()
    }
}
