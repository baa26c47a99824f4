//! Draws a table.

mod drawing;
mod export;
mod flame;
mod html;
mod kinds;
mod medium;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use perfpipe::flags::{Appearance, Common, GraphWords, Tables};
use perfpipe::{Outcome, Sink, TextOutput, Usage, check_inputs};
use perfpipe_formats::Format;

use self::medium::Medium;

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
    /// How to print call chains, as words in any order: graph, fractal, flat, folded or none; a
    /// threshold and a print limit; caller or callee; function, address or srcline; branch; any of
    /// percent, period and count [default: graph,0.5,function,percent]
    #[arg(short = 'g', long, value_name = "SPEC", num_args = 0..=1, default_missing_value = "")]
    call_graph: Option<GraphWords>,
    #[command(flatten)]
    appearance: Appearance,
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

fn render(flags: &Flags) -> Result<Outcome> {
    let (inputs, path) = (flags.tables.inputs(), flags.output.as_deref());
    let named = flags.to.or(path.and_then(Medium::of));
    let medium = named.unwrap_or(Medium::Text);
    let wrong = |text: &str| Usage(text.to_owned());
    ensure!(
        matches!(medium, Medium::Svg | Medium::Html) || !flags.reverse && flags.title.is_none(),
        wrong("--reverse and --title are for flame graphs and pages; add --to svg or --to html")
    );
    ensure!(
        named.is_some() || path.and_then(Format::of_path).is_none(),
        wrong(
            "prender writes no tables; give this -o to the stage before, or choose a format with --to"
        )
    );
    let is_piped = check_inputs(&inputs, path)?;
    TextOutput::open(path)?.fill(|output| {
        ensure!(
            !matches!(medium, Medium::Export(it) if it.is_binary) || !output.is_terminal(),
            wrong("binary output would go to the terminal; write it with -o FILE.pb.gz")
        );
        medium.write(flags, &inputs, is_piped, output)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("prender", &flags.common, || render(&flags))
}
