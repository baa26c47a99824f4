//! Gives frames their names.

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_binary::{Detail, Finder};
use perfpipe_pipeline::Pipeline;
use perfpipe_pipeline::stages::{LateNames, Symbolize};

use crate::flags::{Common, ObjectsAndKernel, TableDestination, Tables};

/// Fill in the symbol, source line and inlined functions of each frame that has no name yet
#[derive(Parser)]
#[command(name = "psym", version)]
#[command(after_help = "Example: psym --debug-dir ./symbols samples.arrow -o named.arrow")]
pub struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// Give inlined functions no frames of their own; `file` and `line` are then those of the real function
    #[arg(long)]
    no_inline: bool,
    /// Look up no files and lines; with --no-inline too, no debug info is read
    #[arg(long)]
    no_lines: bool,
    /// Keep C++ and Rust names mangled, as the linker has them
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
    fn stage(&self) -> Result<Symbolize> {
        let detail = Detail {
            lines: !self.no_lines,
            inlines: !self.no_inline,
            demangle: !self.no_demangle,
            symbols_only: false,
        };
        Ok(Symbolize::new(Finder::new(self.objects.search()?), detail, self.objects.files()))
    }
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    Ok(Pipeline::new(flags.tables.inputs(), flags.stage()?, flags.destination.into()))
}

/// Like [`pipeline`], for one who runs it again if more names have appeared.
pub fn with_late_names(matches: &ArgMatches) -> Result<(Pipeline, LateNames)> {
    let flags = Flags::from_arg_matches(matches)?;
    let mut stage = flags.stage()?;
    let late_names = stage.late_names();
    Ok((Pipeline::new(flags.tables.inputs(), stage, flags.destination.into()), late_names))
}
