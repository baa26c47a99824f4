//! Turns samples into a table of instructions.

use std::fs::File;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, ValueEnum};
use perfpipe::flags::{Common, Objects, TableDestination, Tables};
use perfpipe::{Outcome, Progress, Rows, Sink, TableOutput, Usage, check_inputs};
use perfpipe_analysis::keys::require;
use perfpipe_annotate::{Annotator, Options, Samples, Selection, SourcePaths, Syntax};
use perfpipe_binary::{Finder, Search};
use perfpipe_table::columns::{ADDRESS, DSO_OFFSET, DSO_PATH};
use perfpipe_table::{RecordBatch, Wanted};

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
    /// The syntax of the instructions
    #[arg(short = 'M', long, value_name = "STYLE", value_enum, default_value_t)]
    disassembler_style: Style,
    #[command(flatten)]
    objects: Objects,
    /// A copy of the sampled kernel's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// The sampled kernel's ELF file
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Style {
    #[default]
    Att,
    Intel,
}

#[derive(Args)]
#[command(next_help_heading = "Where source files are")]
struct Sources {
    /// Look under TO for the files that were compiled under FROM; can be repeated
    #[arg(long, value_name = "FROM=TO", value_parser = source_map)]
    source_map: Vec<(PathBuf, PathBuf)>,
    /// Put this folder before the paths that the compiler recorded
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Drop N leading folders from those paths first
    #[arg(long, value_name = "N", requires = "prefix")]
    prefix_strip: Option<usize>,
}

fn source_map(text: &str) -> Result<(PathBuf, PathBuf), Usage> {
    let folders = text.split_once('=').filter(|(_, to)| !to.is_empty());
    let (from, to) = folders.ok_or(Usage("expected two folders, as in /build=src".to_owned()))?;
    Ok((from.into(), to.into()))
}

impl Flags {
    fn annotator(&self) -> Result<Annotator> {
        for path in self.kallsyms.iter().chain(&self.vmlinux) {
            File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        }
        let Sources { source_map, prefix, prefix_strip } = &self.sources;
        for folder in source_map.iter().map(|(_, to)| to).chain(prefix) {
            ensure!(folder.is_dir(), "{} is not a folder; check its name", folder.display());
        }
        let (kallsyms, vmlinux) = (self.kallsyms.clone(), self.vmlinux.clone());
        let search = Search { kallsyms, vmlinux, ..self.objects.search()? };
        let sources = SourcePaths {
            maps: source_map.clone(),
            prefix: prefix.clone().map(|folder| (folder, prefix_strip.unwrap_or(0))),
            root: search.symfs.clone(),
        };
        let syntax = match self.disassembler_style {
            Style::Att => Syntax::Att,
            Style::Intel => Syntax::Intel,
        };
        Ok(Annotator::new(Finder::new(search), Options { syntax, sources }))
    }
}

fn read_samples(rows: Rows) -> Result<(Samples, Outcome)> {
    require(rows.columns(), DSO_PATH, "pannotate")?;
    if !rows.columns().iter().any(|column| column == ADDRESS) {
        require(rows.columns(), DSO_OFFSET, "pannotate")?;
    }
    let mut samples = Samples::default();
    let outcome = rows.read(false, |batch| samples.add(batch))?;
    Ok((samples, outcome))
}

fn annotate(flags: &Flags) -> Result<Outcome> {
    let inputs = if flags.binary.is_some() { Vec::new() } else { flags.tables.inputs() };
    let is_piped = check_inputs(&inputs, flags.destination.output.as_deref())?;
    let mut annotator = flags.annotator()?;
    let selection = Selection { symbols: flags.symbol.clone(), top: flags.top.map(NonZero::get) };
    TableOutput::open(&flags.destination)?.fill(|output| {
        let (progress, mut rows) = (Progress::new("rows listed", !is_piped), 0);
        let write = |batch: &RecordBatch| {
            rows += batch.num_rows() as u64;
            progress.set(rows);
            output.write(batch)
        };
        let (notices, outcome) = match &flags.binary {
            Some(path) => (annotator.annotate_file(path, &selection, write)?, Outcome::Whole),
            None => {
                let wanted = Wanted::Only(Samples::columns());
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
