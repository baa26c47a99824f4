//! Keeps some rows, frames and columns.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use perfpipe::flags::{Common, TableDestination, words};
use perfpipe::{Destination, Outcome, Rows, Sink, TableOutput, Usage, check_inputs, common_clock};
use perfpipe_analysis::{Expression, Filter, Filtering, FramePatterns, Regex, regex};
use perfpipe_formats::Input;
use perfpipe_render::counted;
use perfpipe_table::Projection;

/// Keep the rows for which an expression holds, and some of their frames and columns
#[derive(Parser)]
#[command(name = "pfilter", version)]
#[command(
    after_help = r#"Example: pfilter 'comm == "cc1" and sym ~ "^_int_" and time > 2s' run.arrow"#
)]
struct Flags {
    /// Tests of keys with == != < <= > >= ~ !~, in (...) and is null, joined by and, or and not;
    /// '' keeps all rows
    #[arg(default_value = "", hide_default_value = true)]
    expression: String,
    /// Tables in Arrow, Parquet, JSONL, CSV or TSV, or folders of them [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keep the samples that have a frame whose function or file matches
    #[arg(long, value_name = "RE", value_parser = regex)]
    focus: Option<Regex>,
    /// Drop the samples that have such a frame
    #[arg(long, value_name = "RE", value_parser = regex)]
    ignore: Option<Regex>,
    /// Take such frames out of the stacks; a leaf's time goes to its caller
    #[arg(long, value_name = "RE", value_parser = regex)]
    hide: Option<Regex>,
    /// Take all other frames out of the stacks
    #[arg(long, value_name = "RE", value_parser = regex)]
    show: Option<Regex>,
    /// Keep just these keys, and fields such as stack.func, with the event and the weights
    #[arg(long, value_name = "NAME,...")]
    columns: Vec<String>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn filter(flags: &Flags) -> Result<Outcome> {
    let Flags { expression, focus, ignore, hide, show, columns, .. } = flags;
    ensure!(
        !(expression.contains(['.', '/']) && Path::new(expression).exists()),
        Usage(format!("the expression comes before the files; to keep all rows: '' {expression}"))
    );
    let [focus, ignore, hide, show] = [focus, ignore, hide, show].map(Option::clone);
    let filtering = Filtering {
        expression: Expression::parse(expression)?,
        patterns: FramePatterns { focus, ignore, hide, show },
        columns: (!columns.is_empty()).then(|| words(columns).map(str::to_owned).collect()),
    };
    let inputs = Input::from_args(&flags.files);
    let keeps_all =
        expression.trim().is_empty() && filtering.patterns.is_empty() && columns.is_empty();
    let to = Destination { path: flags.destination.output.as_deref(), keeps_all };
    let is_piped = check_inputs(&inputs, to)?;
    TableOutput::open(&flags.destination)?.fill(|output| {
        let wanted = filtering.needed_columns().map_or(Projection::all(), Projection::columns);
        let rows = Rows::open(&inputs, wanted, is_piped)?;
        let mut filter = Filter::new(filtering, rows.columns())?;
        if let Some(clock) = filter.clock() {
            *clock = common_clock(&inputs)?;
        }
        let outcome = rows.read(filter.needs_psym(), |batch| {
            filter.add(batch)?.map_or(Ok(()), |kept| output.write(&kept))
        })?;
        filter.finish(|kept| output.write(&kept))?;
        if filter.emptied() > 0 {
            let samples = counted(filter.emptied(), "sample");
            let (are, their) = if filter.emptied() == 1 { ("is", "its") } else { ("are", "their") };
            log::warn!("{samples} {are} dropped, since all {their} frames are hidden");
        }
        Ok(outcome)
    })
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pfilter", &flags.common, || filter(&flags))
}
