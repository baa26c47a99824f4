//! Samples a command, running tasks or the whole system.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, FromArgMatches, Parser, value_parser};
use perfpipe_counters::{Branches, CallGraph, Catalog, Group, Rate};
use perfpipe_pipeline::stages::{Print, Sample};
use perfpipe_pipeline::{Destination, Pipeline, Usage};
use perfpipe_replay::WaitMode;
use perfpipe_sample::{
    CommandStdio, Config, DEFAULT_HEAP_INTERVAL, Others, Plan, Rotation, Target,
};
use perfpipe_table::columns::{LATENCY, LIFETIME, PARALLELISM, PPID, SIZE, TRACE_PREFIX};

use crate::flags::{self, Common, TableDestination, Targets, events};

/// Sample a command, running tasks or the whole system, and write a table of samples
#[derive(Parser)]
#[command(name = "psample", version)]
#[command(after_help = "Example: psample -g -- make | psym | pagg -k dso,sym | prender")]
pub struct Flags {
    /// The events to sample, as perf names them: cycles:u, LLC-load-misses, sched:sched_switch,
    /// mem:0x404018:w, ./app:main [default: cycles, or cpu-clock without hardware counters]
    #[arg(short, long, value_name = "EVENT,...")]
    event: Vec<String>,
    /// Sample the tracepoints of the -e before it only where this holds, such as 'id == 1'
    #[arg(long, value_name = "TEST")]
    filter: Vec<String>,
    /// Samples per second, or `max`; a rate above the kernel's limit is lowered [default: 3917, but every hit of a tracepoint, probe or breakpoint,
    /// and with -d every page fault]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    freq: Option<u64>,
    /// Take a sample every N events, in place of a frequency
    #[arg(short, long, value_name = "N", conflicts_with = "freq")]
    #[arg(value_parser = value_parser!(u64).range(1..=i64::MAX as u64))]
    count: Option<u64>,
    /// Record stacks, by the best means for each frame
    #[arg(short = 'g')]
    stacks: bool,
    /// Record stacks by `auto`, as -g does, or only by `fp`, `lbr`, or `dwarf[,SIZE]`, which unwinds SIZE bytes [default SIZE: 16384]
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraph>,
    /// Leave Python, Java, .NET and Node alone, and give only their native frames
    #[arg(long)]
    no_runtimes: bool,
    /// Record the address that each sample touched, and from hardware its cost and source
    #[arg(short, long)]
    data: bool,
    /// Record the cost of each sample, as -d does too
    #[arg(short = 'W', long)]
    weight: bool,
    /// Record the last taken branches with each sample
    #[arg(short, long)]
    branch_any: bool,
    /// Record only these branches, such as any_call,u
    #[arg(short = 'j', long, value_name = "KIND,...", conflicts_with = "branch_any")]
    branch_filter: Option<Branches>,
    /// Give a row for each wait of a thread, with its stack and length
    #[arg(long)]
    off_cpu: bool,
    /// Give running and waiting time as one event, which adds up to each thread's lifetime
    #[arg(long, conflicts_with = "off_cpu")]
    wall: bool,
    /// Say which thread and stack ended each wait; implies --off-cpu without --wall
    #[arg(long)]
    wakers: bool,
    /// Sample the command's allocations with their stacks, one in this many bytes on average [default: 256K]
    #[arg(long, value_name = "BYTES", num_args = 0..=1, require_equals = true, value_parser = bytes)]
    #[arg(conflicts_with_all = ["off_cpu", "wall", "wakers", "latency", "delay", "num_threads"])]
    heap: Option<Option<u64>>,
    /// Add `parallelism`, the number of threads that were running, and `latency`, a sample's share of elapsed time
    #[arg(long)]
    latency: bool,
    /// Add `cmdline`, the arguments of each process, which can hold secrets, and `ppid`
    #[arg(long)]
    cmdline: bool,
    #[command(flatten)]
    targets: Targets,
    /// Wait this many milliseconds before sampling
    #[arg(short = 'D', long, value_name = "MS")]
    #[arg(value_parser = |text: &str| flags::duration(text, Duration::from_millis(1)))]
    delay: Option<Duration>,
    /// Stop after sampling for this many seconds. A command that still runs gets SIGTERM, with what it started
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = |text: &str| flags::duration(text, Duration::from_secs(1)))]
    duration: Option<Duration>,
    /// Add the column KEY, with VALUE in every row; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = flags::tag)]
    tag: Vec<(String, String)>,
    /// Finish a file this often, in the folder that -o names
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    rotate: Option<Duration>,
    /// Keep no copies of the sampled files for later stages
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// How many threads empty the rings, and how many more make rows [default: one for 48 CPUs, or for 12 with -g or DWARF]
    #[arg(long, value_name = "N", conflicts_with_all = ["off_cpu", "wall", "wakers", "latency"])]
    num_threads: Option<std::num::NonZero<usize>>,
    /// Show the events that can be sampled here: all, those of a kind (hw, sw, cache, pmu, vendor,
    /// tracepoint), or those whose name contains the text or matches the glob
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    #[arg(conflicts_with_all = ["event", "dry_run", "command"])]
    list: Option<String>,
    /// Open nothing, and print the fields of each event's perf_event_attr as a line of JSON
    #[arg(long)]
    dry_run: bool,
    /// The command to run. Sampling ends with it and the work that it leaves running. Without -o,
    /// its standard output goes to standard error
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn frequency(text: &str) -> Result<u64> {
    let hertz = if text == "max" { Some(u64::MAX) } else { text.parse().ok() };
    hertz.filter(|&hertz| hertz > 0).context("expected a whole number above 0, or `max`")
}

fn bytes(text: &str) -> Result<u64> {
    let bytes = perfpipe_binary::parse_size(text).filter(|it| (1..=1 << 40).contains(it));
    bytes.context("expected a number of bytes above 0, such as 4096 or 64K")
}

fn interval(text: &str) -> Result<Duration> {
    let interval = flags::duration(text, Duration::from_secs(1))?;
    let is_possible = (Rotation::SHORTEST..=Rotation::LONGEST).contains(&interval);
    ensure!(is_possible, "expected a time from 100ms to a year");
    Ok(interval)
}

impl Flags {
    fn config(&self, catalog: &Catalog, matches: &ArgMatches) -> Result<Config> {
        let events = events::read(
            catalog,
            self.event.iter().map(|it| Some(it.as_str())),
            &self.filter,
            matches,
        )?;
        if let Some((key, _)) = self.tag.iter().find(|(key, _)| key.starts_with(TRACE_PREFIX)) {
            let clash = format!("`{key}` is named like a tracepoint's field; choose another key");
            ensure!(!events.iter().any(Group::has_tracepoint), Usage(clash));
        }
        let waiting = WaitMode::of_flags([self.off_cpu, self.wall, self.wakers]);
        let has_ppid =
            waiting.is_some() || self.cmdline || self.targets.others() != Others::default();
        let own = [
            (self.heap.is_some(), &[SIZE, LIFETIME][..]),
            (self.latency, &[LATENCY, PARALLELISM]),
            (has_ppid, &[PPID]),
        ];
        flags::check_tags(
            &self.tag,
            &Vec::from_iter(own.iter().filter(|it| it.0).map(|it| it.1)).concat(),
        )?;
        let target = self.targets.target(&self.command)?;
        let launch = "--heap must start the program itself; give the command after `--`, and no other target";
        ensure!(self.heap.is_none() || target == Target::Command, Usage(launch.to_owned()));
        let rate = self.count.map(Rate::Period).or(self.freq.map(Rate::Frequency));
        Ok(Config {
            events,
            rate,
            data: self.data,
            weight: self.weight,
            branches: self.branch_filter.or(self.branch_any.then_some(Branches::ANY)),
            waiting,
            longest_open_wait: None,
            latency: self.latency,
            heap_interval: self.heap.map(|bytes| bytes.unwrap_or(DEFAULT_HEAP_INTERVAL)),
            cmdline: self.cmdline,
            others: self.targets.others(),
            call_graph: self.call_graph.or(self.stacks.then_some(CallGraph::AUTO)),
            target,
            cpus: self.targets.cpu.clone(),
            command: self.command.clone(),
            stdio: CommandStdio::StdoutToStderr,
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            tags: self.tag.clone(),
            no_runtimes: self.no_runtimes,
            cache: !self.no_buildid_cache,
            threads: self.num_threads.map(Into::into),
        })
    }
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let print = |lines| Pipeline::new(Vec::new(), Print(lines), Destination::default());
    let catalog = Catalog::default();
    if let Some(pattern) = &flags.list {
        return events::list(&catalog, pattern).map(print);
    }
    let config = flags.config(&catalog, matches)?;
    let plan = Plan::new(&config, &catalog).map_err(events::as_usage)?;
    if flags.dry_run {
        return events::dry_run(&config, &plan).map(print);
    }
    let stage = Sample { config, plan, rotate: flags.rotate };
    Ok(Pipeline::new(Vec::new(), stage, flags.destination.into()))
}
