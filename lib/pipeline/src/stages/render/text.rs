//! Reports and listings as text.

use crate::input::Rows;
use crate::outcome::Outcome;
use crate::output::TextOutput;
use crate::stages::stacks::read_stacks;
use anyhow::Result;
use perfpipe_analysis::{Report, ReportBuilder, keys, with_branch_history};
use perfpipe_render::{
    CountsWriter, ListingBuilder, Look, Shape, pmcstat_keys, write_listing, write_pmcstat,
    write_report,
};
use perfpipe_table::columns::{BRANCHES, CALLER, CHILDREN_PERIOD, OVERHEAD, STACK};
use perfpipe_table::columns::{TableKind, table_kind};
use perfpipe_table::metadata::{Metadata, TITLES};
use perfpipe_table::{RecordBatch, printable};

use super::drawing::{Drawing, Style};

pub fn draw(drawing: &Drawing, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    if drawing.header {
        write_header(&rows.metadata(), output)?;
    }
    match table_kind(rows.columns()) {
        TableKind::Report if rows.are_counts() => counts(drawing, rows, output),
        TableKind::Listing => listing(drawing, rows, output),
        kind => report(drawing, kind, rows, output),
    }
}

fn write_header(metadata: &Metadata, output: &mut TextOutput) -> Result<()> {
    let mut entries =
        TITLES.iter().filter_map(|(key, title)| Some((title, metadata.get(key)?))).peekable();
    if entries.peek().is_none() {
        log::warn!("this table does not say how it was recorded; only Arrow and Parquet keep that");
    }
    entries.try_for_each(|(title, value)| {
        writeln!(output.writer(), "# {title}: {}", printable(value))
    })?;
    Ok(writeln!(output.writer(), "#")?)
}

fn counts(drawing: &Drawing, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let (mut counts, metadata) = (CountsWriter::default(), rows.metadata());
    let outcome =
        rows.read(false, |batch| counts.add(output.writer(), batch, drawing.event.as_deref()))?;
    counts.finish(output.writer(), &metadata)?;
    Ok(outcome)
}

fn look(drawing: &Drawing, output: &TextOutput) -> Look {
    let terminal = || terminal_size::terminal_size().filter(|_| output.is_terminal());
    let width = drawing.width.or_else(|| Some(terminal()?.0.0)).filter(|&width| width > 0);
    Look { width: width.map(usize::from), ..drawing.settings.text_look(output.is_terminal()) }
}

fn listing(drawing: &Drawing, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let mut builder = ListingBuilder::default();
    let outcome = rows.read(false, |batch| builder.add(batch))?;
    let options = drawing.listing(look(drawing, output), &outcome);
    write_listing(output.writer(), &drawing.finish_listing(builder)?, &options)?;
    Ok(outcome)
}

fn report(
    drawing: &Drawing,
    kind: TableKind,
    rows: Rows,
    output: &mut TextOutput,
) -> Result<Outcome> {
    let usual = keys::default_for(rows.columns());
    let (report, outcome) = read_report(drawing, kind, rows)?;
    let options = drawing.tables(look(drawing, output), &outcome);
    match drawing.settings.style {
        Style::Perf => write_report(output.writer(), &report, &options)?,
        Style::Pmcstat => write_pmcstat(output.writer(), &report, &options)?,
    }
    if kind == TableKind::Samples && hides_a_key(&drawing.fields.chosen, usual) {
        let usual = usual.join(",");
        log::warn!("the rows are still those of {usual}; to sum by fewer keys, use `pagg -k`");
    }
    Ok(outcome)
}

fn hides_a_key(fields: &[String], usual: &[&str]) -> bool {
    let fields: Vec<&str> = fields.iter().map(|it| keys::proper_name(it)).collect();
    fields.first().is_some_and(|first| !first.starts_with('+'))
        && !usual.iter().all(|key| fields.contains(key))
}

fn read_report(drawing: &Drawing, kind: TableKind, rows: Rows) -> Result<(Report, Outcome)> {
    let settings = &drawing.settings;
    let (graph, mut columns) = (&settings.graph, rows.columns().to_vec());
    settings.check_branches(&columns)?;
    let history = (graph.branch && columns.iter().any(|it| it == BRANCHES)).then_some(graph.key);
    if history.is_some() && !columns.iter().any(|it| it == STACK) {
        columns.push(STACK.to_owned());
    }
    let has = |name| columns.iter().any(|column| column == name);
    let is_asked = drawing.has_graph_flag && graph.shape != Shape::None;
    if is_asked && !has(STACK) {
        log::warn!("there are no stacks to draw; record with -g, and keep them with `pagg -g`");
    }
    let is_report = kind != TableKind::Samples;
    let has_trees = has(STACK) && graph.shape != Shape::None && (is_asked || is_report);
    let mut builder = match settings.style {
        Style::Perf => ReportBuilder::new(&columns, has_trees.then_some(graph.key))?,
        Style::Pmcstat => ReportBuilder::by_keys(pmcstat_keys(rows.columns())?)?,
    };
    graph.order.inspect(|&order| builder.set_tree_order(order));
    // Shares that are given need no weights.
    if kind != TableKind::Diff && !(has(OVERHEAD) && settings.style == Style::Perf && !has(STACK)) {
        rows.check_weights()?;
    }
    let shows_stacks =
        has_trees || has(CHILDREN_PERIOD) || builder.keys().iter().any(|it| it == CALLER);
    let needs_names = has_trees || builder.keys().iter().any(|key| keys::needs_psym(key));
    let read = if shows_stacks { read_stacks } else { Rows::read };
    let outcome = read(rows, needs_names, |batch: &RecordBatch| match history {
        Some(key) => builder.add(&with_branch_history(batch, key)?),
        None => builder.add(batch),
    })?;
    Ok((builder.finish()?, outcome))
}
