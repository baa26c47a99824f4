//! The flags that several stages have, and the values that they take.

use std::fs::File;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Args, ValueEnum};
use perfpipe_binary::Search;
use perfpipe_formats::{Format, Input};
use perfpipe_render::{GraphSpec, Shown};

use perfpipe_pipeline::{Destination, Usage};

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub struct Common {
    /// Print no warnings and no progress
    #[arg(short, long)]
    pub quiet: bool,
    /// When to use colours; `auto` is on a terminal, unless NO_COLOR is set [default: auto]
    #[arg(long, value_name = "WHEN", value_enum)]
    pub color: Option<Color>,
}

impl Common {
    /// Of any command line, with these flags or without.
    pub fn of(matches: &ArgMatches) -> Self {
        let quiet = matches.try_get_one("quiet").ok().flatten().copied().unwrap_or(false);
        Self { quiet, color: matches.try_get_one("color").ok().flatten().copied() }
    }

    /// The words that give another command the same flags.
    pub fn words(&self) -> Vec<String> {
        let color = self.color.and_then(|it| it.to_possible_value());
        let color = color.map(|it| format!("--color={}", it.get_name()));
        self.quiet.then(|| "-q".to_owned()).into_iter().chain(color).collect()
    }
}

#[derive(Clone, Copy, Default, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Color {
    #[default]
    Auto,
    Always,
    Never,
}

impl Color {
    /// `None` if it depends on whether the text goes to a terminal.
    pub fn forced(self) -> Option<bool> {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        match self {
            Color::Auto => is_refused.then_some(false),
            Color::Always => Some(true),
            Color::Never => Some(false),
        }
    }
}

/// Whose layout to follow.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    #[default]
    Perf,
    Pmcstat,
}

// Of the stages that draw. A doc comment here would become their description.
#[derive(Args)]
pub struct Appearance {
    /// Show the number of samples; in a listing or on the screen, in place of percentages
    #[arg(short = 'n', long)]
    pub show_nr_samples: bool,
    /// Show the summed periods, in the same way
    #[arg(long)]
    pub show_total_period: bool,
    /// Leave out the rows, branches, frames or listed functions that have less than this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub percent_limit: Option<f64>,
    /// Whose layout to follow [default: perf]
    #[arg(long, value_enum)]
    pub style: Option<Style>,
    /// Keep template arguments, parameters and ABI tags in C++ and Rust names. Otherwise they stay
    /// only where rows would look alike
    #[arg(long)]
    pub full_names: bool,
}

impl Appearance {
    /// The value to show where there is room for one.
    pub fn shown(&self) -> Shown {
        match (self.show_nr_samples, self.show_total_period) {
            (true, _) => Shown::Count,
            (false, true) => Shown::Period,
            (false, false) => Shown::Percent,
        }
    }
}

/// The value of `-g` in the stages that draw.
#[derive(Clone, Default)]
pub struct GraphWords {
    /// As typed, to go over the words of the defaults.
    pub(crate) text: String,
    /// What they say on their own.
    pub spec: GraphSpec,
}

impl FromStr for GraphWords {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { text: text.to_owned(), spec: text.parse()? })
    }
}

#[derive(Args)]
pub struct Tables {
    /// Tables in Arrow, Parquet, JSONL, CSV or TSV, or folders of them [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Tables {
    pub fn inputs(&self) -> Vec<Input> {
        Input::from_args(&self.files)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct TableDestination {
    /// Write to this file, in the format of its extension
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The format to write [default: arrow]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = formats())]
    pub to: Option<Format>,
}

impl From<TableDestination> for Destination {
    fn from(flags: TableDestination) -> Self {
        Self { path: flags.output, format: flags.to, keeps_old: false }
    }
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let names = PossibleValuesParser::new(Format::ALL.map(Format::name));
    names.map(|name| Format::from_name(&name).expect("it is one of the names"))
}

#[derive(Args)]
#[command(next_help_heading = "Where files are")]
pub struct Objects {
    /// Also look in this folder for objects and debug files; can be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Look under this copy of the sampled machine's root
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
}

impl Objects {
    pub fn search(&self) -> Result<Search> {
        for folder in self.debug_dir.iter().chain(&self.symfs) {
            ensure!(folder.is_dir(), "{} is not a folder; check its name", folder.display());
        }
        let (debug_dirs, symfs) = (self.debug_dir.clone(), self.symfs.clone());
        Ok(Search { debug_dirs, symfs, ..Search::default() })
    }
}

#[derive(Args)]
pub struct ObjectsAndKernel {
    #[command(flatten)]
    objects: Objects,
    /// A copy of the sampled kernel's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// The sampled kernel's ELF file
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
}

impl ObjectsAndKernel {
    /// Those that the flags name.
    pub fn files(&self) -> Vec<Input> {
        self.kallsyms.iter().chain(&self.vmlinux).cloned().map(Input::Path).collect()
    }

    pub fn search(&self) -> Result<Search> {
        for path in self.kallsyms.iter().chain(&self.vmlinux) {
            File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        }
        let (kallsyms, vmlinux) = (self.kallsyms.clone(), self.vmlinux.clone());
        Ok(Search { kallsyms, vmlinux, ..self.objects.search()? })
    }
}

/// The words of flags that take lists, such as `-k comm,dso -k sym`.
pub fn words(lists: &[String]) -> Vec<String> {
    let words = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// A time with a unit, or a bare number of `unit`s.
pub fn duration(text: &str, unit: Duration) -> Result<Duration> {
    match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit.as_secs_f64())
            .context("expected a time that is not negative"),
        Err(_) => humantime::parse_duration(text).context("expected a time such as 2s or 100ms"),
    }
}

fn percentage(text: &str) -> Result<f64, Usage> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|it| (0.0..=100.0).contains(it));
    percent.ok_or_else(|| Usage("expected a number from 0 to 100".to_owned()))
}
