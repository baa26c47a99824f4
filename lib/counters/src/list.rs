//! The names of a machine's events, for `--list`.

use anyhow::Result;
use perfpipe_perf::generic::{EVENTS, HARDWARE};

use crate::event::cache;
use crate::event::catalog::Catalog;
use crate::event::patterns::matches_glob;
use crate::event::pfm::Pfm;
use crate::event::tracefs::Tracefs;
use crate::trial::TrialOpener;

/// An event that can be sampled here.
#[derive(Clone, Debug)]
pub struct ListedEvent {
    pub name: String,
    /// `hardware`, `software`, `cache`, `pmu`, `vendor`, `tracepoint`, `breakpoint` or `uprobe`.
    pub kind: &'static str,
    /// Its other names, its terms or its meaning.
    pub note: String,
}

/// What the pattern of `--list` asks for.
struct ListPattern {
    pattern: String,
    /// The kind of event, if the pattern names one.
    kind: Option<&'static str>,
}

impl ListPattern {
    fn new(pattern: &str) -> Self {
        const KINDS: &str = "hardware software cache pmu vendor tracepoint breakpoint uprobe";
        let pattern = pattern.to_lowercase();
        let kind = match pattern.as_str() {
            "hw" => Some("hardware"),
            "sw" => Some("software"),
            other => KINDS.split(' ').find(|&kind| kind == other),
        };
        Self { pattern, kind }
    }

    fn covers(&self, kind: &str, names: &[&str]) -> bool {
        let holds = |name: &&str| match name.to_lowercase() {
            name if self.pattern.contains(['*', '?', '[']) => matches_glob(&self.pattern, &name),
            name => name.contains(&self.pattern),
        };
        self.kind.map_or_else(|| names.iter().any(holds), |only| only == kind)
    }
}

/// The events that this user can sample here, of a kind or with a name that holds the pattern.
/// Each is tried, but for vendors' events and tracepoints, of which there are thousands.
pub fn list_events(catalog: &Catalog, pattern: &str) -> Result<Vec<ListedEvent>> {
    let wanted = ListPattern::new(pattern);
    let opener = TrialOpener::for_own_processes()?;
    let opens =
        |text: &str| catalog.parse(text).is_ok_and(|it| it.iter().any(|it| opener.opens(it)));

    let mut listed = Vec::new();
    let mut add = |kind: &'static str, names: &[&str], note: &str, trial: Option<&str>| {
        if wanted.covers(kind, names) && trial.is_none_or(opens) {
            listed.push(ListedEvent { name: names[0].to_owned(), kind, note: note.to_owned() });
        }
    };
    for &(kind, _, names) in EVENTS.iter().filter(|it| !["dummy", "bpf-output"].contains(&it.2[0]))
    {
        let note = names.get(1).map_or(String::new(), |other| format!("or {other}"));
        let kind = if kind == HARDWARE { "hardware" } else { "software" };
        add(kind, names, &note, Some(names[0]));
    }
    cache::names().for_each(|name| add("cache", &[&name], "", Some(&name)));
    for pmu in catalog.pmus() {
        let mut aliases = pmu.aliases();
        // AMD's sampling PMUs have no events to choose from.
        aliases.extend(pmu.name.starts_with("ibs_").then(String::new));
        for alias in aliases {
            let name = format!("{}/{alias}/", pmu.name);
            let terms = pmu.alias(&alias).unwrap_or_default();
            add("pmu", &[&name, &alias], &terms, Some(&format!("{name}P")));
        }
    }
    let has_counters = opens("cycles");
    if has_counters || std::env::var_os("LIBPFM_FORCE_PMU").is_some() {
        let events = Pfm::get().map(|pfm| pfm.events().to_vec());
        events.iter().flatten().for_each(|(name, note)| add("vendor", &[name], note, None));
        if events.is_none() {
            log::warn!("install libpfm4 to have the vendor's events too");
        }
    }
    let watch = "mem:ADDRESS[/LENGTH][:ACCESS]";
    add("breakpoint", &[watch], "ACCESS is r, w, rw or x", Some("mem:0x1000:w"));
    if rustix::process::geteuid().is_root() && catalog.pmus().iter().any(|it| it.name == "uprobe") {
        add("uprobe", &["BINARY:FUNCTION[+OFFSET][%return]"], "", None);
    }
    let tracefs = Tracefs::find();
    for name in tracefs.iter().flat_map(|tracefs| tracefs.names("*", "*")) {
        add("tracepoint", &[&name], "", None);
    }

    let only = wanted.kind;
    if !has_counters && (pattern.is_empty() || listed.is_empty() && only != Some("tracepoint")) {
        log::warn!("this machine has no hardware counters, as is usual in a virtual machine");
    }
    if let Err(unavailable) = tracefs
        && (pattern.is_empty() || listed.is_empty() && only.is_none_or(|it| it == "tracepoint"))
    {
        log::warn!("{unavailable}");
    }
    Ok(listed)
}
