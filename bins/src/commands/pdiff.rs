//! Compares two profiles, or two sets of runs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_analysis::Comparison;
use perfpipe_formats::Input;
use perfpipe_pipeline::Pipeline;
use perfpipe_pipeline::stages::Compare;

use crate::flags::{Common, TableDestination, words};

/// Compare two profiles by name, and write a row per key, greatest change first
#[derive(Parser)]
#[command(name = "pdiff", version)]
#[command(after_help = "Example: pdiff -k sym --fail-above 5 before/ after/ | prender")]
pub struct Flags {
    /// A table, or a folder with a table for each run
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// The keys to match rows by [default: dso,sym, but app_sym,state for waits and none for counts]
    #[arg(short, long, visible_short_alias = 's', visible_alias = "sort")]
    #[arg(value_name = "KEY,...")]
    keys: Vec<String>,
    /// Compare each key together with what it called
    #[arg(long)]
    children: bool,
    /// Keep a row for each stack, for a differential flame graph
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// Compare shares of each run, in place of periods
    #[arg(long)]
    normalize: bool,
    /// Divide each run by its work: the count of this event, or else the run's one value of this column
    #[arg(long, value_name = "NAME", conflicts_with = "normalize")]
    per: Option<String>,
    /// Exit with 1 if the total or a row grows, beyond the noise between runs, by more than this
    /// percentage of the total before
    #[arg(long, value_name = "POINTS", value_parser = points)]
    fail_above: Option<f64>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn points(text: &str) -> Result<f64> {
    let points = text.trim_end_matches('%').parse::<f64>().ok().filter(|&points| points >= 0.0);
    points.context("expected a number that is not negative")
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let comparison = Comparison {
        keys: words(&flags.keys),
        children: flags.children,
        stacks: flags.call_graph,
        normalize: flags.normalize,
        per: flags.per,
        is_of_counts: false,
    };
    let stage = Compare { comparison, fail_above: flags.fail_above };
    Ok(Pipeline::new(
        Input::from_args(&[flags.before, flags.after]),
        stage,
        flags.destination.into(),
    ))
}
