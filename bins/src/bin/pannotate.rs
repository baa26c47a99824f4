//! Turns samples into a table of instructions.

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use perfpipe::annotation::Annotation;
use perfpipe::flags::{Common, TableDestination, Tables};
use perfpipe::{Outcome, Progress, Rows, Sink, TableOutput, check_destination, check_inputs};
use perfpipe_analysis::keys::require;
use perfpipe_annotate::{Samples, Selection};
use perfpipe_formats::Input;
use perfpipe_table::Projection;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{ADDRESS, DSO_OFFSET, DSO_PATH};

/// List the instructions of the sampled functions, with their weights, source lines and loops
#[derive(Parser)]
#[command(name = "pannotate", version)]
#[command(after_help = "Example: psample -- ./app | psym | pannotate --top 3 | prender")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// List only this function, or those that it was inlined into; can be repeated
    #[arg(short, long, value_name = "NAME")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    symbol: Vec<String>,
    /// List only the N heaviest functions
    #[arg(long, value_name = "N")]
    top: Option<NonZero<usize>>,
    /// Read no samples, and list the functions of this executable or library
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "top"])]
    binary: Option<PathBuf>,
    #[command(flatten)]
    annotation: Annotation,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn read_samples(rows: Rows) -> Result<(Samples, Outcome)> {
    require(rows.columns(), DSO_PATH, "pannotate")?;
    if !rows.columns().iter().any(|column| column == ADDRESS) {
        require(rows.columns(), DSO_OFFSET, "pannotate")?;
    }
    rows.check_weights()?;
    let mut samples = Samples::default();
    let outcome = rows.read(false, |batch| samples.add(batch))?;
    Ok((samples, outcome))
}

fn annotate(flags: &Flags) -> Result<Outcome> {
    let inputs = if flags.binary.is_some() { Vec::new() } else { flags.tables.inputs() };
    let is_piped = check_inputs(&inputs, flags.destination.output.as_deref())?;
    let mut objects = flags.annotation.files();
    objects.extend(flags.binary.clone().map(Input::Path));
    check_destination(&objects, flags.destination.output.as_deref().into())?;
    let mut annotator = flags.annotation.annotator()?;
    let selection = Selection { symbols: flags.symbol.clone(), top: flags.top.map(NonZero::get) };
    TableOutput::open(&flags.destination)?.fill(|output| {
        let (progress, mut rows) = (Progress::new("rows listed", !is_piped), 0);
        let write = |batch: &RecordBatch| {
            rows += batch.num_rows() as u64;
            progress.set(rows);
            output.write(batch)
        };
        let (notices, outcome) = match &flags.binary {
            Some(path) => (annotator.annotate_file(path, &selection, write)?, Outcome::Complete),
            None => {
                let wanted = Projection::columns(Samples::columns());
                let (samples, outcome) = read_samples(Rows::open(&inputs, wanted, is_piped)?)?;
                (annotator.annotate(&samples, &selection, write)?, outcome)
            }
        };
        notices.iter().for_each(|notice| log::warn!("{notice}"));
        Ok(outcome)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pannotate", &flags.common, || annotate(&flags))
}
