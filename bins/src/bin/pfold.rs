//! Writes folded stacks.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use perfpipe::flags::{Common, Tables, words};
use perfpipe::{Outcome, Rows, Sink, TextOutput, check_inputs, fold, warn_of_losses};
use perfpipe_analysis::{Folding, Marks, folded_columns, keys};
use perfpipe_table::Projection;
use perfpipe_table::columns::COMM;

/// Write folded stacks, `root;...;leaf VALUE`, for flamegraph.pl, inferno and speedscope
#[derive(Parser)]
#[command(name = "pfold", version)]
#[command(after_help = "Example: pimport perf.data | psym | pfold | flamegraph.pl > flame.svg")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// The event to fold; needed when there are several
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

fn write_folded(flags: &Flags) -> Result<Outcome> {
    let inputs = flags.tables.inputs();
    let is_piped = check_inputs(&inputs, flags.output.as_deref())?;
    TextOutput::open(flags.output.as_deref())?.fill(|output| {
        let wanted = folded_columns(words(&flags.keys).chain([COMM]));
        let rows = Rows::open(&inputs, Projection::columns_and_fields(wanted), is_piped)?;
        let keys = match flags.keys.as_slice() {
            [] => rows.columns().iter().filter(|column| *column == COMM).cloned().collect(),
            lists => keys::resolve(words(lists), rows.columns())?,
        };
        let [kernel, jit, inlined] =
            [flags.kernel, flags.jit, flags.inline].map(|it| it || flags.all);
        let folding = Folding {
            keys,
            skips_nulls: flags.keys.is_empty(),
            event: flags.event.clone(),
            as_text: Some(Marks { kernel, jit, inlined }),
            short_names: flags.short_names,
            ..Folding::default()
        };
        let (folded, outcome) = fold(rows, folding)?;
        warn_of_losses(folded.losses, folded.total().period);
        match flags.value {
            Value::Period => folded.write(output.writer(), |weight| weight.period)?,
            Value::Count => folded.write(output.writer(), |weight| weight.count)?,
        }
        Ok(outcome)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pfold", &flags.common, || write_folded(&flags))
}
