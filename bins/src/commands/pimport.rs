//! Reads recordings that other tools made.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_formats::Input;
use perfpipe_interop::Reading;
use perfpipe_pipeline::Pipeline;
use perfpipe_pipeline::stages::Import;
use perfpipe_replay::WaitMode;

use crate::flags::{Common, Objects, TableDestination};

/// Read another profiler's file, and write a table of samples
#[derive(Parser)]
#[command(name = "pimport", version)]
#[command(after_help = "Example: pimport perf.data | psym | pagg -k dso,sym | prender")]
pub struct Flags {
    /// perf.data, `perf script` text, folded stacks, pprof, .cpuprofile, speedscope's JSON, or the output of DTrace, bpftrace, bcc, `pmcstat -G` or simpleperf; or folders from `perf record --threads` [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Skip the call chains, which is faster
    #[arg(long)]
    no_stacks: bool,
    /// Turn the context switches of a perf.data into a row for each wait
    #[arg(long, conflicts_with = "wall")]
    off_cpu: bool,
    /// Like --off-cpu, in one event with the running time
    #[arg(long)]
    wall: bool,
    /// Say which thread and stack ended each wait, from sched:sched_waking; implies --off-cpu without --wall
    #[arg(long)]
    wakers: bool,
    /// Add `parallelism` and `latency`, from perf's records of context switches
    #[arg(long)]
    latency: bool,
    /// Keep the data addresses that perf takes along with DWARF stacks, whatever the event
    #[arg(short, long)]
    data: bool,
    /// Read two counts on each line, as the events `before` and `after`
    #[arg(long, help_heading = "Folded stacks")]
    two_counts: bool,
    /// Take the first frame of each line for the thread's name
    #[arg(long, help_heading = "Folded stacks")]
    comm_root: bool,
    #[command(flatten)]
    objects: Objects,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let Flags { two_counts, comm_root, .. } = flags;
    let stage = Import {
        reading: Reading { stacks: !flags.no_stacks, two_counts, comm_root, ..Reading::default() },
        waiting: WaitMode::of_flags([flags.off_cpu, flags.wall, flags.wakers]),
        latency: flags.latency,
        all_data: flags.data,
        search: flags.objects.search()?,
    };
    Ok(Pipeline::new(Input::from_args(&flags.files), stage, flags.destination.into()))
}
