//! Writes the rows of a language runtime's function: one for each line of its source.

use std::collections::BTreeSet;

use crate::batch::{BatchBuilder, InstructionColumns, Measures};
use crate::sampled_function::{Hit, SourceFunction};
use crate::source::SourceReader;

/// How far before a sampled line others are listed.
const MAX_GAP: i32 = 200;

/// Line 0 has the samples whose line is not known.
pub(crate) fn list_source_lines(
    function: &SourceFunction,
    hits: &[Hit<i32>],
    mut source: SourceReader,
    shared: InstructionColumns,
    rows: &mut BatchBuilder,
) {
    let mut hits = hits.to_vec();
    hits.sort_by_key(|hit| hit.position);
    let mut text = |line| source.line_of_script(&function.file, line).map(|it| it.into_owned());
    let mut lines: BTreeSet<i32> = hits.iter().map(|hit| hit.position).collect();
    let known: Vec<i32> = lines.range(1..).copied().collect();
    let start = known.first().and_then(|&first| {
        let mut before = (first.saturating_sub(MAX_GAP).max(1)..=first).rev();
        before.find(|&line| text(line).is_some_and(|it| is_heading(&it, &function.sym)))
    });
    let starts = [start].into_iter().chain(known.iter().copied().map(Some));
    for (previous, &line) in starts.zip(&known) {
        let between = previous.unwrap_or(line).max(line.saturating_sub(MAX_GAP))..line;
        lines.extend(between.filter(|&it| text(it).is_some()));
    }
    let (file, language) = (rows.intern(&*function.file), rows.intern(&*function.language));
    for line in lines {
        let here = &hits[hits.partition_point(|it| it.position < line)..];
        let here = &here[..here.partition_point(|it| it.position == line)];
        let (source, line) = (rows.intern(text(line).as_deref()), Some(line).filter(|&it| it > 0));
        let columns =
            InstructionColumns { func: shared.sym, file, line, source, language, ..shared };
        rows.push(&columns, |event| Measures::of(here, event));
    }
}

/// Whether a line may be that with which the function begins. Frames do not tell that.
fn is_heading(line: &str, sym: &str) -> bool {
    line.contains(&format!(" {}(", sym.rsplit('.').next().unwrap_or(sym)))
}
