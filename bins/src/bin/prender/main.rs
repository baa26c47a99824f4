//! Draws a table.

mod export;
mod flame;
mod html;
mod kinds;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use perfpipe::defaults::Style;
use perfpipe::flags::{Common, Tables, percentage};
use perfpipe::{Outcome, Rows, Sink, TextOutput, Usage, check_inputs};
use perfpipe_interop::Target;
use perfpipe_render::GraphSpec;
use perfpipe_table::{Format, Wanted};

/// Draw a report or a listing as text or HTML, or stacks as a flame graph or for another viewer. Samples are first summed by comm,dso,sym
#[derive(Parser)]
#[command(name = "prender", version)]
#[command(after_help = "Example: pagg -k sym -g named.arrow | prender -g caller,percent,count")]
struct Flags {
    #[command(flatten)]
    tables: Tables,
    /// Show this event alone
    #[arg(short, long)]
    event: Option<String>,
    /// The columns to show, in order; with a leading +, after the usual ones
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    fields: Vec<String>,
    /// Order the rows by these columns, ascending [default: heaviest first]
    #[arg(short, long, value_name = "KEY,...")]
    sort: Vec<String>,
    /// Show the number of samples; in a listing, in place of percentages
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Show the summed periods; in a listing, in place of percentages
    #[arg(long)]
    show_total_period: bool,
    /// Leave out rows, branches and listed functions under this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// How to print call chains, as words in any order: graph, fractal, flat, folded or none; a
    /// threshold and a print limit; caller or callee; function, address or srcline; branch; any of
    /// percent, period and count [default: graph,0.5,function,percent]
    #[arg(short = 'g', long, value_name = "SPEC", num_args = 0..=1, default_missing_value = "")]
    #[arg(value_parser = |words: &str| words.parse::<GraphSpec>().map(|_| words.to_owned()))]
    call_graph: Option<String>,
    /// Whose layout to follow [default: perf]
    #[arg(long, value_enum)]
    style: Option<Style>,
    /// Keep template arguments and parameters in C++ and Rust names
    #[arg(long)]
    full_names: bool,
    /// Fit the text in this many columns; 0 for no limit [default: the terminal's]
    #[arg(long, value_name = "COLUMNS")]
    width: Option<u16>,
    /// Show addresses and full instructions, without the gutter of loops
    #[arg(long, help_heading = "Listings")]
    no_simplify: bool,
    /// Show long runs of cold blocks too
    #[arg(long, help_heading = "Listings")]
    unfold: bool,
    /// Show no source lines
    #[arg(long, help_heading = "Listings")]
    no_source: bool,
    /// Draw arrows and loops in ASCII
    #[arg(long, help_heading = "Listings")]
    ascii: bool,
    /// Start the stacks of a flame graph at their leaves
    #[arg(long, help_heading = "Flame graphs")]
    reverse: bool,
    /// The heading of a flame graph or a page
    #[arg(long, value_name = "TEXT", help_heading = "Flame graphs")]
    title: Option<String>,
    /// Write to this file, in the format of its extension
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// The format to write [default: text]
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, help_heading = "Output")]
    to: Option<Medium>,
    #[command(flatten)]
    common: Common,
}

impl Flags {
    /// What `-g` says, without the defaults.
    fn graph(&self) -> Result<GraphSpec> {
        self.call_graph.as_deref().unwrap_or("").parse()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Medium {
    Text,
    Html,
    Svg,
    Pprof,
    Speedscope,
    Firefox,
}

fn medium_of(path: &Path) -> Option<Medium> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let endings = [
        (".html", Medium::Html),
        (".htm", Medium::Html),
        (".svg", Medium::Svg),
        (".pb.gz", Medium::Pprof),
        (".pb", Medium::Pprof),
        (".pprof", Medium::Pprof),
        (".speedscope.json", Medium::Speedscope),
        (".firefox.json", Medium::Firefox),
    ];
    endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, medium)| medium)
}

fn render(flags: &Flags) -> Result<Outcome> {
    let (inputs, path) = (flags.tables.inputs(), flags.output.as_deref());
    let medium = flags.to.or(path.and_then(medium_of)).unwrap_or(Medium::Text);
    if !matches!(medium, Medium::Svg | Medium::Html) && (flags.reverse || flags.title.is_some()) {
        Err(Usage(
            "--reverse and --title are for flame graphs and pages; add --to svg or --to html"
                .to_owned(),
        ))?;
    }
    if flags.to.is_none() && medium == Medium::Text && path.and_then(Format::of_path).is_some() {
        Err(Usage(
            "prender writes no tables; give this -o to the stage before, or choose a format with --to".to_owned(),
        ))?;
    }
    let is_piped = check_inputs(&inputs, path)?;
    TextOutput::open(path)?.fill(|output| {
        if medium == Medium::Pprof && output.is_terminal() {
            let ways_out = "binary output would go to the terminal; write it with -o FILE.pb.gz";
            Err(Usage(ways_out.to_owned()))?;
        }
        let rows = || Rows::open(&inputs, Wanted::All, is_piped);
        match medium {
            Medium::Text => text::draw(flags, rows()?, output),
            Medium::Html => html::draw(flags, &inputs, is_piped, output),
            Medium::Svg => flame::draw(flags, rows()?, output),
            Medium::Pprof => export::write(Target::Pprof, flags, rows()?, output),
            Medium::Speedscope => export::write(Target::Speedscope, flags, rows()?, output),
            Medium::Firefox => export::write(Target::Firefox, flags, rows()?, output),
        }
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("prender", &flags.common, || render(&flags))
}
