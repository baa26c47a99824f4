//! Shows a table on the terminal's screen, while it is still arriving.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_pipeline::stages::{self, ScreenHooks, Settings, View};
use perfpipe_pipeline::{Destination, Pipeline, Usage};
use perfpipe_tui::{Options, Style, Terminal};

use crate::flags::annotation::Annotation;
use crate::flags::{self, Appearance, Common, GraphWords, Tables, defaults, words};
use crate::harness::{memory, messages, signals};

/// Browse a table in the terminal: a live top, call trees, a flame graph and listings. `?` lists the keys
#[derive(Parser)]
#[command(name = "pview", version)]
#[command(after_help = "Example: psample -g -- ./app | psym | pview")]
pub struct Flags {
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
    fn options(&self, settings: &Settings) -> Result<Options> {
        let keys = words(&self.keys);
        let needs_perf = !keys.is_empty() || self.children;
        let style = match settings.style {
            stages::Style::Pmcstat if !needs_perf => Style::Pmcstat,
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
            is_piped: false,
        })
    }
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let ways_out = "there is no terminal to draw on; use `prender` for text, SVG or HTML";
    let terminal = Terminal::find().ok_or_else(|| Usage(ways_out.to_owned()))?;
    let settings = defaults::settings(&flags.appearance, flags.call_graph.as_ref(), &flags.common)?;
    let hooks = ScreenHooks {
        divert_warnings: messages::divert_warnings,
        on_screen: |restore| {
            signals::stand_down();
            memory::before_dying(restore);
        },
    };
    let (options, annotator) = (flags.options(&settings)?, flags.annotation.annotator()?);
    let stage = View { terminal, options, settings, annotator, hooks };
    Ok(Pipeline::new(flags.tables.inputs(), stage, Destination::default()))
}
