//! Turns samples into a table of instructions.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_annotate::Selection;
use perfpipe_pipeline::Pipeline;
use perfpipe_pipeline::stages::Annotate;

use crate::flags::annotation::Annotation;
use crate::flags::{Common, TableDestination, Tables};

/// List the instructions of the sampled functions, with their weights, source lines and loops
#[derive(Parser)]
#[command(name = "pannotate", version)]
#[command(after_help = "Example: psample -- ./app | psym | pannotate --top 3 | prender")]
pub struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// List only this function, or those that it was inlined into. The full, short or mangled name
    /// will do, or a part that only one function has; can be repeated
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

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let inputs = if flags.binary.is_some() { Vec::new() } else { flags.tables.inputs() };
    let stage = Annotate {
        annotator: flags.annotation.annotator()?,
        selection: Selection { symbols: flags.symbol, top: flags.top.map(NonZero::get) },
        binary: flags.binary,
        files: flags.annotation.files(),
    };
    Ok(Pipeline::new(inputs, stage, flags.destination.into()))
}
