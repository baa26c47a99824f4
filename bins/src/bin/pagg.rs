//! Sums samples by key.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use perfpipe::flags::{self, Common, TableDestination, Tables, words};
use perfpipe::{Outcome, Rows, Sink, TableOutput, check_inputs, common_clock, read_stacks};
use perfpipe_analysis::{Aggregation, CommonClock, Histogram, keys};
use perfpipe_table::Projection;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{BRANCHES, CALLER, DERIVED_COLUMNS, STACK, STACK_COLUMNS, TIME};

/// Sum the weights of a table by key, and write a report: a row per event and key, heaviest first
#[derive(Parser)]
#[command(name = "pagg", version)]
#[command(after_help = "Example: psym samples.arrow | pagg -k dso,sym --children | prender")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    #[arg(short, long, visible_short_alias = 's', visible_alias = "sort", help = keys_help())]
    #[arg(value_name = "KEY,...", default_value = "comm,dso,sym")]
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
    /// Count the distinct values of KEY in the column distinct_KEY; can be repeated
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
    format!("Any columns, or these derived ones: {}", derived.join(", "))
}

fn quantum(text: &str) -> Result<i64> {
    let nanoseconds = flags::duration(text, Duration::from_nanos(1))?.as_nanos().try_into();
    nanoseconds.ok().filter(|&it| it > 0).context("expected a time from 1ns to 292 years")
}

fn aggregate(flags: &Flags) -> Result<Outcome> {
    let inputs = flags.tables.inputs();
    let is_piped = check_inputs(&inputs, flags.destination.output.as_deref())?;
    let stack_flag = [(flags.children, "--children"), (flags.call_graph, "-g")];
    let stack_flag = stack_flag.into_iter().find_map(|(is_given, name)| is_given.then_some(name));
    let named =
        || words(&flags.keys).chain(words(&flags.distinct)).chain(flags.weigh_by.as_deref());
    let reads_stacks = stack_flag.is_some() || named().any(keys::needs_stacks);
    let has_time = named().any(|key| keys::proper_name(key) == TIME);
    let stack_columns = STACK_COLUMNS.into_iter().filter(|_| reads_stacks);
    let branches = flags.call_graph.then_some(BRANCHES);
    let wanted = keys::columns_for(named().chain(stack_columns).chain(branches));
    let wanted = if flags.call_graph {
        Projection::columns(wanted)
    } else {
        Projection::columns_and_fields(wanted)
    };

    TableOutput::open(&flags.destination)?.fill(|output| {
        let rows = Rows::open(&inputs, wanted, is_piped)?;
        let aggregation = Aggregation {
            keys: keys::with_companions(
                keys::resolve(words(&flags.keys), rows.columns())?,
                rows.columns(),
            ),
            children: flags.children,
            stacks: flags.call_graph,
            distinct: keys::resolve(words(&flags.distinct), rows.columns())?,
            time_quantum: Some(flags.time_quantum),
            clock: if has_time { common_clock(&inputs)? } else { CommonClock::default() },
            weigh_by: keys::resolve(flags.weigh_by.as_deref(), rows.columns())?.pop(),
        };
        let keeps_branches = !flags.children && rows.columns().iter().any(|it| it == BRANCHES);
        let stack_flag = stack_flag.filter(|_| !keeps_branches);
        stack_flag.map_or(Ok(()), |flag| keys::require(rows.columns(), STACK, flag))?;
        let all_keys = || aggregation.keys.iter().chain(&aggregation.distinct);
        let needs_names = all_keys().any(|key| keys::needs_psym(key));
        rows.check_weights()?;
        let mut histogram = Histogram::new(&aggregation)?;
        // The last stage to see the stacks says what is wrong with their callers.
        let has_callers = all_keys().any(|key| key == CALLER);
        let ends_stacks = (flags.children || has_callers) && !flags.call_graph;
        let read = if ends_stacks { read_stacks } else { Rows::read };
        let outcome = read(rows, needs_names, |batch: &RecordBatch| histogram.add(batch))?;
        histogram.finish(|batch| output.write(&batch))?;
        Ok(outcome)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pagg", &flags.common, || aggregate(&flags))
}
