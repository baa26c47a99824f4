//! The flags of the stages that list code.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use perfpipe_annotate::{Annotator, Options, SourcePaths, Syntax};
use perfpipe_binary::Finder;
use perfpipe_formats::Input;

use super::shared::ObjectsAndKernel;
use perfpipe_pipeline::Usage;

#[derive(Args)]
pub struct Annotation {
    /// The syntax of the instructions
    #[arg(short = 'M', long, value_name = "STYLE", value_enum, default_value_t)]
    disassembler_style: Style,
    #[command(flatten)]
    objects: ObjectsAndKernel,
    #[command(flatten)]
    sources: Sources,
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

impl Annotation {
    /// Those that the flags name.
    pub fn files(&self) -> Vec<Input> {
        self.objects.files()
    }

    pub fn annotator(&self) -> Result<Annotator> {
        let Sources { source_map, prefix, prefix_strip } = &self.sources;
        for folder in source_map.iter().map(|(_, to)| to).chain(prefix) {
            ensure!(folder.is_dir(), "{} is not a folder; check its name", folder.display());
        }
        let search = self.objects.search()?;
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
