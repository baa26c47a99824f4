//! Sums samples by key.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_pipeline::Pipeline;
use perfpipe_pipeline::stages::Aggregate;
use perfpipe_table::columns::DERIVED_COLUMNS;

use crate::flags::{self, Common, TableDestination, Tables, words};

/// Sum the weights of a table by key, and write a report: a row per event and key, heaviest first
#[derive(Parser)]
#[command(name = "pagg", version)]
#[command(after_help = "Example: psym samples.arrow | pagg -k dso,sym --children | prender")]
pub struct Flags {
    #[command(flatten)]
    tables: Tables,
    #[arg(short, long, visible_short_alias = 's', visible_alias = "sort", help = keys_help())]
    #[arg(value_name = "KEY,...")]
    keys: Vec<String>,
    /// Also credit each key with the samples of what it called
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Credit each key with its own samples alone, as is the default
    #[arg(long, overrides_with = "children")]
    no_children: bool,
    /// Keep the stacks and branches, in a row per key and distinct stack
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// Count the distinct values of KEY, other than null, in the column distinct_KEY; can be repeated
    #[arg(long, value_name = "KEY")]
    distinct: Vec<String>,
    /// Sum this column, such as weight or trace_bytes_alloc, in place of the periods
    #[arg(long, value_name = "COLUMN")]
    weigh_by: Option<String>,
    /// The length of the intervals of the key `time`; a bare number is in nanoseconds
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = quantum)]
    time_quantum: i64,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn keys_help() -> String {
    let derived: Vec<&str> = DERIVED_COLUMNS.iter().map(|column| column.name).collect();
    format!(
        "Any columns, or these derived ones: {}; '' for none [default: comm,dso,sym, and for waits app_sym,state]",
        derived.join(", ")
    )
}

fn quantum(text: &str) -> Result<i64> {
    let nanoseconds = flags::duration(text, Duration::from_nanos(1))?.as_nanos().try_into();
    nanoseconds.ok().filter(|&it| it > 0).context("expected a time from 1ns to 292 years")
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let stage = Aggregate {
        keys: (!flags.keys.is_empty()).then(|| words(&flags.keys)),
        children: flags.children,
        stacks: flags.call_graph,
        distinct: words(&flags.distinct),
        weigh_by: flags.weigh_by,
        time_quantum: flags.time_quantum,
    };
    Ok(Pipeline::new(flags.tables.inputs(), stage, flags.destination.into()))
}
