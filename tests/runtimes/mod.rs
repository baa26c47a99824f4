//! Python, Java, .NET and Node get their own frames, with no flags.

mod dotnet;
mod java;
mod node;
mod python;
mod views;

use std::path::Path;

use crate::support::*;

const SAMPLE: &str = "psample -q -e cpu-clock -g -o out";

const RUNTIMES: &str = "the runtimes that scripts/test installs with micromamba";

/// The words to put before `psample` for each way in which this user can record, with whether that
/// is privileged.
fn privileges() -> Vec<(&'static str, bool)> {
    if is_root() { vec![("", true), (WITHOUT_PRIVILEGE, false)] } else { vec![("", false)] }
}

/// A file of a runtime that `scripts/test` has installed.
fn installed(name: &str, file: &str) -> Option<String> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("../runtimes/{name}/{file}"));
    (can_sample() && path.exists()).then(|| path.display().to_string())
}

/// The stacks of the recording, with only the frames of one language.
fn pure(shell: &Shell, language: &str) -> Shares {
    shell.stacks(&format!("psym -q out | pfilter -q --frames 'language == \"{language}\"'"))
}

/// A test for the samples from the first one under this function on. How long a runtime takes to
/// start depends on the machine.
#[track_caller]
fn since(shell: &Shell, function: &str) -> String {
    let rows = shell.rows(&format!("psym -q out | pfilter --focus '{function}' --columns time ''"));
    let first = rows.iter().filter_map(|row| row["time"].as_i64()).min();
    format!("time >= {}", first.unwrap_or_else(|| panic!("no sample is under {function}")))
}

/// The frames of the commonest stack, leaf first, as `sym file line`.
fn commonest(shell: &Shell, language: &str) -> Vec<String> {
    let only = format!("pfilter -q --frames 'language == \"{language}\"' --columns stack out");
    let rows = shell.rows(&format!("{only} | pagg -k event -g"));
    let row = rows.iter().max_by_key(|row| row["count"].as_i64()).unwrap();
    cells(row["stack"].as_array().unwrap(), "sym,file,line")
}

/// Checks the shares that a program has printed, as lines of a name and a percentage.
#[track_caller]
fn assert_printed_shares(printed: &str, stacks: &Shares, points: f64, context: &str) {
    let error = error_of_shares(printed, stacks, context);
    assert!(error < points, "{context}: {error} points from {printed}");
}

/// The greatest difference from such a share, in points.
#[track_caller]
fn error_of_shares(printed: &str, stacks: &Shares, context: &str) -> f64 {
    let printed = Vec::from_iter(printed.lines().map(|line| line.split_once(' ').unwrap()));
    let share = |name: &str| {
        let is_it = |frame: &str| frame.rsplit('.').next() == Some(name);
        stacks.0.iter().filter(|it| it.0.split(';').any(is_it)).map(|it| it.1).sum::<f64>()
    };
    let all: f64 = printed.iter().map(|it| share(it.0)).sum();
    assert!(printed.len() == 3 && all > 70.0, "{context}: {stacks:#?}");
    let error = |it: &(&str, &str)| 100.0 * share(it.0) / all - it.1.parse::<f64>().unwrap();
    printed.iter().map(|it| error(it).abs()).fold(0.0, f64::max)
}

/// The number of the fixture's line that has this remark.
fn line_of(fixture: &str, remark: &str) -> usize {
    let text = std::fs::read_to_string(repository().join("tests/fixtures/runtimes").join(fixture));
    text.unwrap().lines().position(|line| line.contains(remark)).unwrap() + 1
}
