//! Gives frames their names.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use perfpipe::flags::{Common, ObjectsAndKernel, TableDestination, Tables};
use perfpipe::{Destination, Outcome, Rows, TableOutput, check_destination, check_inputs};
use perfpipe_analysis::keys::require;
use perfpipe_binary::{Detail, Finder};
use perfpipe_symbolize::Symbolizer;
use perfpipe_table::Projection;
use perfpipe_table::columns::{DSO_OFFSET, DSO_PATH, FUNC, STACK, SYM};

/// Objects with a smaller percentage of the samples may lack names without a word.
const NOTABLE: f64 = 1.0;

/// Fill in the symbol, source line and inlined functions of each frame that has no name yet
#[derive(Parser)]
#[command(name = "psym", version)]
#[command(after_help = "Example: psym --debug-dir ./symbols samples.arrow -o named.arrow")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// Give inlined functions no frames of their own
    #[arg(long)]
    no_inline: bool,
    /// Look up no files and lines
    #[arg(long)]
    no_lines: bool,
    /// Keep C++ and Rust names as the linker spells them
    #[arg(long)]
    no_demangle: bool,
    #[command(flatten)]
    objects: ObjectsAndKernel,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

impl Flags {
    fn symbolizer(&self) -> Result<Symbolizer> {
        let finder = Finder::new(self.objects.search()?);
        let detail =
            Detail { lines: !self.no_lines, inlines: !self.no_inline, demangle: !self.no_demangle };
        Ok(Symbolizer::new(finder, detail))
    }
}

fn symbolize(flags: &Flags) -> Result<Outcome> {
    let inputs = flags.tables.inputs();
    let path = flags.destination.output.as_deref();
    let is_piped = check_inputs(&inputs, Destination { path, keeps_all: true })?;
    check_destination(&flags.objects.files(), path.into())?;
    let mut symbolizer = flags.symbolizer()?;
    TableOutput::open(&flags.destination)?.fill_ahead(|write| {
        let rows = Rows::open(&inputs, Projection::all(), is_piped)?;
        if !rows.columns().iter().any(|column| [SYM, FUNC, STACK].contains(&column.as_str())) {
            [DSO_PATH, DSO_OFFSET].iter().try_for_each(|it| require(rows.columns(), it, "psym"))?;
        }
        let outcome = rows.read(false, |batch| write(symbolizer.symbolize(batch)?))?;
        symbolizer.nameless(NOTABLE).iter().for_each(|nameless| log::warn!("{nameless}"));
        Ok(outcome)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("psym", &flags.common, || symbolize(&flags))
}
