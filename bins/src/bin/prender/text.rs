//! Reports and listings as text.

use anyhow::Result;
use perfpipe::defaults::{Defaults, Style};
use perfpipe::flags::words;
use perfpipe::{Outcome, Rows, TextOutput, read_stacks};
use perfpipe_analysis::{ReportBuilder, TableKind, keys, with_branch_history};
use perfpipe_render::{
    Fields, ListingBuilder, ListingOptions, Look, Shape, Shown, TextOptions, pmcstat_keys,
    write_listing, write_pmcstat, write_report,
};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{BRANCHES, CALLER, CHILDREN_PERIOD, STACK};

use crate::Flags;

pub fn draw(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let defaults = Defaults::load()?;
    match TableKind::of(rows.columns()) {
        TableKind::Listing => listing(flags, &defaults, rows, output),
        _ => report(flags, &defaults, rows, output),
    }
}

fn look(flags: &Flags, defaults: &Defaults, output: &TextOutput) -> Look {
    let terminal = || terminal_size::terminal_size().filter(|_| output.is_terminal());
    let width = flags.width.or_else(|| Some(terminal()?.0.0)).filter(|&width| width > 0);
    Look {
        width: width.map(usize::from),
        color: flags.common.color.unwrap_or(defaults.color).applies(output.is_terminal()),
        full_names: flags.full_names || defaults.full_names,
        levels: defaults.levels(),
    }
}

fn listing(
    flags: &Flags,
    defaults: &Defaults,
    rows: Rows,
    output: &mut TextOutput,
) -> Result<Outcome> {
    let mut builder = ListingBuilder::default();
    let outcome = rows.read(false, |batch| builder.add(batch))?;
    let shown = [(flags.show_nr_samples, Shown::Count), (flags.show_total_period, Shown::Period)];
    let options = ListingOptions {
        event: flags.event.clone(),
        percent_limit: flags.percent_limit.or(defaults.percent_limit),
        shown: shown.into_iter().find(|it| it.0).map_or(Shown::Percent, |it| it.1),
        raw: flags.no_simplify,
        unfold: flags.unfold,
        no_source: flags.no_source,
        ascii: flags.ascii,
        is_partial: matches!(outcome, Outcome::Partial(_)),
        look: look(flags, defaults, output),
    };
    write_listing(output.writer(), &builder.finish(), &options)?;
    Ok(outcome)
}

fn report(
    flags: &Flags,
    defaults: &Defaults,
    rows: Rows,
    output: &mut TextOutput,
) -> Result<Outcome> {
    let style = flags.style.unwrap_or(defaults.style);
    let mut graph = defaults.call_graph(flags.call_graph.as_deref())?;
    graph.threshold = flags.graph()?.threshold.or(flags.percent_limit).or(graph.threshold);
    let mut columns = rows.columns().to_vec();
    if flags.graph()?.branch {
        keys::require(&columns, BRANCHES, "-g branch")?;
    }
    let history = (graph.branch && columns.iter().any(|it| it == BRANCHES)).then_some(graph.key);
    if history.is_some() && !columns.iter().any(|it| it == STACK) {
        columns.push(STACK.to_owned());
    }
    let has = |name| columns.iter().any(|column| column == name);
    let is_asked = flags.call_graph.is_some() && graph.shape != Shape::None;
    if is_asked && !has(STACK) {
        log::warn!("there are no stacks to draw; record with -g, and keep them with `pagg -g`");
    }
    let is_report = TableKind::of(rows.columns()) != TableKind::Samples;
    let has_trees = has(STACK) && graph.shape != Shape::None && (is_asked || is_report);
    let mut builder = match style {
        Style::Perf => ReportBuilder::new(&columns, has_trees.then_some(graph.key))?,
        Style::Pmcstat => ReportBuilder::by_keys(pmcstat_keys(rows.columns())?)?,
    };
    if TableKind::of(rows.columns()) != TableKind::Diff {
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

    let options = TextOptions {
        event: flags.event.clone(),
        fields: Fields {
            chosen: words(&flags.fields).map(str::to_owned).collect(),
            with_count: flags.show_nr_samples,
            with_period: flags.show_total_period,
        },
        sort: words(&flags.sort).map(str::to_owned).collect(),
        percent_limit: flags.percent_limit.or(defaults.percent_limit),
        graph,
        is_partial: matches!(outcome, Outcome::Partial(_)),
        look: look(flags, defaults, output),
    };
    let write = if style == Style::Pmcstat { write_pmcstat } else { write_report };
    write(output.writer(), &builder.finish()?, &options)?;
    let mut fields = words(&flags.fields).map(keys::proper_name).peekable();
    let is_chosen = fields.peek().is_some_and(|first| !first.starts_with('+'));
    if is_chosen
        && !is_report
        && fields.filter(|it| keys::DEFAULT.contains(it)).count() < keys::DEFAULT.len()
    {
        log::warn!("the rows are still those of comm,dso,sym; to sum by fewer keys, use `pagg -k`");
    }
    Ok(outcome)
}
