//! Counts the events of a command, running tasks or the whole system.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgAction, ArgMatches, FromArgMatches, Parser, value_parser};
use perfpipe_counters::Catalog;
use perfpipe_pipeline::stages::Count;
use perfpipe_pipeline::{Pipeline, Usage};
use perfpipe_sample::{Config, Repetition};
use perfpipe_table::columns::RUN;
use perfpipe_table::counts::MEASURED_BY_PSTAT;

use crate::flags::{self, Common, TableDestination, Targets, events};

const USUAL: &str = "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

/// What each `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// Count the events of a command, running tasks or the whole system, and write a row for each event and run
#[derive(Parser)]
#[command(name = "pstat", version)]
#[command(after_help = "Example: pstat -r 5 -- ./app | prender")]
pub struct Flags {
    /// The events to count, as for psample [default: those of perf stat]
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// Count the tracepoints of the -e before it only where this holds, such as 'id == 1'
    #[arg(long, value_name = "TEST")]
    filter: Vec<String>,
    /// Also count loads and misses of the data caches; -dd adds the instruction cache and the TLBs
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,
    /// Count no events, and only measure time and memory
    #[arg(long, conflicts_with_all = ["event", "detailed"])]
    null: bool,
    /// Run the command this many times
    #[arg(short, long, value_name = "RUNS", default_value_t = 1, value_parser = value_parser!(i32).range(1..))]
    repeat: i32,
    /// Give the counts of every this many milliseconds, as they pass
    #[arg(short = 'I', long, value_name = "MS", conflicts_with = "repeat", value_parser = interval)]
    interval_print: Option<Duration>,
    #[command(flatten)]
    targets: Targets,
    /// Wait this many milliseconds before counting
    #[arg(short = 'D', long, value_name = "MS")]
    #[arg(value_parser = |text: &str| flags::duration(text, Duration::from_millis(1)))]
    delay: Option<Duration>,
    /// Stop after counting for this many seconds
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = |text: &str| flags::duration(text, Duration::from_secs(1)))]
    duration: Option<Duration>,
    /// Add the column KEY, with VALUE in every row; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = flags::tag)]
    tag: Vec<(String, String)>,
    /// The command to run. Counting ends with it. Without -o, its standard output goes to standard error
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = flags::duration(text, Duration::from_millis(1))?;
    ensure!(interval >= Duration::from_millis(1), "expected at least a millisecond");
    Ok(interval)
}

/// Without the events that always have rows.
fn counter_events(list: &str) -> String {
    Vec::from_iter(list.split(',').filter(|it| !MEASURED_BY_PSTAT.contains(it))).join(",")
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let (flags, catalog) = (Flags::from_arg_matches(matches)?, Catalog::default());
    let lists = Vec::from_iter(
        flags
            .event
            .iter()
            .map(|it| Some(counter_events(it)).filter(|rest| !rest.is_empty() || it.is_empty())),
    );
    let mut events =
        events::read(&catalog, lists.iter().map(Option::as_deref), &flags.filter, matches)?;
    let usual = (flags.event.is_empty() && !flags.null).then_some(USUAL);
    for list in usual.into_iter().chain(DETAILS.into_iter().take(flags.detailed.into())) {
        events.extend(catalog.parse(list)?);
    }
    let has_end = !flags.command.is_empty() || flags.duration.is_some();
    ensure!(
        flags.repeat == 1 || has_end,
        Usage("-r repeats a command; give it after `--`".to_owned())
    );
    flags::check_tags(&flags.tag, &[RUN])?;
    let config = Config {
        events,
        target: flags.targets.target(&flags.command)?,
        others: flags.targets.others(),
        cpus: flags.targets.cpu,
        command: flags.command,
        delay: flags.delay.unwrap_or_default(),
        duration: flags.duration,
        tags: flags.tag,
        ..Config::default()
    };
    let repetition = Repetition { runs: flags.repeat, interval: flags.interval_print };
    Ok(Pipeline::new(Vec::new(), Count { config, repetition }, flags.destination.into()))
}
