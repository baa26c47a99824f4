//! `perfpipe SUBCOMMAND`: the short path. Each subcommand stands for a pipeline of filters.
//!
//! Its words are divided among the filters, and each filter reads its share as its own command
//! line. So `--explain` prints exactly what runs.

mod arguments;
mod files;
mod plan;
mod recording;
mod reports;

pub use self::files::RECORDING;
pub use self::plan::quoted_path;

use std::ffi::OsString;
use std::io::Write;

use clap::Command;
use perfpipe_pipeline::{Error, Outcome};

use self::arguments::{Arguments, Subcommand};
use crate::{habits, harness};

const SUBCOMMANDS: [&Subcommand; 6] = [
    &recording::RECORD,
    &reports::REPORT,
    &reports::ANNOTATE,
    &reports::VIEW,
    &recording::TOP,
    &recording::STAT,
];

const GUIDE: &str = "\
perfpipe is a Linux profiler. To find out where a program's time goes:

    perfpipe record -- ./app          sample it, into perfpipe.arrow
    perfpipe report                   list its hottest functions

Then:

    perfpipe report --children -g     add their callers and callees
    perfpipe report -o flame.svg      draw a flame graph; -o report.html for a page
    perfpipe annotate --top 3         show the hottest code, with its loops
    perfpipe view                     browse it all in the terminal
    perfpipe top                      watch the machine, live
    perfpipe record --heap -- ./app   find out where its memory goes
    perfpipe stat -r 5 -- ./app       count its time, instructions and page faults

They also read perf.data, pprof profiles and folded stacks. Each stands for a pipeline of
small filters, such as `pimport perf.data | psym | pagg -k dso,sym | prender`. Add --explain
to see the pipeline, or --help to see the flags.
";

fn flags() -> Command {
    Command::new("perfpipe")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Record a profile and look at it: each subcommand runs a pipeline of perfpipe's filters")
        .after_help("Examples:\n  perfpipe record -- ./app\n  perfpipe report\n  perfpipe report --explain")
        .subcommands(SUBCOMMANDS.map(Subcommand::flags))
}

/// The command line in our own spelling.
fn translated(words: &[OsString]) -> anyhow::Result<Vec<OsString>> {
    let (program, words) = words.split_at(words.len().min(1));
    // Nothing is ever sent to a pager.
    let words = words.strip_prefix(&["--no-pager".into()]).unwrap_or(words);
    let ours = SUBCOMMANDS.into_iter().find(|it| words.first().is_some_and(|word| word == it.name));
    habits::check_subcommand(words, ours.is_some())?;
    let Some(ours) = ours else { return Ok([program, words].concat()) };
    let rest = habits::translate(&format!("perfpipe {}", ours.name), ours.flags(), &words[1..])?;
    Ok([program, &words[..1], &rest].concat())
}

pub fn run(words: &[OsString]) -> Result<Outcome, Error> {
    let matches = harness::parse(flags(), &translated(words)?)?;
    let Some((name, matches)) = matches.subcommand() else {
        // Nothing can be done if the reader has left.
        drop(std::io::stdout().write_all(GUIDE.as_bytes()));
        return Ok(Outcome::Complete);
    };
    let subcommand = SUBCOMMANDS.into_iter().find(|it| it.name == name).expect("clap knew it");
    let plan = (subcommand.plan)(Arguments::new(subcommand, matches))?;
    if matches.get_flag(arguments::EXPLAIN) { plan.explain(name) } else { plan.run(name) }
}
