//! The events on the command line: `-e` with `--filter`, `--dry-run` and `--list`.

use anyhow::{Error, Result, ensure};
use clap::CommandFactory;
use perfpipe::{Outcome, Sink, TextOutput, Usage};
use perfpipe_counters::{Catalog, Group, Unavailable};
use perfpipe_sample::{Config, Plan};
use perfpipe_table::printable;

use crate::flags::Flags;

/// A fault in an event is wrong usage, unless it is the machine's.
pub fn as_usage(error: Error) -> Error {
    if error.is::<Unavailable>() { error } else { Usage(format!("{error:#}")).into() }
}

pub fn read(catalog: &Catalog, flags: &Flags) -> Result<Vec<Group>> {
    let lists = flags.event.iter().map(|text| catalog.parse(text).map_err(as_usage));
    let mut lists = lists.collect::<Result<Vec<_>>>()?;
    if !flags.filter.is_empty() {
        // Only the raw matches know which `-e` a filter follows.
        let matches = Flags::command().try_get_matches()?;
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        for (test, place) in flags.filter.iter().zip(places("filter")) {
            let before = places("event").filter(|&event| event < place).count();
            let groups = lists[..before].last_mut();
            let groups = groups.filter(|groups| groups.iter().any(Group::has_tracepoint));
            let misplaced = || Usage("--filter must follow an -e with a tracepoint".to_owned());
            groups.ok_or_else(misplaced)?.iter_mut().for_each(|group| group.filter(test));
        }
    }
    if let Some((key, _)) = flags.tag.iter().find(|(key, _)| key.starts_with("trace_")) {
        let clash = format!("`{key}` is named like a tracepoint's field; choose another key");
        ensure!(!lists.iter().flatten().any(Group::has_tracepoint), Usage(clash));
    }
    Ok(lists.concat())
}

pub fn dry_run(config: &Config, plan: &Plan) -> Result<Outcome> {
    TextOutput::open(None)?.fill(|output| {
        for attributes in perfpipe_sample::Attributes::of(plan, config) {
            writeln!(output.writer(), "{}", serde_json::to_string(&attributes)?)?;
        }
        Ok(Outcome::Complete)
    })
}

pub fn list(catalog: &Catalog, pattern: &str) -> Result<Outcome> {
    let events = perfpipe_counters::list_events(catalog, pattern)?;
    if events.is_empty() {
        log::warn!("no event that can be sampled here matches `{pattern}`");
    }
    let width = events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(48);
    TextOutput::open(None)?.fill(|output| {
        for event in &events {
            let line = format!("{:width$}  {:10}  {}", event.name, event.kind, event.note);
            writeln!(output.writer(), "{}", printable(line.trim_end()))?;
        }
        Ok(Outcome::Complete)
    })
}
