//! Shows a table on the terminal's screen, while it is still arriving.

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use perfpipe::annotation::Annotation;
use perfpipe::defaults::Settings;
use perfpipe::flags::{self, Appearance, Common, GraphWords, Tables, words};
use perfpipe::{
    Outcome, Rows, Usage, before_dying, check_inputs, divert_warnings, read_stacks, signals,
};
use perfpipe_analysis::keys;
use perfpipe_formats::Input;
use perfpipe_render::Shape;
use perfpipe_table::Projection;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{ADDRESS, DSO_OFFSET, DSO_PATH, SYM};
use perfpipe_table::columns::{TableKind, table_kind};
use perfpipe_tui::{Feed, Options, Style, Terminal, view};

/// Browse a table in the terminal: a live top, call trees, a flame graph and listings. `?` lists the keys
#[derive(Parser)]
#[command(name = "pview", version)]
#[command(after_help = "Example: psample -g -- ./app | psym | pview")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// The keys to sum by [default: comm,dso,sym, or a report's own]
    #[arg(short, long, value_name = "KEY,...", visible_short_alias = 's', visible_alias = "sort")]
    keys: Vec<String>,
    /// The event to show first [default: the one with the most samples]
    #[arg(short, long)]
    event: Option<String>,
    /// Count only the samples of the last so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    window: Option<Duration>,
    /// The seconds between refreshes
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds, default_value = "1")]
    delay: Duration,
    /// Show offsets into functions
    #[arg(short = 'I', long)]
    offsets: bool,
    /// Show raw addresses; this wins over -I
    #[arg(short = 'A', long)]
    addresses: bool,
    /// Show each key's share together with what it called
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Show each key's own share alone
    #[arg(long)]
    no_children: bool,
    /// How to expand call chains, as words in any order: graph or fractal; a threshold, in percent
    /// of the line; caller or callee; function, address or srcline; branch
    #[arg(short = 'g', long, value_name = "SPEC")]
    call_graph: Option<GraphWords>,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    annotation: Annotation,
    #[command(flatten)]
    common: Common,
}

fn seconds(text: &str) -> Result<Duration> {
    let duration = flags::duration(text, Duration::from_secs(1))?;
    ensure!(duration >= Duration::from_millis(10), "expected a time of at least 10ms");
    Ok(duration)
}

impl Flags {
    fn options(&self, settings: &Settings, is_piped: bool) -> Result<Options> {
        let keys: Vec<String> = words(&self.keys).map(str::to_owned).collect();
        let needs_perf = !keys.is_empty() || self.children;
        let style = match settings.style {
            flags::Style::Pmcstat if !needs_perf => Style::Pmcstat,
            _ => Style::Perf,
        };
        ensure!(
            !needs_perf || self.appearance.style != Some(flags::Style::Pmcstat),
            Usage("pmcstat's style has its own keys and no children; drop one of the flags".into())
        );
        Ok(Options {
            keys,
            event: self.event.clone(),
            style,
            children: (self.children || self.no_children).then_some(self.children),
            offsets: self.offsets,
            addresses: self.addresses,
            shown: self.appearance.shown(),
            window: self.window,
            delay: self.delay,
            percent_limit: settings.percent_limit,
            graph: settings.graph.clone(),
            look: settings.text_look(true),
            is_piped,
        })
    }
}

fn read(inputs: &[Input], settings: &Settings, feed: &Feed) -> Result<Outcome> {
    // As from a pipe, so that no line of progress is drawn.
    let rows = Rows::open(inputs, Projection::all(), true)?;
    if table_kind(rows.columns()) != TableKind::Diff {
        rows.check_weights()?;
    }
    settings.check_branches(rows.columns())?;
    let asked = &settings.asked_graph;
    let is_tree = matches!(asked.shape, Shape::Graph | Shape::Fractal);
    if !is_tree || asked.print_limit.is_some() || !asked.values.is_empty() {
        log::warn!(
            "flat, folded, none, values and a print limit in -g are for `prender`; here v changes the value"
        );
    }
    // The usual warning comes at the end, which a live stream does not have.
    let has = |name| keys::require(rows.columns(), name, "").is_ok();
    let mut may_await_psym = has(DSO_PATH) && has(DSO_OFFSET) && !has(ADDRESS);
    feed.open(rows.columns());
    read_stacks(rows, false, |batch: &RecordBatch| {
        let names = batch.column_by_name(SYM);
        if may_await_psym && names.map_or(batch.num_rows(), |it| it.logical_null_count()) > 0 {
            log::warn!("the frames have no names yet; put `psym` before this stage");
            may_await_psym = false;
        }
        feed.add(batch);
        Ok(())
    })
}

fn browse(flags: &Flags) -> Result<Outcome> {
    let ways_out = "there is no terminal to draw on; use `prender` for text, SVG or HTML";
    let terminal = Terminal::find().ok_or_else(|| Usage(ways_out.to_owned()))?;
    let inputs = flags.tables.inputs();
    let is_piped = check_inputs(&inputs, None)?;
    let settings = Settings::load(&flags.appearance, flags.call_graph.as_ref(), &flags.common)?;
    let options = flags.options(&settings, is_piped)?;
    // It stays whole if the user quits first.
    let outcome = Arc::new(Mutex::new(Outcome::Complete));
    let reported = Arc::clone(&outcome);
    let read = move |feed: &Feed| {
        let warner = feed.clone();
        divert_warnings(Some(Box::new(move |text| warner.warn(text))));
        let outcome = read(&inputs, &settings, feed)?;
        let is_whole = matches!(outcome, Outcome::Complete);
        *reported.lock().expect("nothing panics while it is held") = outcome;
        Ok(is_whole)
    };
    let on_screen = |restore| {
        signals::stand_down();
        before_dying(restore);
    };
    let ending = view(terminal, options, flags.annotation.annotator()?, read, on_screen)?;
    divert_warnings(None);
    ending.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if let Some(signal) = ending.signal {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    let mut outcome = outcome.lock().expect("nothing panics while it is held");
    Ok(std::mem::replace(&mut outcome, Outcome::Complete))
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pview", &flags.common, || browse(&flags))
}
