//! The events on the command line: `-e` with `--filter`, `--dry-run` and `--list`.

use anyhow::{Error, Result};
use clap::ArgMatches;
use perfpipe_counters::{Catalog, Group, Unavailable, list_events};
use perfpipe_pipeline::Usage;
use perfpipe_sample::{Attributes, Config, Plan};
use perfpipe_table::printable;

/// A fault in an event is wrong usage, unless it is the machine's.
pub fn as_usage(error: Error) -> Error {
    if error.is::<Unavailable>() { error } else { Usage(format!("{error:#}")).into() }
}

/// Only the raw matches know which `-e` a `--filter` follows. An `-e` that names no counter is `None`.
pub fn read<'a>(
    catalog: &Catalog,
    events: impl Iterator<Item = Option<&'a str>>,
    filters: &[String],
    matches: &ArgMatches,
) -> Result<Vec<Group>> {
    let lists =
        events.map(|text| text.map_or(Ok(Vec::new()), |it| catalog.parse(it).map_err(as_usage)));
    let mut lists = lists.collect::<Result<Vec<_>>>()?;
    let places = |flag| matches.indices_of(flag).into_iter().flatten();
    for (test, place) in filters.iter().zip(places("filter")) {
        let before = places("event").filter(|&event| event < place).count();
        let groups = lists[..before].last_mut();
        let groups = groups.filter(|groups| groups.iter().any(Group::has_tracepoint));
        let misplaced = || Usage("--filter must follow an -e with a tracepoint".to_owned());
        groups.ok_or_else(misplaced)?.iter_mut().for_each(|group| group.filter(test));
    }
    Ok(lists.concat())
}

/// A line of JSON for each event.
pub fn dry_run(config: &Config, plan: &Plan) -> Result<Vec<Vec<u8>>> {
    Attributes::of(plan, config).into_iter().map(|it| Ok(serde_json::to_vec(&it)?)).collect()
}

/// A line for each event that matches.
pub fn list(catalog: &Catalog, pattern: &str) -> Result<Vec<Vec<u8>>> {
    let events = list_events(catalog, pattern)?;
    if events.is_empty() {
        log::warn!("no event that can be sampled here matches `{pattern}`");
    }
    let width = events.iter().map(|event| event.name.len()).max().unwrap_or(0).min(48);
    let lines = events.iter().map(|it| format!("{:width$}  {:10}  {}", it.name, it.kind, it.note));
    Ok(lines.map(|line| printable(line.trim_end()).as_bytes().to_vec()).collect())
}
