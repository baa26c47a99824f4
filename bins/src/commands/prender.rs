//! Draws a table.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, FromArgMatches, Parser};
use perfpipe_formats::Format;
use perfpipe_pipeline::stages::{Drawing, Medium, Render, Settings};
use perfpipe_pipeline::{Destination, Pipeline, Usage};
use perfpipe_render::{Fields, ListingOptions};

use crate::flags::{Appearance, Common, GraphWords, Tables, defaults, words};

/// Draw a report or a listing as text or HTML, or stacks as a flame graph or for another viewer. Samples are first summed by comm,dso,sym
#[derive(Parser)]
#[command(name = "prender", version)]
#[command(after_help = "Example: pagg -k sym -g named.arrow | prender -g caller,percent,count")]
pub struct Flags {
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
    /// Begin with where and how the recording was made
    #[arg(long)]
    header: bool,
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
    /// Show source lines with their costs and loops, and no instructions
    #[arg(long, conflicts_with_all = ["no_source", "no_simplify"], help_heading = "Listings")]
    source_only: bool,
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
    #[arg(long, value_name = "FORMAT", ignore_case = true, help_heading = "Output")]
    #[arg(value_parser = media())]
    to: Option<Medium>,
    #[command(flatten)]
    common: Common,
}

fn media() -> impl TypedValueParser<Value = Medium> {
    let names = PossibleValuesParser::new(Medium::all().map(Medium::name));
    names.map(|name| Medium::from_name(&name).expect("it is one of the names"))
}

impl Flags {
    fn medium(&self) -> Result<Medium> {
        let path = self.output.as_deref();
        let named = self.to.or(path.and_then(Medium::of_path));
        let wrong = |text: &str| Usage(text.to_owned());
        ensure!(
            matches!(named, Some(Medium::Svg | Medium::Html))
                || !self.reverse && self.title.is_none(),
            wrong(
                "--reverse and --title are for flame graphs and pages; add --to svg or --to html"
            )
        );
        ensure!(
            named.is_some() || path.and_then(Format::of_path).is_none(),
            wrong(
                "prender writes no tables; give this -o to the stage before, or choose a format with --to"
            )
        );
        let is_text = matches!(named, None | Some(Medium::Text));
        ensure!(is_text || !self.header, wrong("--header is for text; drop it, or add --to text"));
        if !is_text && self.width.is_some() {
            log::warn!("--width is for text; a flame graph or a page is as wide as its window");
        }
        Ok(named.unwrap_or(Medium::Text))
    }
}

pub fn pipeline(matches: &ArgMatches) -> Result<Pipeline> {
    let flags = Flags::from_arg_matches(matches)?;
    let (medium, appearance) = (flags.medium()?, &flags.appearance);
    let drawing = Drawing {
        settings: match medium {
            Medium::Export(_) => Settings::default(),
            _ => defaults::settings(appearance, flags.call_graph.as_ref(), &flags.common)?,
        },
        event: flags.event,
        fields: Fields {
            chosen: words(&flags.fields),
            with_count: appearance.show_nr_samples,
            with_period: appearance.show_total_period,
        },
        sort: words(&flags.sort),
        has_graph_flag: flags.call_graph.is_some(),
        percent_limit: appearance.percent_limit,
        listing: ListingOptions {
            shown: appearance.shown(),
            raw: flags.no_simplify,
            unfold: flags.unfold,
            no_source: flags.no_source,
            ascii: flags.ascii,
            ..ListingOptions::default()
        },
        source_only: flags.source_only,
        header: flags.header,
        width: flags.width,
        reverse: flags.reverse,
        title: flags.title,
    };
    let destination = Destination { path: flags.output, ..Destination::default() };
    Ok(Pipeline::new(flags.tables.inputs(), Render { medium, drawing }, destination))
}
