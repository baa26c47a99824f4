//! Draws a table.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use perfpipe::flags::{Common, Tables, percentage, words};
use perfpipe::{Outcome, Rows, Sink, TextOutput, Usage, check_inputs, fold, read_stacks};
use perfpipe_analysis::{Folding, Order, ReportBuilder, TableKind, keys};
use perfpipe_render::{
    Fields, FlameOptions, GraphSpec, ListingBuilder, ListingOptions, Look, Shape, Shown,
    TextOptions, pmcstat_keys, write_flame_graph, write_listing, write_pmcstat, write_report,
};
use perfpipe_table::columns::{CALLER, CHILDREN_PERIOD, COMM, STACK};
use perfpipe_table::{RecordBatch, Wanted};

/// Draw a report or a listing as text, or stacks as a flame graph. Samples are first summed by comm,dso,sym
#[derive(Parser)]
#[command(name = "prender", version)]
#[command(after_help = "Example: pagg -k sym -g named.arrow | prender -g caller,percent,count")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// Show this event alone
    #[arg(short, long)]
    event: Option<String>,
    /// The columns to show, in order; with a leading +, after the usual ones
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    fields: Vec<String>,
    /// Order the rows by these columns, ascending [default: heaviest first]
    #[arg(short, long, value_name = "KEY,...")]
    sort: Vec<String>,
    /// Show the number of samples; in a listing, in place of percentages
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show the summed periods; in a listing, in place of percentages
    #[arg(long)]
    show_total_period: bool,
    /// Leave out rows, branches and listed functions under this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// How to print call chains, as words in any order: graph, fractal, flat, folded or none; a
    /// threshold and a print limit; caller or callee; function, address or srcline; and any of
    /// percent, period and count [default: graph,0.5,function,percent]
    #[arg(short = 'g', long, value_name = "SPEC", num_args = 0..=1, default_missing_value = "")]
    call_graph: Option<GraphSpec>,
    /// Whose layout to follow
    #[arg(long, value_enum, default_value_t)]
    style: Style,
    /// Keep template arguments and parameters in C++ and Rust names
    #[arg(long)]
    full_names: bool,
    /// Fit the text in this many columns; 0 for no limit [default: the terminal's]
    #[arg(long, value_name = "COLUMNS")]
    width: Option<u16>,
    /// Show addresses and full instructions, without the gutter of loops
    #[arg(long, help_heading = "Listings")]
    no_simplify: bool,
    /// Show long runs of cold blocks too
    #[arg(long, help_heading = "Listings")]
    unfold: bool,
    /// Show no source lines
    #[arg(long, help_heading = "Listings")]
    no_source: bool,
    /// Draw arrows and loops in ASCII
    #[arg(long, help_heading = "Listings")]
    ascii: bool,
    /// Start the stacks of a flame graph at their leaves
    #[arg(long, help_heading = "Flame graphs")]
    reverse: bool,
    /// The heading of a flame graph
    #[arg(long, value_name = "TEXT", help_heading = "Flame graphs")]
    title: Option<String>,
    /// Write to this file, in the format of its extension
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// The format to write [default: text]
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, help_heading = "Output")]
    to: Option<Medium>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Style {
    #[default]
    Perf,
    Pmcstat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Medium {
    Text,
    Svg,
}

fn medium_of(path: &Path) -> Option<Medium> {
    Medium::from_str(path.extension()?.to_str()?, true).ok()
}

fn look(flags: &Flags, output: &TextOutput) -> Look {
    let terminal = || terminal_size::terminal_size().filter(|_| output.is_terminal());
    let width = flags.width.or_else(|| Some(terminal()?.0.0)).filter(|&width| width > 0);
    Look {
        width: width.map(usize::from),
        color: flags.common.color.applies(output.is_terminal()),
        full_names: flags.full_names,
    }
}

fn listing(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let mut builder = ListingBuilder::default();
    let outcome = rows.read(false, |batch| builder.add(batch))?;
    let shown = [(flags.show_nr_samples, Shown::Count), (flags.show_total_period, Shown::Period)];
    let options = ListingOptions {
        event: flags.event.clone(),
        percent_limit: flags.percent_limit,
        shown: shown.into_iter().find(|it| it.0).map_or(Shown::Percent, |it| it.1),
        raw: flags.no_simplify,
        unfold: flags.unfold,
        no_source: flags.no_source,
        ascii: flags.ascii,
        is_partial: matches!(outcome, Outcome::Partial(_)),
        look: look(flags, output),
    };
    write_listing(output.writer(), &builder.finish(), &options)?;
    Ok(outcome)
}

fn report(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let has = |name| rows.columns().iter().any(|column| column == name);
    let graph = flags.call_graph.clone().unwrap_or_default();
    let is_asked = flags.call_graph.is_some() && graph.shape != Shape::None;
    if is_asked && !has(STACK) {
        log::warn!("there are no stacks to draw; record with -g, and keep them with `pagg -g`");
    }
    let is_report = TableKind::of(rows.columns()) == TableKind::Report;
    let has_trees = has(STACK) && graph.shape != Shape::None && (is_asked || is_report);
    let mut builder = match flags.style {
        Style::Perf => ReportBuilder::new(rows.columns(), has_trees.then_some(graph.key))?,
        Style::Pmcstat => ReportBuilder::by_keys(pmcstat_keys(rows.columns())?)?,
    };
    let shows_stacks =
        has_trees || has(CHILDREN_PERIOD) || builder.keys().iter().any(|it| it == CALLER);
    let needs_names = has_trees || builder.keys().iter().any(|key| keys::needs_psym(key));
    let read = if shows_stacks { read_stacks } else { Rows::read };
    let outcome = read(rows, needs_names, |batch: &RecordBatch| builder.add(batch))?;

    let options = TextOptions {
        event: flags.event.clone(),
        fields: Fields {
            chosen: words(&flags.fields).map(str::to_owned).collect(),
            with_count: flags.show_nr_samples,
            with_period: flags.show_total_period,
        },
        sort: words(&flags.sort).map(str::to_owned).collect(),
        percent_limit: flags.percent_limit,
        graph,
        is_partial: matches!(outcome, Outcome::Partial(_)),
        look: look(flags, output),
    };
    let write = if flags.style == Style::Pmcstat { write_pmcstat } else { write_report };
    write(output.writer(), &builder.finish()?, &options)?;
    Ok(outcome)
}

fn flame_graph(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let graph = flags.call_graph.clone().unwrap_or_default();
    let reverse = flags.reverse || graph.order == Some(Order::Callee);
    let keys = match TableKind::of(rows.columns()) {
        TableKind::Samples => rows.columns().iter().filter(|it| *it == COMM).cloned().collect(),
        kind => {
            kind.keys(rows.columns())?.into_iter().filter(|it| keys::is_of_samples(it)).collect()
        }
    };
    let event = flags.event.clone();
    let folding = Folding { keys, event, frame_key: graph.key, reverse, ..Folding::default() };
    let (folded, outcome) = fold(rows, folding)?;
    let options = FlameOptions {
        title: flags.title.clone(),
        percent_limit: graph.threshold.or(flags.percent_limit),
        hanging: reverse,
        full_names: flags.full_names,
        is_partial: matches!(outcome, Outcome::Partial(_)),
    };
    write_flame_graph(output.writer(), &folded, &options)?;
    Ok(outcome)
}

fn render(flags: &Flags) -> Result<Outcome> {
    let (inputs, path) = (flags.tables.inputs(), flags.output.as_deref());
    let medium = flags.to.or(path.and_then(medium_of)).unwrap_or(Medium::Text);
    if medium == Medium::Text && (flags.reverse || flags.title.is_some()) {
        Err(Usage("--reverse and --title are for flame graphs; add --to svg".to_owned()))?;
    }
    let is_piped = check_inputs(&inputs, path)?;
    TextOutput::open(path)?.fill(|output| {
        let rows = Rows::open(&inputs, Wanted::All, is_piped)?;
        match medium {
            Medium::Text if TableKind::of(rows.columns()) == TableKind::Listing => {
                listing(flags, rows, output)
            }
            Medium::Text => report(flags, rows, output),
            Medium::Svg => flame_graph(flags, rows, output),
        }
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("prender", &flags.common, || render(&flags))
}
