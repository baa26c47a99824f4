//! The line that refuses a flag, and says what to type instead.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};
use perfpipe_formats::Input;
use perfpipe_pipeline::{Contents, Probe, Usage};

use super::habit::{Habit, Response, is_spelled, records};
use crate::commands::FILTERS;
use crate::subcommands::{RECORDING, quoted_path};

/// A flag that more filters have is no one's in particular.
const MAX_OWNERS: usize = 4;

/// Fails if the flag that we spell `ours` belongs to other filters than `name`.
pub fn check_owners(name: &str, given: &str, ours: &str) -> Result<()> {
    // A letter has several meanings.
    if !ours.starts_with("--") {
        return Ok(());
    }
    let owners =
        FILTERS.iter().filter(|it| (it.flags)().get_arguments().any(|it| is_spelled(it, ours)));
    let owners = Vec::from_iter(owners.map(|it| it.name));
    let owners = match owners.split_last().filter(|_| owners.len() <= MAX_OWNERS) {
        None => return Ok(()),
        Some((only, [])) => (*only).to_owned(),
        Some((last, first)) => format!("{} or {last}", first.join(", ")),
    };
    let spelled = if given == ours { String::new() } else { format!(" as `{ours}`") };
    let how = match name.starts_with("perfpipe") {
        true => format!("; `{name} --explain` prints a pipeline to start from"),
        false => String::new(),
    };
    bail!(Usage(format!("there is no `{given}` here; give it to {owners}{spelled}{how}")))
}

/// How the command `name` gets just the samples for which the test holds.
fn filtering(name: &str, test: &str) -> String {
    let filter = format!("pfilter '{test}'");
    let line = match name {
        "pfilter" => return format!("write it as an expression: `{filter} perfpipe.arrow`"),
        "pdiff" => {
            return format!("filter each side first: `{filter} perfpipe.arrow -o after.arrow`");
        }
        "perfpipe top" => format!("psample -g | psym | {filter} | pview"),
        "pimport" | "psym" => format!("pimport perf.data | psym | {filter}"),
        _ if name.starts_with("perfpipe") => format!("{filter} perfpipe.arrow | {name} -"),
        _ => format!("{filter} perfpipe.arrow | {name}"),
    };
    format!("filter the samples, which makes those that are kept 100%: `{line}`")
}

/// The advice for the file that the command line names, in place of the default one.
fn for_input(advice: String, words: &[OsString]) -> String {
    let is_output =
        |index: usize| index > 0 && ["-o", "--output"].iter().any(|it| words[index - 1] == *it);
    let paths = (0..words.len()).filter(|&it| !is_output(it)).map(|it| Path::new(&words[it]));
    let probe = |path: &Path| Probe::of(&Input::Path(path.to_owned())).ok();
    let mut files = paths.filter(|it| it.is_file() && advice.contains(RECORDING));
    match files.find_map(|path| Some((quoted_path(path), probe(path)?.contents))) {
        Some((file, Contents::Foreign { .. })) => {
            let advice = advice.replace(RECORDING, "imported.arrow");
            format!("after `pimport {file} | psym -o imported.arrow`, {advice}")
        }
        Some((file, _)) => advice.replace(RECORDING, &file),
        None => advice,
    }
}

/// `words` are those of the whole command line.
pub fn refusal(
    name: &str,
    flag: &str,
    habit: &Habit,
    value: Option<&OsStr>,
    words: &[OsString],
) -> Usage {
    let advice = match habit.response {
        Response::Keeps(test) => filtering(name, test),
        Response::Advice(advice) => advice.to_owned(),
        _ => {
            "perfpipe has nothing like it, so drop it, or use the original tool for this".to_owned()
        }
    };
    // A quote in the value would end those of the advice.
    let value = value.and_then(OsStr::to_str).filter(|it| !it.contains(['\'', '"', '`']));
    let value = value.or(habit.value()).unwrap_or_default();
    let list = Vec::from_iter(value.split(',').map(|part| format!("\"{part}\""))).join(", ");
    let given = match habit.is_about(None) {
        Some(_) => format!("{flag} {value}"),
        None => flag.to_owned(),
    };
    let advice = advice.replace("{}", value).replace("{list}", &list);
    let advice = if records(name) { advice } else { for_input(advice, words) };
    Usage(format!("`{given}` is not supported; {advice}"))
}
