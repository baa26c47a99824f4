//! A report or a diff, with the columns and cells that it has as text.

use std::io::{self, Write};

use anyhow::Result;
use perfpipe_analysis::{Report, Section};
use perfpipe_table::columns::*;
use perfpipe_table::printable;
use perfpipe_table::view::{self, Weight, Weights};
use serde::Serialize;

use super::facts::{Facts, write_note};
use super::listings::ListingsMarkup;
use super::markup::Escaped;
use super::periods::PeriodFormat;
use crate::diff::DiffTotals;
use crate::numbers::counted_in_groups;
use crate::options::event_name;
use crate::selection::Selection;
use crate::{Look, TextOptions, column};

/// Of each event.
const MOST_ROWS: usize = 50_000;

/// The rows that show where scripts do not run.
const PLAIN_ROWS: usize = 50;

/// `Table` in `page/data.js`.
#[derive(Default, Serialize)]
pub(super) struct TableData {
    columns: Vec<Column>,
    events: Vec<EventRows>,
}

#[derive(Serialize)]
struct Column {
    title: String,
    kind: &'static str,
}

#[derive(Serialize)]
struct EventRows {
    event: String,
    format: PeriodFormat,
    rows: Vec<Row>,
    #[serde(skip)]
    facts: Facts,
    #[serde(skip)]
    left_out: usize,
}

#[derive(Serialize)]
struct Row {
    cells: Vec<String>,
    /// The cells with their names in full, if that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    full: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listing: Option<usize>,
}

impl Column {
    fn new(name: &str, head: column::Column) -> Self {
        let kind = match name {
            DELTA => "change",
            SYM | FUNC | SYMOFF => "function",
            LOOP | LOOP_PARENT => "text",
            _ if quantity(name) == Quantity::Percent => "share",
            _ if quantity(name) == Quantity::Period => "period",
            _ if head.is_numeric && is_measure(name) => "amount",
            _ if head.is_numeric => "number",
            _ => "text",
        };
        Self { title: head.title, kind }
    }
}

impl TableData {
    pub fn new(
        report: &Report,
        options: &TextOptions,
        code: Option<&ListingsMarkup>,
    ) -> Result<Self> {
        let selection = Selection::new(report, options)?;
        let [dsos, syms] = [DSO, SYM].map(|name| view::Text::new(&report.table, name));
        let in_full = Look { full_names: true, ..options.look };

        let heads = selection.names.iter().zip(selection.columns(&[], &in_full, |_| None)?);
        let columns = heads.map(|(name, head)| Column::new(name, head)).collect();
        let mut result = Self { columns, events: Vec::new() };
        for section in options.sections(report)? {
            let mut rows = selection.rows(section);
            let left_out = rows.drain(rows.len().min(MOST_ROWS)..).count();
            selection.sort(&mut rows);
            let short = selection.columns(&rows, &options.look, |_| None)?;
            let full = selection.columns(&rows, &in_full, |_| None)?;
            let row = |(line, &row): (usize, &usize)| {
                let [cells, full]: [Vec<String>; 2] = [&short, &full].map(|columns| {
                    columns.iter().map(|it| it.cell(line).text.to_owned()).collect()
                });
                let listing =
                    code.zip(syms.get(row)).and_then(|(it, sym)| it.find(dsos.get(row), sym));
                Row { full: (full != cells).then_some(full), cells, listing }
            };
            result.events.push(EventRows {
                event: printable(event_name(section)).into_owned(),
                rows: rows.iter().enumerate().map(row).collect(),
                format: period_format(section),
                facts: facts(report, section),
                left_out,
            });
        }
        Ok(result)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.events.is_empty() {
            write_note(out, "No samples.")?;
        }
        for EventRows { event, format, rows, facts, left_out } in &self.events {
            facts.write(out)?;
            if *left_out > 0 {
                let rows = counted_in_groups(*left_out, "lighter row");
                write_note(
                    out,
                    &format!("To keep this page small, it leaves out {rows} of {event}."),
                )?;
            }
            let titles = self.columns.iter().map(|column| column.title.as_str());
            // The cells have exact periods, by which the script sorts.
            let cell = |(column, text): (&Column, &String)| match (format, text.parse()) {
                (PeriodFormat::Unit(unit), Ok(period)) if column.kind == "period" => {
                    unit.format(period)
                }
                _ => text.clone(),
            };
            let cells = |row: &Row| Vec::from_iter(self.columns.iter().zip(&row.cells).map(cell));
            write_plain(out, titles, rows.iter().map(cells))?;
        }
        Ok(())
    }
}

fn period_format(section: &Section) -> PeriodFormat {
    PeriodFormat::new(event_name(section), section.unit)
}

fn facts(report: &Report, section: &Section) -> Facts {
    let table = &report.table;
    let mut facts = Facts::of_event(event_name(section), period_format(section));
    if table.column_by_name(DELTA).is_some() {
        if let Some(totals) = DiffTotals::of(table, section) {
            facts.add_totals(&totals);
        }
        return facts;
    }
    facts.add_weights(section.weight, section.losses, section.total);
    if let Some(names) = table.column_by_name(SYM).or(table.column_by_name(FUNC)) {
        let unnamed = section.rows.iter().filter(|&&row| names.is_null(row));
        let unnamed: Weight = unnamed.map(|&row| Weights::new(table).get(row)).sum();
        facts.add_flaw("Unresolved", unnamed, section.weight);
    }
    facts
}

/// The first rows of a table, for a browser that runs no script.
pub(super) fn write_plain<'a>(
    out: &mut dyn Write,
    titles: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = impl AsRef<[String]>>,
) -> io::Result<()> {
    write!(out, r#"<table class="plain"><tr>"#)?;
    titles.into_iter().try_for_each(|title| write!(out, "<th>{}</th>", Escaped(title)))?;
    for row in rows.take(PLAIN_ROWS) {
        write!(out, "</tr>\n<tr>")?;
        row.as_ref().iter().try_for_each(|cell| write!(out, "<td>{}</td>", Escaped(cell)))?;
    }
    writeln!(out, "</tr></table>")
}
