//! A report as perf lays it out: for each event a header, then a line per row with its tree.

use std::io::Write;

use anyhow::Result;
use perfpipe_analysis::{Report, Section};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Int64s, Weight, Weights};
use perfpipe_table::{RecordBatch, printable};

use crate::call_graph::Trees;
use crate::diff::{diff_facts, write_totals};
use crate::frame_names::FrameNames;
use crate::grid::Grid;
use crate::look::{Look, elide};
use crate::numbers::unsampled;
use crate::options::TextOptions;
use crate::parallel::write_in_parallel;
use crate::selection::Selection;

/// Writes the report as text.
pub fn write_report(out: &mut dyn Write, report: &Report, options: &TextOptions) -> Result<()> {
    let (table, look) = (&report.table, &options.look);
    let selection = Selection::new(report, options)?;
    let sections = options.sections(report)?;
    options.write_notes(out, sections)?;
    let is_diff = table.column_by_name(DELTA).is_some();
    if is_diff
        && report.keys.is_empty()
        && report.calls.is_none()
        && options.fields.chosen.is_empty()
    {
        return Ok(write_totals(out, table, sections)?);
    }
    let names = report.calls.as_ref().map(|calls| FrameNames::new(calls.labels(), look.full_names));
    let tree_weight = tree_weights(table);
    for (index, section) in sections.iter().enumerate() {
        let mut rows = selection.rows(section);
        selection.sort(&mut rows);
        let unit = |name: &str| section.unit.filter(|_| !options.fields.asks_for(name));
        let cells = selection.columns(&rows, look, unit)?;
        let grid = Grid::new(cells, 2, look.width.map(|width| width.saturating_sub(2)));
        if index > 0 {
            writeln!(out)?;
        }
        let facts = if is_diff { diff_facts(table, section) } else { facts(table, section) };
        write_header(out, &facts, &grid, look)?;
        let trees = report.calls.as_ref().zip(names.as_ref()).map(|(calls, names)| Trees {
            calls,
            names,
            section,
            options,
        });
        // The stacks under a line belong to other lines, which a filter may have taken.
        let lacks_stacks = |row: usize| {
            let calls =
                report.calls.as_ref().filter(|it| it.is_inclusive() && section.is_filtered());
            calls.is_some_and(|it| it.period_through(row) < tree_weight(row).period)
        };
        if rows.iter().any(|&row| lacks_stacks(row)) {
            log::warn!(
                "some lines have no tree, since a filter took stacks that pass through them; \
                 `prender --percent-limit` leaves lines out and keeps the trees"
            );
        }
        let draw = |line: usize, out: &mut String| {
            out.push_str("  ");
            grid.push_row(out, Some(line), false);
            out.push('\n');
            if let Some(trees) = trees.as_ref().filter(|_| !lacks_stacks(rows[line])) {
                trees.push(out, rows[line], tree_weight(rows[line]));
            }
            Ok(())
        };
        write_in_parallel(out, rows.len(), if trees.is_some() { 8 } else { 8192 }, draw)?;
    }
    Ok(())
}

/// A function from a row to the weight that its tree divides up.
fn tree_weights(table: &RecordBatch) -> impl Fn(usize) -> Weight + '_ {
    let [count, period] = [CHILDREN_COUNT, CHILDREN_PERIOD].map(|it| Int64s::new(table, it));
    let own = Weights::new(table);
    move |row| match period.get(row) {
        Some(period) => Weight { count: count.get(row).unwrap_or(0), period },
        None => own.get(row),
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
    lines.extend(section.unit.map(|unit| match section.losses.unsampled {
        0 => format!("Total: {}", unit.format(period)),
        rest => format!("Total: {} sampled, {} unsampled", unit.format(period), unit.format(rest)),
    }));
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
    let (mut titles, faint) = (String::new(), look.faint());
    grid.push_row(&mut titles, None, false);
    Ok(writeln!(out, "#\n# {titles}\n{faint}# {}{faint:#}", grid.rule())?)
}
