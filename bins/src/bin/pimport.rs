//! Reads recordings that other tools made.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use perfpipe::flags::{Common, Objects, TableDestination};
use perfpipe::{Outcome, Progress, Sink, TableOutput, check_inputs};
use perfpipe_record::{Import, PerfData};
use perfpipe_table::Input;

/// Read perf.data, and write a table of samples
#[derive(Parser)]
#[command(name = "pimport", version)]
#[command(after_help = "Example: pimport perf.data | psym | pagg -k dso,sym | prender")]
struct Flags {
    /// Recordings, or folders from `perf record --threads` [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Skip the call chains, which is faster
    #[arg(long)]
    no_stacks: bool,
    #[command(flatten)]
    objects: Objects,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn open(input: &Input) -> Result<PerfData> {
    PerfData::open(input).with_context(|| input.to_string())
}

fn import(
    flags: &Flags,
    inputs: &[Input],
    is_piped: bool,
    output: &mut TableOutput,
) -> Result<Outcome> {
    // All are opened first, because one with stacks gives the whole table that column. A file is
    // opened again in its turn: there can be more than a process may keep open.
    let (mut stacks, mut opened) = (false, Vec::new());
    for input in inputs {
        let data = open(input)?;
        stacks |= data.has_stacks() && !flags.no_stacks;
        opened.push((is_piped || opened.is_empty()).then_some(data));
    }
    let import = Import { stacks, search: flags.objects.search()? };
    let progress = Progress::new("samples imported", !is_piped);
    let (mut rows, mut cut) = (0, Vec::new());
    for (input, data) in inputs.iter().zip(opened) {
        let imported = data.map_or_else(|| open(input), Ok)?.import(&import, |batch| {
            rows += batch.num_rows() as u64;
            progress.set(rows);
            output.write(&batch)
        });
        let imported = imported.with_context(|| input.to_string())?;
        let (samples, unreadable) = (imported.totals.samples, imported.totals.unreadable);
        ensure!(
            unreadable == 0,
            "{input}: {unreadable} records are damaged, so the result is partial, with {samples} \
             samples; record it again"
        );
        if imported.cut {
            cut.push(input.clone());
        } else if samples == 0 {
            log::warn!("{input} holds no samples");
        }
    }
    Ok(if cut.is_empty() { Outcome::Whole } else { Outcome::Partial(cut) })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pimport", &flags.common, || {
        let inputs = Input::from_args(&flags.files);
        let is_piped = check_inputs(&inputs, flags.destination.output.as_deref())?;
        TableOutput::open(&flags.destination)?.fill(|it| import(&flags, &inputs, is_piped, it))
    })
}
