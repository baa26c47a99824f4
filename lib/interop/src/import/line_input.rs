//! Imports a text format line by line, in bounded memory.

use anyhow::{Context, Result};
use perfpipe_table::RecordBatch;

use super::batch::BatchBuilder;
use super::head::Stream;
use super::importer::{Emit, OpenInput, Reading};
use super::lines::{Line, UnreadableLines, each_line, is_comment};

/// The grammar of a format whose samples take several lines.
pub(super) trait LineParser: Send + 'static {
    /// What an unreadable line is not.
    const EXPECTED: &str;
    /// The column of [`super::batch::SampleRow::label`], if the format fills it.
    const LABEL: Option<&str> = None;

    /// Takes a line, which may be empty, and tells whether the format has such a line.
    fn line(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<bool>;

    /// Adds the last rows, and fails if the input ended too soon. `name` is for warnings.
    fn finish(&mut self, name: &str, rows: &mut BatchBuilder) -> Result<()>;
}

pub(super) fn open(stream: Stream, parser: impl LineParser) -> Result<Box<dyn OpenInput>> {
    Ok(Box::new(LineInput { stream, parser }))
}

/// Whether a tracer, or the terminal, prints the line before or between the results.
pub(super) fn is_banner(text: &[u8]) -> bool {
    const STARTS: [&[u8]; 6] =
        [b"dtrace: ", b"Attaching ", b"Attached ", b"Detaching", b"Sampling ", b"Tracing "];
    text == b"^C" || STARTS.iter().any(|it| text.starts_with(it)) && !text.contains(&b';')
}

/// Whether it is a command behind a shell's prompt, as in text that was copied from a terminal.
fn is_prompt(line: Line) -> bool {
    line.text.starts_with(b"$ ")
}

struct LineInput<P> {
    stream: Stream,
    parser: P,
}

fn rows<P: LineParser>(with_stacks: bool) -> BatchBuilder {
    let mut rows = BatchBuilder::new(with_stacks);
    rows.label = P::LABEL;
    rows
}

impl<P: LineParser> OpenInput for LineInput<P> {
    fn columns(&self) -> RecordBatch {
        rows::<P>(false).take([])
    }

    fn import(self: Box<Self>, name: &str, reading: Reading, emit: Emit) -> Result<()> {
        let Self { stream, mut parser } = *self;
        let (mut rows, mut unreadable) = (rows::<P>(reading.stacks), UnreadableLines::default());
        let mut has_data = false;
        each_line(stream.rewind(), |line| {
            let is_indented = line.text.first().is_some_and(u8::is_ascii_whitespace);
            if !is_indented && (is_comment(line.text) || is_prompt(line)) {
                return Ok(());
            }
            let text = line.text.strip_prefix(b"^C").unwrap_or(line.text);
            if !parser.line(text, &mut rows).with_context(|| format!("line {}", line.number))? {
                unreadable.add(line, has_data);
            }
            has_data |= is_indented;
            if rows.is_full() {
                emit(rows.take([]))?;
            }
            Ok(())
        })?;
        let finished = parser.finish(name, &mut rows);
        emit(rows.take([]))?;
        unreadable.report(name, P::EXPECTED).and(finished)
    }
}
