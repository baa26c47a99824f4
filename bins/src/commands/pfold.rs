//! Writes folded stacks.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Parser, ValueEnum};
use perfpipe_analysis::Marks;
use perfpipe_pipeline::stages::Fold;
use perfpipe_pipeline::{Destination, Pipeline};

use crate::flags::{Common, Tables, words};

/// Write folded stacks, `root;...;leaf VALUE`, for flamegraph.pl, inferno and speedscope
#[derive(Parser)]
#[command(name = "pfold", version)]
#[command(after_help = "Example: pimport perf.data | psym | pfold | flamegraph.pl > flame.svg")]
pub struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// The event to fold; needed when there are several. `cycles` will do for `cycles:u`
    #[arg(short, long)]
    event: Option<String>,
    /// What ends each line
    #[arg(long, value_enum, default_value_t)]
    value: Value,
    /// The keys whose values become the root frames; '' for none [default: comm, if known]
    #[arg(short, long, value_name = "KEY,...")]
    keys: Vec<String>,
    /// Mark kernel frames with _[k]
    #[arg(long)]
    kernel: bool,
    /// Mark JIT frames with _[j]
    #[arg(long)]
    jit: bool,
    /// Mark inlined frames with _[i]
    #[arg(long)]
    inline: bool,
    /// Add all three marks
    #[arg(long)]
    all: bool,
    /// Drop template arguments and parameters from C++ and Rust names
    #[arg(long)]
    short_names: bool,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Value {
    #[default]
    Period,
    Count,
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let [kernel, jit, inlined] = [flags.kernel, flags.jit, flags.inline].map(|it| it || flags.all);
    let stage = Fold {
        keys: (!flags.keys.is_empty()).then(|| words(&flags.keys)),
        event: flags.event,
        marks: Marks { kernel, jit, inlined },
        short_names: flags.short_names,
        value: match flags.value {
            Value::Period => |weight| weight.period,
            Value::Count => |weight| weight.count,
        },
    };
    let destination = Destination { path: flags.output, ..Destination::default() };
    Ok(Pipeline::new(flags.tables.inputs(), stage, destination))
}
