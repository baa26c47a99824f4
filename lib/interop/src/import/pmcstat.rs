//! The call graphs of FreeBSD's `pmcstat -G`: for each sampled function, the tree of its callers.

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_table::intern::NONE;
use perfpipe_table::limits::check_depth;

use super::batch::{BatchBuilder, SampleRow};
use super::frames::{Frame, FrameTable};
use super::importer::Importer;
use super::line_input::{self, LineParser};
use super::lines::{decimal, indent};
use super::printed_stack::{split_offset, with_name};
use crate::names::SAMPLES;

pub(super) const IMPORTER: Importer = Importer {
    name: "pmcstat call graphs",
    recognizes: |head| head.lines().any(|it| section(it).is_some() || node(it).is_some()),
    open: |stream, _| line_input::open(stream, Parser::default()),
    yields_to_tables: false,
};

/// The event and the total in `@ EVENT [N samples]`.
fn section(line: &[u8]) -> Option<(&[u8], i64)> {
    let rest = line.strip_prefix(b"@ ")?.strip_suffix(b" samples]")?;
    let at = memchr::memrchr(b'[', rest)?;
    Some((rest[..at].trim_ascii(), decimal(&rest[at + 1..])?))
}

/// The count and the rest of `12.50%  [N]  function @ image`.
fn node(line: &[u8]) -> Option<(i64, &[u8])> {
    let line = line.trim_ascii_start();
    let percent = line.iter().position(|it| !matches!(it, b'0'..=b'9' | b'.' | b','))?;
    let rest = line[percent..].strip_prefix(b"%")?.trim_ascii_start().strip_prefix(b"[")?;
    let end = rest.iter().position(|&it| it == b']')?;
    Some((decimal(&rest[..end])?, rest[end + 1..].trim_ascii_start()))
}

fn image(path: &[u8], frames: &mut FrameTable) -> Frame {
    let name = path.rsplit(|&it| it == b'/').next().unwrap_or(path);
    let is_kernel = name == b"kernel" || name.ends_with(b".ko") || path.starts_with(b"/boot/");
    let mode = frames.text(if is_kernel { b"kernel" } else { b"user" });
    Frame { mode, dso: frames.text(name), dso_path: frames.text(path), ..Frame::UNKNOWN }
}

struct Parser {
    event: u32,
    /// The frames from the sampled function to the last line.
    stack: Vec<u32>,
    /// For each of them, its indent and the samples that none of its callers has claimed.
    open: Vec<(usize, i64)>,
    /// A line names its image only if that differs from the line before.
    image: Frame,
    known: HashMap<u32, HashMap<Box<[u8]>, u32>>,
    /// The samples that the headings promise, and those that were found.
    totals: (i128, i128),
}

impl Default for Parser {
    fn default() -> Self {
        let (stack, open, known, totals) = Default::default();
        Self { event: NONE, stack, open, image: Frame::UNKNOWN, known, totals }
    }
}

impl Parser {
    /// Ends the lines that are indented by this much or more.
    fn close(&mut self, indent: usize, rows: &mut BatchBuilder) {
        while let Some((_, count)) = self.open.pop_if(|it| it.0 >= indent) {
            if self.event == NONE {
                self.event = rows.frames.strings.intern(SAMPLES);
            }
            if count > 0 {
                rows.push(SampleRow::new(self.event, count, count), &self.stack);
            }
            self.stack.pop();
        }
    }

    fn frame(&mut self, text: &[u8], frames: &mut FrameTable) -> u32 {
        let mut function = text;
        if let Some(at) = memchr::memchr_iter(b'@', text).find(|&at| text[..at].ends_with(b" ")) {
            function = text[..at].trim_ascii_end();
            self.image = image(text[at + 1..].trim_ascii_start(), frames);
        }
        let known = self.known.entry(self.image.dso_path).or_default();
        known.get(function).copied().unwrap_or_else(|| {
            let (name, sym_offset) = split_offset(function);
            let frame = with_name(Frame { sym_offset, ..self.image }, name, frames);
            *known.entry(function.into()).or_insert(frames.list.intern(frame))
        })
    }
}

impl LineParser for Parser {
    const EXPECTED: &str = "a line of a pmcstat call graph";

    fn line(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<bool> {
        if let Some((event, total)) = section(text) {
            self.close(0, rows);
            self.event = rows.frames.text(event);
            self.totals.0 += i128::from(total);
            return Ok(true);
        }
        let Some((count, function)) = node(text) else { return Ok(text.is_empty()) };
        self.close(indent(text), rows);
        match self.open.last_mut() {
            Some((_, left)) => {
                *left = Some(*left - count).filter(|&left| left >= 0).context(
                    "a function's callers have more samples than it has; keep pmcstat's indents",
                )?
            }
            None => self.totals.1 += i128::from(count),
        }
        let frame = self.frame(function, &mut rows.frames);
        self.stack.push(frame);
        self.open.push((indent(text), count));
        check_depth(self.stack.len()).map(|()| true)
    }

    fn finish(&mut self, name: &str, rows: &mut BatchBuilder) -> Result<()> {
        self.close(0, rows);
        let (promised, found) = self.totals;
        anyhow::ensure!(
            promised == 0 || found <= promised,
            "its headings count {promised} samples, and its lines {found}; keep pmcstat's indents"
        );
        if found < promised {
            log::warn!("{name}: its headings count {promised} samples, but it lists only {found}");
        }
        Ok(())
    }
}
