//! Compares two profiles, or two sets of runs.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use perfpipe::flags::{Common, TableDestination, words};
use perfpipe::{Outcome, Rows, Sink, TableOutput, Usage, check_inputs, reader_has_gone};
use perfpipe_analysis::{Comparison, Diff, Side, diff_columns, keys};
use perfpipe_formats::{FolderKinds, Input};
use perfpipe_render::counted;
use perfpipe_table::Projection;
use perfpipe_table::columns::*;

/// Addresses and offsets, by which the rows of two builds cannot be matched.
const MOVING_KEYS: [&str; 8] =
    [IP, ADDRESS, DSO_OFFSET, CODE_PAGE, TARGET, BLOCK, LOOP, LOOP_PARENT];

/// Compare two profiles by name, and write a row per key, greatest change first
#[derive(Parser)]
#[command(name = "pdiff", version)]
#[command(after_help = "Example: pdiff -k sym --fail-above 5 before/ after/ | prender")]
struct Flags {
    /// A table, or a folder with a table for each run
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// The keys to match rows by
    #[arg(short, long, visible_short_alias = 's', visible_alias = "sort")]
    #[arg(value_name = "KEY,...", default_value = "dso,sym")]
    keys: Vec<String>,
    /// Compare each key together with what it called
    #[arg(long)]
    children: bool,
    /// Keep a row for each stack, for a differential flame graph
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// Compare shares of each run, in place of periods
    #[arg(long)]
    normalize: bool,
    /// Exit with 1 if the total or a row grows, beyond the noise between runs, by more than this
    /// percentage of the total before
    #[arg(long, value_name = "POINTS", value_parser = points)]
    fail_above: Option<f64>,
    #[command(flatten)]
    destination: TableDestination,
    #[command(flatten)]
    common: Common,
}

fn points(text: &str) -> Result<f64> {
    let points = text.trim_end_matches('%').parse::<f64>().ok().filter(|&points| points >= 0.0);
    points.context("expected a number that is not negative")
}

impl Flags {
    fn comparison(&self, columns: &[String]) -> Result<Comparison> {
        let keys = keys::resolve(words(&self.keys), columns)?;
        if let Some(key) = keys.iter().find(|key| MOVING_KEYS.contains(&key.as_str())) {
            bail!(Usage(format!(
                "`{key}` moves between builds and runs; use sym, srcline or loop_lines"
            )));
        }
        if self.children || self.call_graph {
            keys::require(columns, STACK, if self.children { "--children" } else { "-g" })?;
        }
        Ok(Comparison {
            keys,
            children: self.children,
            stacks: self.call_graph,
            normalize: self.normalize,
        })
    }
}

/// Reads every run, and tells which were cut.
fn read(flags: &Flags, sides: &[Input], is_piped: bool) -> Result<(Diff, Vec<Input>)> {
    let (mut diff, mut cut) = (None, Vec::new());
    let wanted = diff_columns(words(&flags.keys), flags.children || flags.call_graph);
    for (side, input) in [Side::Before, Side::After].into_iter().zip(sides) {
        let mut kinds = FolderKinds::default();
        for run in input.expand()? {
            let rows = Rows::open(
                std::slice::from_ref(&run),
                Projection::columns(wanted.clone()),
                is_piped,
            )?;
            kinds.add(&run, rows.columns())?;
            let comparison = flags.comparison(rows.columns()).with_context(|| run.to_string())?;
            rows.check_weights()?;
            let needs_names =
                flags.call_graph || comparison.keys.iter().any(|it| keys::needs_psym(it));
            let diff = match &mut diff {
                Some(diff) => diff,
                none => none.insert(Diff::new(comparison)?),
            };
            if let Outcome::Partial(inputs) = rows.read(needs_names, |batch| diff.add(batch))? {
                cut.extend(inputs);
            }
            diff.end_run(side).with_context(|| run.to_string())?;
        }
    }
    Ok((diff.expect("each side has a run"), cut))
}

fn compare(flags: &Flags) -> Result<Outcome> {
    let sides = Input::from_args(&[flags.before.clone(), flags.after.clone()]);
    let is_piped = check_inputs(&sides, flags.destination.output.as_deref())?;
    // The verdict stands even if the reader has left.
    let (mut objection, output) = (None, TableOutput::open_with(&flags.destination, || ())?);
    let outcome = output.fill(|output| {
        let (diff, cut) = read(flags, &sides, is_piped)?;
        if diff.lost() > 0 {
            log::warn!(
                "the runs lost {}, which the comparison lacks",
                counted(diff.lost(), "sample")
            );
        }
        objection = flags.fail_above.map(|limit| diff.failure(limit)).transpose()?.flatten();
        diff.finish(|batch| output.write(&batch))?;
        Ok(if cut.is_empty() { Outcome::Complete } else { Outcome::Partial(cut) })
    });
    let Some(objection) = objection else { return outcome };
    log::error!("{objection}");
    match outcome {
        Ok(Outcome::Complete) => Ok(Outcome::Status(1)),
        Err(_) if reader_has_gone() => Ok(Outcome::Status(1)),
        failure => failure,
    }
}

fn main() -> ExitCode {
    let flags: Flags = perfpipe::parse();
    perfpipe::run("pdiff", &flags.common, || compare(&flags))
}
