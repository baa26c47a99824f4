//! The stacks that bcc's `profile`, `offcputime` and `stackcount` print without `-f`.

use anyhow::Result;
use perfpipe_table::Unit;

use super::batch::{BatchBuilder, SampleRow};
use super::bpf_frame::{frame, unquoted};
use super::folded;
use super::head::Head;
use super::importer::Importer;
use super::line_input::{self, LineParser, is_banner};
use super::lines::{decimal, indent};
use super::printed_stack::PrintedStack;
use super::units::Scale;
use crate::names::SAMPLES;

pub(super) const IMPORTER: Importer = Importer {
    name: "bcc stacks",
    recognizes,
    open: |stream, _| {
        let (last, task, time) = Default::default();
        line_input::open(stream, Parser { stack: PrintedStack::new(frame), last, task, time })
    },
    yields_to_tables: false,
};

/// The unit in `Tracing off-CPU time (us) of all threads`.
fn off_cpu_unit(line: &[u8]) -> Option<Scale> {
    let rest = &line[memchr::memmem::find(line, b"off-CPU")?..];
    let unit = rest.split(|&it| it == b'(' || it == b')').nth(1)?;
    Some(Scale::of(unit)).filter(|it| it.unit == Some(Unit::Nanoseconds))
}

fn recognizes(head: &Head) -> bool {
    let is_own_banner = |line: &[u8]| {
        off_cpu_unit(line).is_some() || line.starts_with(b"Sampling at ") && is_banner(line)
    };
    let is_count = |line: &[u8]| line.starts_with(b"  ") && decimal(line.trim_ascii()).is_some();
    let is_frame = |line: &[u8]| line.starts_with(b"  ") && !folded::is_stack(line);
    let lines: Vec<&[u8]> = head.lines().collect();
    let is_folded =
        lines.iter().any(|it| indent(it) == 0 && folded::is_stack(it) && it.contains(&b';'));
    // `perf script` has tabs, and can print a number alone under a source line.
    !is_folded
        && !lines.iter().any(|it| it.starts_with(b"\t"))
        && (lines.iter().any(|it| is_own_banner(it))
            || lines
                .windows(2)
                .any(|it| is_frame(it[0]) && is_count(it[1]) && indent(it[1]) > indent(it[0])))
}

/// The thread's name and the pid in `-  name (pid)`, or in stackcount's `name [pid]`.
fn task(line: &[u8]) -> Option<(&[u8], i32)> {
    let line = line.trim_ascii_start();
    let (rest, opening) = match line.strip_prefix(b"- ") {
        Some(rest) => (rest.strip_suffix(b")")?, b'('),
        None => (line.strip_suffix(b"]")?, b'['),
    };
    let at = memchr::memrchr(opening, rest)?;
    let name = rest[..at].strip_suffix(b" ")?.trim_ascii();
    Some((unquoted(name), decimal(&rest[at + 1..])?.try_into().ok()?))
}

struct Parser {
    stack: PrintedStack,
    /// The line before. The old offcputime ends a stack with the thread's name and no mark.
    last: Vec<u8>,
    /// The thread's name and pid.
    task: Option<(u32, i32)>,
    /// The unit of the values, if they are times off the CPU.
    time: Option<Scale>,
}

impl Parser {
    fn push_last(&mut self, rows: &mut BatchBuilder) -> Result<()> {
        if !self.last.is_empty() {
            self.stack.push(&self.last, &mut rows.frames)?;
            self.last.clear();
        }
        Ok(())
    }

    fn add_row(&mut self, value: i64, rows: &mut BatchBuilder) -> Result<()> {
        let event =
            rows.frames.strings.intern(if self.time.is_some() { "off-cpu" } else { SAMPLES });
        let mut row = SampleRow::new(event, value, value);
        if let Some(scale) = self.time {
            (row.period, row.unit) = (scale.apply(value)?, Some(Unit::Nanoseconds));
            row.comm = rows.frames.text(self.last.trim_ascii_start());
            self.last.clear();
        }
        self.push_last(rows)?;
        if let Some((comm, pid)) = self.task.take() {
            (row.comm, row.pid) = (comm, Some(pid));
        }
        self.stack.finish(row, rows);
        Ok(())
    }
}

impl LineParser for Parser {
    const EXPECTED: &str = "a frame, a thread or a count of bcc";

    fn line(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<bool> {
        let trimmed = text.trim_ascii_start();
        if let Some(value) = decimal(trimmed).filter(|_| indent(text) != 4 || self.time.is_none()) {
            self.add_row(value, rows)?;
        } else if indent(text) == 0 {
            if let Some(scale) = off_cpu_unit(text) {
                self.time = Some(scale);
                return Ok(true);
            }
            if text.starts_with(b"WARNING: ") {
                log::warn!("bcc said: {}", String::from_utf8_lossy(text));
                return Ok(true);
            }
            return Ok(text.is_empty() || is_banner(text));
        } else {
            self.push_last(rows)?;
            if let Some((name, pid)) = task(text) {
                self.task = Some((rows.frames.text(name), pid));
            } else if trimmed == b"--" {
                self.stack.end_part();
            } else {
                self.last.extend(text);
            }
        }
        Ok(true)
    }

    fn finish(&mut self, _: &str, rows: &mut BatchBuilder) -> Result<()> {
        self.push_last(rows)?;
        self.stack.require_finished()
    }
}
