//! Reads recordings that other tools made.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use perfpipe::flags::{Common, Objects, TableDestination};
use perfpipe::{Outcome, Progress, TableOutput, check_inputs};
use perfpipe_formats::{Input, seekable};
use perfpipe_interop::{Foreign, Layout, Reading};
use perfpipe_perf::PerfData;
use perfpipe_render::counted;
use perfpipe_replay::{Import, OptionalColumns, Totals, WaitMode, optional_columns};
use perfpipe_table::{RecordBatch, batch_of, named_columns, with_columns};

/// Read perf.data, `perf script` text, folded stacks or pprof, and write a table of samples
#[derive(Parser)]
#[command(name = "pimport", version)]
#[command(after_help = "Example: pimport perf.data | psym | pagg -k dso,sym | prender")]
struct Flags {
    /// Profiles in any of these formats, or folders from `perf record --threads` [default: standard input]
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

enum Source {
    PerfData(Box<PerfData>),
    Foreign(Foreign),
}

fn open(input: &Input, reading: Reading) -> Result<Source> {
    let open = || {
        if let Input::Path(path) = input
            && path.is_dir()
        {
            return Ok(Source::PerfData(PerfData::open_folder(path)?.into()));
        }
        let (head, rest) = input.open(PerfData::HEAD)?;
        anyhow::Ok(match PerfData::is_head(&head) {
            true => Source::PerfData(PerfData::open(input.path(), head, rest, seekable)?.into()),
            false => Source::Foreign(Foreign::open(input.to_string(), head, rest, reading)?),
        })
    };
    open().with_context(|| input.to_string())
}

/// The batch in the columns that all inputs have together.
fn fit(
    batch: &RecordBatch,
    layout: &Layout,
    columns: &OptionalColumns,
    is_perf_data: bool,
) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let nulls = columns.nulls(rows);
    let (further, common): (Vec<_>, Vec<_>) = named_columns(batch)
        .partition(|(name, _)| is_perf_data && nulls.column_by_name(name).is_some());
    let common = layout.fit(&batch_of(rows, common))?;
    let missing = named_columns(&nulls).filter(|(name, _)| common.column_by_name(name).is_none());
    Ok(with_columns(&common, missing.chain(further)))
}

fn warn_of_unplaced_waits(input: &Input, Totals { waits, waits_without_stack, .. }: Totals) {
    // A few are always those that began before the recording.
    if waits_without_stack > waits / 2 {
        log::warn!(
            "{input}: no stack for {waits_without_stack} of {}; for stacks, record as root with \
             `-e context-switches/period=1/ -g` too",
            counted(waits as i64, "wait")
        );
    }
}

fn import(
    flags: &Flags,
    inputs: &[Input],
    is_piped: bool,
    write: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<Outcome> {
    // All are opened first, because each gives the whole table its columns. A file is opened again
    // in its turn: there can be more than a process may keep open.
    let (mut stacks, mut layout, mut opened) = (false, Layout::default(), Vec::new());
    let waiting =
        flags.wall.then_some(WaitMode::Wall).or(flags.off_cpu.then_some(WaitMode::OffCpu));
    let mut columns = OptionalColumns::default();
    let Flags { two_counts, comm_root, .. } = *flags;
    let mut reading =
        Reading { stacks: !flags.no_stacks, two_counts, comm_root, decimal_places: 0 };
    for input in inputs {
        let source = open(input, reading)?;
        match &source {
            Source::PerfData(data) => {
                stacks |= data.has_stacks();
                columns.merge(
                    &optional_columns(data, waiting, flags.data)
                        .with_context(|| input.to_string())?,
                );
            }
            Source::Foreign(_) if waiting.is_some() => {
                bail!("{input}: only a perf.data from `perf record --switch-events` shows waits")
            }
            Source::Foreign(foreign) => {
                stacks = true;
                layout.add(&foreign.columns());
                reading.decimal_places = reading.decimal_places.max(foreign.decimal_places());
            }
        }
        opened.push((is_piped || opened.is_empty()).then_some(source));
    }
    stacks &= !flags.no_stacks;
    let import = Import { stacks, search: flags.objects.search()?, waiting, columns };
    let progress = Progress::new("samples imported", !is_piped);
    let (mut rows, mut cut) = (0, Vec::new());
    for (input, source) in inputs.iter().zip(opened) {
        let source = source.map_or_else(|| open(input, reading), Ok)?;
        let (before, is_perf_data) = (rows, matches!(source, Source::PerfData(_)));
        let emit = |batch: RecordBatch| {
            rows += batch.num_rows() as u64;
            progress.set(rows);
            match inputs.len() {
                1 => write(batch),
                _ => write(fit(&batch, &layout, &import.columns, is_perf_data)?),
            }
        };
        let (is_cut, is_empty) = match source {
            Source::PerfData(data) => {
                let imported = import.run(*data, emit).with_context(|| input.to_string())?;
                let (samples, unreadable) = (imported.totals.samples, imported.totals.unreadable);
                ensure!(
                    unreadable == 0,
                    "{input}: it has {}, so the result is partial, with {}; record it again",
                    counted(unreadable as i64, "damaged record"),
                    counted(samples as i64, "sample")
                );
                warn_of_unplaced_waits(input, imported.totals);
                (imported.is_truncated, samples == 0)
            }
            Source::Foreign(foreign) => {
                foreign.import(reading, emit).with_context(|| input.to_string())?;
                (false, rows == before)
            }
        };
        if is_cut {
            cut.push(input.clone());
        } else if is_empty {
            log::warn!("{input} holds no samples");
        }
    }
    Ok(if cut.is_empty() { Outcome::Complete } else { Outcome::Partial(cut) })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pimport", &flags.common, || {
        let inputs = Input::from_args(&flags.files);
        let is_piped = check_inputs(&inputs, flags.destination.output.as_deref())?;
        TableOutput::open(&flags.destination)?
            .fill_ahead(|it| import(&flags, &inputs, is_piped, it))
    })
}
