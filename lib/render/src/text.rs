//! A report as perf lays it out: for each event a header, then a line per row with its tree.

use std::io::Write;

use anyhow::Result;
use perfpipe_analysis::{Report, Section, UNKNOWN, choose_event};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Int64s, Weight, Weights};
use perfpipe_table::{RecordBatch, printable};

use crate::diff::diff_facts;
use crate::fields::Fields;
use crate::graph::{GraphSpec, Trees};
use crate::grid::Grid;
use crate::look::{Look, elide};
use crate::parallel::write_in_parallel;
use crate::selection::Selection;
use crate::spelling::unsampled;

pub(crate) const PARTIAL: &str = "# Partial: the input was cut";

/// What to show of a report.
#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    /// The one event to show.
    pub event: Option<String>,
    pub fields: Fields,
    /// Columns to order the rows by, ascending, before their weight.
    pub sort: Vec<String>,
    /// Rows below this percentage are left out.
    pub percent_limit: Option<f64>,
    pub graph: GraphSpec,
    /// Says that the input was cut.
    pub is_partial: bool,
    pub look: Look,
}

impl TextOptions {
    pub(crate) fn sections<'a>(&self, report: &'a Report) -> Result<&'a [Section]> {
        let Some(wanted) = self.event.as_ref().filter(|_| !report.sections.is_empty()) else {
            return Ok(&report.sections);
        };
        let names: Vec<&str> = report.sections.iter().map(event_name).collect();
        Ok(std::slice::from_ref(&report.sections[choose_event(&names, wanted)?]))
    }

    /// Writes the lines that stand for, or before, all sections.
    pub(crate) fn write_notes(&self, out: &mut dyn Write, sections: &[Section]) -> Result<()> {
        if self.is_partial {
            writeln!(out, "{PARTIAL}")?;
        }
        if sections.is_empty() {
            writeln!(out, "# No samples")?;
        }
        Ok(())
    }
}

pub(crate) fn event_name(section: &Section) -> &str {
    section.event.as_deref().unwrap_or(UNKNOWN)
}

/// Writes the report as text.
pub fn write_report(out: &mut dyn Write, report: &Report, options: &TextOptions) -> Result<()> {
    let (table, look) = (&report.table, &options.look);
    let selection = Selection::new(report, options)?;
    let sections = options.sections(report)?;
    options.write_notes(out, sections)?;
    for (index, section) in sections.iter().enumerate() {
        let mut rows = selection.rows(section);
        selection.sort(&mut rows);
        let cells = selection.columns(&rows, look)?;
        let grid = Grid::new(cells, 2, look.width.map(|width| width.saturating_sub(2)));
        if index > 0 {
            writeln!(out)?;
        }
        let is_diff = table.column_by_name(DELTA).is_some();
        let facts = if is_diff { diff_facts(table, section) } else { facts(table, section) };
        write_header(out, &facts, &grid, look)?;
        let trees = report.calls.as_ref().map(|calls| Trees { calls, section, options });
        // The stacks under a line belong to other lines, which a filter may have taken.
        let lacks_stacks = |row: usize| {
            let calls =
                report.calls.as_ref().filter(|it| it.is_inclusive() && section.is_filtered());
            calls.is_some_and(|it| it.period_through(row) < whole_weight(report, row).period)
        };
        if rows.iter().any(|&row| lacks_stacks(row)) {
            log::warn!(
                "some lines have no tree, since a filter took stacks that pass through them; \
                 `prender --percent-limit` leaves lines out and keeps the trees"
            );
        }
        let draw = |line: usize, out: &mut Vec<u8>| {
            out.extend(b"  ");
            grid.write_row(out, line, false)?;
            out.push(b'\n');
            let row = rows[line];
            let trees = trees.as_ref().filter(|_| !lacks_stacks(row));
            trees.map_or(Ok(()), |it| it.write(out, row, whole_weight(report, row)))
        };
        write_in_parallel(out, rows.len(), if trees.is_some() { 8 } else { 2048 }, draw)?;
    }
    Ok(())
}

/// The weight that a row's tree divides up.
fn whole_weight(report: &Report, row: usize) -> Weight {
    let [count, period] =
        [CHILDREN_COUNT, CHILDREN_PERIOD].map(|it| Int64s::new(&report.table, it));
    match period.get(row) {
        Some(period) => Weight { count: count.get(row).unwrap_or(0), period },
        None => Weights::new(&report.table).get(row),
    }
}

fn facts(table: &RecordBatch, section: &Section) -> Vec<String> {
    let Weight { count, period } = section.weight;
    let mut lines = vec![match &section.event {
        Some(event) => format!("Samples: {count} of event '{}'", printable(event)),
        None => format!("Samples: {count}"),
    }];
    lines.push(match section.percent(period) {
        share @ 0.0..99.995 if period != 0 => {
            format!("Event count (approx.): {period}, {share:.2}% of {}", section.total)
        }
        _ => format!("Event count (approx.): {period}"),
    });
    lines.push(match section.losses.lost {
        0 => "Total Lost Samples: 0".to_owned(),
        lost => {
            let share = 100.0 * lost as f64 / (lost as f64 + count as f64);
            format!("Total Lost Samples: {lost} ({share:.2}%)")
        }
    });
    if table.column_by_name(UNSAMPLED).is_some() {
        let period = section.losses.unsampled;
        lines.push(format!("Unsampled: {}", unsampled(period.to_string(), period, section.total)));
    }
    lines
}

fn write_header(out: &mut dyn Write, facts: &[String], grid: &Grid, look: &Look) -> Result<()> {
    let room = look.width.map_or(usize::MAX, |width| width.saturating_sub(2));
    for line in facts {
        writeln!(out, "# {}", elide(line, room.max(40)))?;
    }
    out.write_all(b"#\n# ")?;
    grid.write_titles(out)?;
    write!(out, "\n{}# ", look.faint())?;
    grid.write_rule(out)?;
    Ok(writeln!(out, "{:#}", look.faint())?)
}
