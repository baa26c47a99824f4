//! A report as FreeBSD's `pmcstat -T` lays it out: a line per function, with its direct callers.

use std::io::Write;

use anyhow::{Result, bail};
use foldhash::HashMap;
use perfpipe_analysis::{Report, RowOrder, Section, TableKind, UNKNOWN, keys, shorten_apart};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Text, Weights};
use perfpipe_table::{RowSet, printable};

use crate::fields;
use crate::grid::{Column, Grid};
use crate::look::{columns_of, elide};
use crate::text::{TextOptions, event_name};

const DEFAULT_THRESHOLD: f64 = 0.5;

/// The keys that can fill the column FUNCTION, the one that says most first.
const FUNCTIONS: [&str; 5] = [IP, ADDRESS, SYMOFF, SYM, FUNC];

/// The columns that are kept for callers when the terminal is narrow.
const CALLERS_ROOM: usize = 20;

/// The keys that [`write_pmcstat`] needs its report to be summed by, for a table with these columns.
pub fn pmcstat_keys(columns: &[String]) -> Result<Vec<String>> {
    let has = |name: &&str| columns.iter().any(|column| column == name);
    let function = match TableKind::of(columns) {
        TableKind::Samples => Some(SYM),
        _ => FUNCTIONS.into_iter().find(has),
    };
    let Some(function) = function.filter(|_| has(&DSO)) else {
        bail!("this style needs the key `dso` and a function, as from `pagg -k dso,sym -g`");
    };
    let caller = [CALLER, STACK].iter().any(has).then_some(CALLER);
    Ok(keys::resolve([DSO, function].into_iter().chain(caller), columns)?)
}

/// A function, and the rows of the report that are its callers.
struct Line {
    count: i64,
    rows: Vec<usize>,
}

/// Writes a report that is summed by [`pmcstat_keys`]. Shares are of samples, not of periods.
pub fn write_pmcstat(out: &mut dyn Write, report: &Report, options: &TextOptions) -> Result<()> {
    let sections = options.sections(report)?;
    options.write_notes(out, sections)?;
    let all: i64 = report.sections.iter().map(|section| section.weight.count).sum();
    for (index, section) in sections.iter().enumerate() {
        let lines = lines(report, section)?;
        let (samples, name) = (section.weight.count, printable(event_name(section)));
        let resolved: i64 = lines.iter().map(|line| line.count).sum();
        let share = 100.0 * samples as f64 / all.max(1) as f64;
        let lost =
            if section.lost == 0 { String::new() } else { format!(", {} lost", section.lost) };
        let (gap, unresolved) = (if index == 0 { "" } else { "\n" }, samples - resolved);
        writeln!(
            out,
            "{gap}PMC: [{name}] Samples: {samples} ({share:.1}%) , {unresolved} unresolved{lost}\n"
        )?;
        write_lines(out, report, lines, resolved, options)?;
    }
    Ok(())
}

/// The functions of a section that are in a known object, most samples first.
fn lines(report: &Report, section: &Section) -> Result<Vec<Line>> {
    let (table, weights) = (&report.table, Weights::new(&report.table));
    let functions = RowSet::new(&report.keys[..2])?.intern(table)?;
    let mut lines: HashMap<u32, Line> = HashMap::default();
    let images = Text::new(table, DSO);
    for &row in section.rows.iter().filter(|&&row| images.key(row).is_some()) {
        let line = lines.entry(functions[row]).or_insert(Line { count: 0, rows: Vec::new() });
        line.count += weights.get(row).count;
        line.rows.push(row);
    }
    let (mut lines, by_key): (Vec<Line>, _) =
        (lines.into_values().collect(), RowOrder::new(table, &report.keys)?);
    lines.iter_mut().for_each(|line| line.rows.sort_by_key(|&row| -weights.get(row).count));
    lines.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| by_key.compare(a.rows[0], b.rows[0])));
    Ok(lines)
}

fn write_lines(
    out: &mut dyn Write,
    report: &Report,
    mut lines: Vec<Line>,
    whole: i64,
    options: &TextOptions,
) -> Result<()> {
    let (table, look) = (&report.table, &options.look);
    let share = |count: i64| 100.0 * count as f64 / whole.max(1) as f64;
    let passes = |count| share(count) >= options.percent_limit.unwrap_or(DEFAULT_THRESHOLD);
    lines.retain(|line| passes(line.count));

    let rows: Vec<usize> = lines.iter().map(|line| line.rows[0]).collect();
    let mut columns = fields::columns(table, &[DSO, &report.keys[1]], &rows, look)?;
    for (column, title) in columns.iter_mut().zip(["IMAGE     ", "FUNCTION                      "])
    {
        (column.title, column.is_numeric) = (title.to_owned(), false);
    }
    for (function, _) in columns[1].cells.iter_mut().filter(|_| report.keys[1] == SYMOFF) {
        if function.ends_with("+0x0") {
            function.truncate(function.len() - "x0".len());
        }
    }
    let shares = lines.iter().map(|line| share(line.count));
    let cells = shares.map(|share| (format!("{share:.1}"), look.heat(share))).collect();
    columns.insert(0, Column { title: "%SAMP".to_owned(), cells, is_numeric: true });
    let grid = Grid::new(columns, 1, look.width.map(|width| width.saturating_sub(CALLERS_ROOM)));
    let room = look.width.map_or(usize::MAX, |width| width.saturating_sub(grid.width() + 1));

    let mut titles = Vec::new();
    grid.write_titles(&mut titles)?;
    writeln!(out, "{:1$} CALLERS", String::from_utf8(titles)?, grid.width().min(u16::MAX.into()))?;
    let (weights, callers) = (Weights::new(table), Text::new(table, CALLER));
    for (index, line) in lines.iter().enumerate() {
        let shown = line.rows.iter().filter(|&&row| passes(weights.get(row).count));
        let shown: Vec<_> =
            shown.map(|&row| (callers.get(row), share(weights.get(row).count))).collect();
        let text = list_callers(&shown, room, look.full_names);
        grid.write_row(out, index, !text.is_empty())?;
        writeln!(out, "{text}")?;
    }
    Ok(())
}

/// The callers, each after a space. A lone one needs no share.
fn list_callers(callers: &[(Option<&str>, f64)], room: usize, full_names: bool) -> String {
    if let [(None, _)] = callers {
        return String::new();
    }
    let full: Vec<&str> = callers.iter().map(|(name, _)| name.unwrap_or(UNKNOWN)).collect();
    let names =
        if full_names { full.iter().map(|&it| it.into()).collect() } else { shorten_apart(&full) };
    let mut text = String::new();
    for (index, (name, (_, share))) in names.iter().zip(callers).enumerate() {
        let share = if callers.len() == 1 { String::new() } else { format!(":{share:.1}") };
        let reserved = if index + 1 < callers.len() { " ...".len() } else { 0 };
        let (name, left) =
            (printable(name), room.saturating_sub(columns_of(&text) + reserved + share.len()));
        if index > 0 && columns_of(&name) > left {
            return text + " ...";
        }
        text += &format!(" {}{share}", elide(&name, left));
    }
    text
}
