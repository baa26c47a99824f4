//! JSON Lines: an object per line.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;

use super::source::{Bytes, Source, Step};
use crate::cells::Cells;
use crate::text::NOT_UTF8;
use perfpipe_table::limits::{LONGEST_LINE, check_columns, check_line};

pub(super) struct Jsonl {
    bytes: Bytes,
    line: u64,
    end: Option<Step>,
}

impl Jsonl {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, line: 0, end: None }
    }

    fn batch(&mut self) -> Result<RecordBatch> {
        let mut cells = Cells::default();
        let mut line = Vec::new();
        while !cells.is_full() && self.end.is_none() {
            line.clear();
            self.line += 1;
            if self.bytes.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
                self.end = Some(Step::End);
            } else if !line.trim_ascii().is_empty() {
                self.push(&mut cells, &line).with_context(|| format!("line {}", self.line))?;
            }
        }
        cells.finish()
    }

    fn push(&mut self, cells: &mut Cells, line: &[u8]) -> Result<()> {
        check_line(line.len())?;
        ensure!(
            self.line > 1 || !starts_document(line),
            "this is one JSON document, not an object on each line; read another profiler's file \
             with `pimport`"
        );
        let pushed = str::from_utf8(line).map(|json| cells.push_json(json));
        check_columns(cells.width())?;
        match pushed {
            Ok(Ok(())) => {}
            _ if !line.ends_with(b"\n") => self.end = Some(Step::Truncated),
            Ok(Err(error)) => bail!("expected one JSON object on each line ({error})"),
            Err(_) => bail!(NOT_UTF8),
        }
        Ok(())
    }
}

/// Whether the line starts indented JSON, or a profile of V8, speedscope, Chrome or Firefox.
fn starts_document(line: &[u8]) -> bool {
    const KEYS: [&str; 7] = [
        r#""$schema":""#,
        r#""nodes":[{"#,
        r#""head":{"#,
        r#""meta":{"#,
        r#""traceEvents":["#,
        r#""profiles":["#,
        r#""shared":{"#,
    ];
    let start: Vec<u8> =
        line.iter().copied().filter(|it| !it.is_ascii_whitespace()).take(32).collect();
    let rest = start.strip_prefix(b"{");
    rest.is_some_and(|rest| {
        rest.is_empty() && line.ends_with(b"\n")
            || KEYS.iter().any(|it| rest.starts_with(it.as_bytes()))
    })
}

impl Source for Jsonl {
    fn next(&mut self) -> Result<Step> {
        self.end.clone().map_or_else(|| self.batch().map(Step::Batch), Ok)
    }
}
