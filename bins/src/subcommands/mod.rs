//! `perfpipe SUBCOMMAND`: the short path. Each subcommand stands for a pipeline of filters.
//!
//! Its words are divided among the filters, and each filter reads its share as its own command
//! line. So `--explain` prints exactly what runs.

mod arguments;
mod files;
mod plan;
mod recording;
mod reports;

use std::ffi::OsString;
use std::io::Write;

use anyhow::anyhow;
use clap::Command;
use perfpipe_pipeline::{Error, Outcome};

use self::arguments::{Arguments, Subcommand};
use crate::{commands, harness};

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

/// What users of perf may try, and the filter that does it.
const OTHERS: [(&str, &str); 4] = [
    ("diff", "pdiff BEFORE AFTER | prender"),
    ("list", "psample --list"),
    ("script", "perfpipe report -k time,comm,sym --to csv"),
    ("fold", "pfold perfpipe.arrow"),
];

fn flags() -> Command {
    Command::new("perfpipe")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Record a profile and look at it: each subcommand runs a pipeline of perfpipe's filters")
        .after_help("Examples:\n  perfpipe record -- ./app\n  perfpipe report\n  perfpipe report --explain")
        .subcommands(SUBCOMMANDS.map(Subcommand::flags))
}

pub fn run(words: &[OsString]) -> Result<Outcome, Error> {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    let filter = commands::find(first).or_else(|| commands::find(&format!("p{first}")));
    let other = OTHERS.iter().find(|it| it.0 == first).map(|it| it.1);
    let is_ours = SUBCOMMANDS.iter().any(|it| it.name == first);
    if let Some(command) = other.or(filter.map(|it| it.name)).filter(|_| !is_ours) {
        return Err(Error::Usage(anyhow!("there is no subcommand `{first}`; run `{command}`")));
    }
    let matches = harness::parse(flags(), words)?;
    let Some((name, matches)) = matches.subcommand() else {
        // Nothing can be done if the reader has left.
        drop(std::io::stdout().write_all(GUIDE.as_bytes()));
        return Ok(Outcome::Complete);
    };
    let subcommand = SUBCOMMANDS.into_iter().find(|it| it.name == name).expect("clap knew it");
    let plan = (subcommand.plan)(Arguments::new(subcommand, matches))?;
    if matches.get_flag(arguments::EXPLAIN) { plan.explain(name) } else { plan.run(name) }
}
