//! The names of a machine's events, for `--list` and for suggestions.

use std::ffi::CString;
use std::fs;
use std::path::Path;

use anyhow::Result;
use perfpipe_perf::generic::{EVENTS, HARDWARE};

use super::pfm::Pfm;
use super::tracefs::Tracefs;
use super::{Catalog, cache};
use crate::settle::Tester;

/// An event that can be sampled here.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    /// `hardware`, `software`, `cache`, `pmu`, `vendor`, `tracepoint`, `breakpoint` or `uprobe`.
    pub kind: &'static str,
    /// Its other names, its terms or its meaning.
    pub note: String,
}

/// The names in a folder, in order.
pub(super) fn entries(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// Whether a shell's pattern matches the whole name.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
    // SAFETY: both strings end in a NUL.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}

/// Asks whether the nearest names were meant: those a few slips away, or else those that go on.
pub(super) fn suggestion(name: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let name = name.to_lowercase();
    let most = (name.len() / 3).clamp(1, 3);
    let distance = |known: &str| match known.to_lowercase() {
        known
            if known.len().abs_diff(name.len()) <= most
                && let slips = strsim::osa_distance(&known, &name)
                && slips <= most =>
        {
            Some(slips)
        }
        known => (name.len() >= 4 && known.contains(&name)).then_some(most + 1),
    };
    let mut near: Vec<_> = known.into_iter().filter_map(|it| Some((distance(&it)?, it))).collect();
    near.sort_by_key(|(distance, name)| (*distance, name.len()));
    near.dedup();
    let least = near.first()?.0;
    let best = near.iter().take_while(|it| it.0 == least).take(3).map(|it| format!("`{}`", it.1));
    Some(format!("did you mean {}?", best.collect::<Vec<_>>().join(" or ")))
}

/// What the pattern of `--list` asks for.
struct Wanted {
    pattern: String,
    /// The kind of event, if the pattern names one.
    kind: Option<&'static str>,
}

impl Wanted {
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
            name if self.pattern.contains(['*', '?', '[']) => matches(&self.pattern, &name),
            name => name.contains(&self.pattern),
        };
        self.kind.map_or_else(|| names.iter().any(holds), |only| only == kind)
    }
}

impl Catalog {
    /// The names without a colon that [`Self::parse`] knows, whether or not they can be opened.
    pub(super) fn names(&self) -> Vec<String> {
        let generic = EVENTS.iter().flat_map(|event| event.2).map(|&name| name.to_owned());
        let aliases = self.pmus().iter().flat_map(|pmu| pmu.aliases());
        let pfm = Pfm::get();
        let vendors = pfm.iter().flat_map(|pfm| pfm.events()).map(|event| event.0.clone());
        generic.chain(cache::names()).chain(aliases).chain(vendors).collect()
    }

    /// The events that this user can sample here, of a kind or with a name that holds the pattern.
    /// Each is tried, but for vendors' events and tracepoints, of which there are thousands.
    pub fn list(&self, pattern: &str) -> Result<Vec<Listed>> {
        let wanted = Wanted::new(pattern);
        let tester = Tester::new()?;
        let opens =
            |text: &str| self.parse(text).is_ok_and(|it| it.iter().any(|it| tester.opens(it)));

        let mut listed = Vec::new();
        let mut add = |kind: &'static str, names: &[&str], note: &str, trial: Option<&str>| {
            if wanted.covers(kind, names) && trial.is_none_or(opens) {
                listed.push(Listed { name: names[0].to_owned(), kind, note: note.to_owned() });
            }
        };
        for &(kind, _, names) in
            EVENTS.iter().filter(|it| !["dummy", "bpf-output"].contains(&it.2[0]))
        {
            let note = names.get(1).map_or(String::new(), |other| format!("or {other}"));
            let kind = if kind == HARDWARE { "hardware" } else { "software" };
            add(kind, names, &note, Some(names[0]));
        }
        cache::names().for_each(|name| add("cache", &[&name], "", Some(&name)));
        for pmu in self.pmus() {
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
        if rustix::process::geteuid().is_root() && self.pmus().iter().any(|it| it.name == "uprobe")
        {
            add("uprobe", &["BINARY:FUNCTION[+OFFSET][%return]"], "", None);
        }
        let tracefs = Tracefs::find();
        for name in tracefs.iter().flat_map(|tracefs| tracefs.names("*", "*")) {
            add("tracepoint", &[&name], "", None);
        }

        let only = wanted.kind;
        if !has_counters && (pattern.is_empty() || listed.is_empty() && only != Some("tracepoint"))
        {
            log::warn!("this machine has no hardware counters, as is usual in a virtual machine");
        }
        if let Err(lacking) = tracefs
            && (pattern.is_empty() || listed.is_empty() && only.is_none_or(|it| it == "tracepoint"))
        {
            log::warn!("{lacking}");
        }
        Ok(listed)
    }
}
