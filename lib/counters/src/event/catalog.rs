//! Looks names up in all the places that have events.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use perfpipe_perf::generic::{EVENTS, RAW, TRACEPOINT};

use super::breakpoint::parse_breakpoint;
use super::cache;
use super::code::EventCode;
use super::modifiers;
use super::modifiers::Modifiers;
use super::patterns::suggestion;
use super::pfm::Pfm;
use super::pmu::Pmu;
use super::spec::{EventSpec, Group};
use super::syntax;
use super::syntax::{ParsedEvent, ParsedGroup, Term};
use super::terms;
use super::tracefs::Tracefs;
use super::unavailable::Unavailable;
use super::uprobe;
use super::uprobe::Uprobe;

/// The events of a machine. It reads sysfs, tracefs and binaries, and opens no counter.
pub struct Catalog {
    sysfs: PathBuf,
    pmus: OnceCell<Vec<Pmu>>,
}

impl Default for Catalog {
    /// This machine's. As in perf, `SYSFS_PATH` names another sysfs.
    fn default() -> Self {
        let other = std::env::var_os("SYSFS_PATH").filter(|path| !path.is_empty());
        Self::with_sysfs(other.unwrap_or("/sys".into()))
    }
}

impl Catalog {
    pub fn with_sysfs(root: impl Into<PathBuf>) -> Self {
        Self { sysfs: root.into(), pmus: OnceCell::new() }
    }

    pub(crate) fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| Pmu::all(&self.sysfs))
    }

    /// How many branches a record holds on the core type that holds fewest.
    pub fn branch_depth(&self) -> Option<usize> {
        self.pmus().iter().filter_map(Pmu::branch_depth).min()
    }

    /// The names without a colon that [`Self::parse`] knows, whether or not they can be opened.
    fn names(&self) -> Vec<String> {
        let generic = EVENTS.iter().flat_map(|event| event.2).map(|&name| name.to_owned());
        let aliases = self.pmus().iter().flat_map(|pmu| pmu.aliases());
        let pfm = Pfm::get();
        let vendors = pfm.iter().flat_map(|pfm| pfm.events()).map(|event| event.0.clone());
        generic.chain(cache::names()).chain(aliases).chain(vendors).collect()
    }

    /// Reads the text of one `-e`. An error is a mistake in the text, unless it is [`Unavailable`].
    pub fn parse(&self, text: &str) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for ParsedGroup { members, modifiers } in syntax::parse(text)? {
            let mut events = Vec::new();
            for written in &members {
                events.extend(self.events(written, modifiers.unwrap_or_default())?);
            }
            // perf needs the auxiliary leader written out. Here it is added when the group is opened.
            let auxiliaries: Vec<_> = events.iter().filter_map(|event| event.auxiliary).collect();
            events.retain(|event| event.auxiliary.is_some() || !auxiliaries.contains(&event.code));
            match modifiers {
                Some(_) => groups.extend(by_core_type(events)),
                None => groups.extend(events.into_iter().map(Group::of)),
            }
        }
        Ok(groups)
    }

    /// One event, or one for each core type, or all the tracepoints that a pattern matches.
    fn events(&self, written: &ParsedEvent, group: &str) -> Result<Vec<EventSpec>> {
        let ParsedEvent { name, stem, .. } = *written;
        let in_event = || format!("in `{stem}`");
        let modifiers = Modifiers::new(written.modifiers, group).with_context(in_event)?;
        let terms = written.terms.as_deref().unwrap_or_default();
        let mut events = match self.on_pmus(written).with_context(in_event)? {
            Some(events) => events,
            None => {
                let mut events = self.named(written)?;
                for event in &mut events {
                    terms
                        .iter()
                        .try_for_each(|&it| apply_term(event, it))
                        .with_context(in_event)?;
                }
                events
            }
        };
        let names_pmu = written.terms.is_some() && self.pmus().iter().any(|pmu| pmu.name == name);
        let mut missing_on = Vec::new();
        if !names_pmu && events.iter().any(|event| event.core.is_some()) {
            missing_on.extend(self.pmus().iter().filter_map(|pmu| pmu.core.clone()));
            missing_on.retain(|core| events.iter().all(|event| event.core.as_ref() != Some(core)));
        }
        for event in &mut events {
            event.missing_on = missing_on.clone();
            if event.code.is_hardware() {
                event.auxiliary = self.pmus().iter().find_map(|pmu| pmu.auxiliary_of(event));
            }
            // What a pattern matched has its own name.
            event.stem = match event.format {
                Some(_) => format!("{}{}", event.stem, &stem[name.len()..]),
                None => stem.to_owned(),
            };
            event.modifiers = modifiers.clone();
        }
        Ok(events)
    }

    /// `pmu/terms/`, or an event that PMUs have a name for.
    fn on_pmus(&self, written: &ParsedEvent) -> Result<Option<Vec<EventSpec>>> {
        let ParsedEvent { name, terms, .. } = written;
        if name.contains(':') || !matches!(EventCode::generic(name), Ok(None)) {
            return Ok(None);
        }
        let mut terms = terms.clone().unwrap_or_default();
        let mut pmus: Vec<&Pmu> = Vec::new();
        if written.terms.is_some() {
            pmus.extend(self.pmus().iter().find(|pmu| pmu.name == *name));
            // A hybrid CPU has no `cpu`, which then stands for every core type.
            if pmus.is_empty() && *name == "cpu" {
                pmus.extend(self.pmus().iter().filter(|pmu| pmu.core.is_some()));
            }
        }
        if pmus.is_empty() {
            pmus.extend(self.pmus().iter().filter(|pmu| pmu.alias(name).is_some()));
            terms.insert(0, Term { key: name, value: None });
            // Only core types share an event: the instances of an uncore PMU cannot sample.
            match pmus.iter().any(|pmu| pmu.core.is_some()) {
                true => pmus.retain(|pmu| pmu.core.is_some()),
                false => pmus.truncate(1),
            }
        }
        let mut events: Vec<_> = pmus.iter().map(|pmu| pmu.event(&terms)).collect();
        // Core types differ in their events and terms, and one type that has them is enough.
        if events.iter().any(Result::is_ok) {
            events.retain(Result::is_ok);
        }
        (!events.is_empty()).then(|| events.into_iter().collect()).transpose()
    }

    fn named(&self, written: &ParsedEvent) -> Result<Vec<EventSpec>> {
        let name = written.name;
        let raw = syntax::raw(name).map(|config| EventCode::new((RAW, config)));
        if let Some(code) = EventCode::generic(name)?.or(raw) {
            return Ok(self.on_every_core_type(code));
        }
        let Some((first, second)) = name.split_once(':') else {
            return self.vendor_events(name).ok_or_else(|| self.unknown(written));
        };
        if first == "mem" {
            return Ok(vec![EventSpec::new(name, parse_breakpoint(second)?)]);
        } else if first.contains('/') {
            return uprobe_events(Path::new(first), second);
        }
        let tracefs = Tracefs::find();
        if let Ok(tracefs) = &tracefs
            && let names = tracefs.names(first, second)
            && !names.is_empty()
        {
            return names.iter().map(|name| tracefs.event(name)).collect();
        } else if let Some(events) = self.vendor_events(name) {
            return Ok(events);
        }
        // What was taken for a second name may be modifiers with a mistake.
        let (event, letters) = name.rsplit_once(':').unwrap_or_default();
        let unmodified = ParsedEvent { name: event, terms: None, stem: event, modifiers: "" };
        let is_event = match (event.split_once(':'), &tracefs) {
            (Some((one, other)), Ok(tracefs)) => !tracefs.names(one, other).is_empty(),
            (Some(_), Err(_)) => false,
            (None, _) => self.events(&unmodified, "").is_ok(),
        };
        if is_event {
            modifiers::check(letters).with_context(|| format!("in `{name}`"))?;
        }
        match (uprobe::locate(first), tracefs) {
            (Some(path), Ok(tracefs)) if tracefs.names(first, "*").is_empty() => {
                uprobe_events(&path, second)
            }
            (Some(path), Err(_)) if first.starts_with("lib") => uprobe_events(&path, second),
            // `signal` and `task` are subsystems, and may well be programs too.
            (Some(path), Err(unavailable)) => uprobe_events(&path, second)
                .map_err(|error| Unavailable(format!("{error:#} (and {unavailable})")).into()),
            (None, Err(unavailable)) => Err(Unavailable(format!("`{name}`: {unavailable}")).into()),
            (_, Ok(tracefs)) => match suggestion(name, tracefs.names("*", "*")) {
                Some(near) => bail!("unknown tracepoint `{name}`; {near}"),
                None => bail!(
                    "`{name}` is no tracepoint of this kernel, nor a function of a program; \
                     `psample --list tracepoint` shows the tracepoints"
                ),
            },
        }
    }

    fn on_every_core_type(&self, code: EventCode) -> Vec<EventSpec> {
        let pmus = if code.is_hardware() { self.pmus() } else { &[] };
        let on = |pmu: &Pmu| {
            let code = match code.kind {
                RAW => EventCode { kind: pmu.kind, ..code },
                _ => pmu.narrow(code),
            };
            Some(EventSpec { core: Some(pmu.core.clone()?), ..EventSpec::new("", code) })
        };
        let events: Vec<_> = pmus.iter().filter_map(on).collect();
        if events.is_empty() { vec![EventSpec::new("", code)] } else { events }
    }

    fn vendor_events(&self, name: &str) -> Option<Vec<EventSpec>> {
        let codes = Pfm::get()?.codes(name);
        let on = |pmu: &Pmu| {
            let code = *codes.iter().find(|code| code.kind == pmu.kind)?;
            Some(EventSpec { core: Some(pmu.core.clone()?), ..EventSpec::new("", code) })
        };
        let events: Vec<_> = self.pmus().iter().filter_map(on).collect();
        Some(if events.is_empty() { vec![EventSpec::new("", *codes.first()?)] } else { events })
    }

    fn unknown(&self, written: &ParsedEvent) -> Error {
        let name = written.name;
        let pmus = self.pmus().iter().map(|pmu| pmu.name.clone());
        let has_terms = written.terms.is_some();
        let is_foreign = |term: &Term| !terms::NAMES.contains(&term.key);
        if has_terms && (name == "cpu" || written.terms.iter().flatten().any(is_foreign)) {
            let all = format!("it has {}", pmus.clone().collect::<Vec<_>>().join(", "));
            let hint = suggestion(name, pmus).unwrap_or(all);
            return Unavailable(format!("this machine has no PMU `{name}`; {hint}")).into();
        }
        let known = self.names().into_iter().chain(pmus.filter(|_| has_terms));
        if ["mem-loads", "mem-stores"].contains(&name) {
            let hint = "for data addresses use -e page-faults, or -e ibs_op// on AMD";
            return Unavailable(format!("this machine has no event `{name}`; {hint}")).into();
        }
        let hint = suggestion(name, known).unwrap_or_else(|| match Pfm::get() {
            Some(_) => "`psample --list` shows what this machine has".to_owned(),
            None => "see `psample --list`; a vendor's name needs the package libpfm4".to_owned(),
        });
        anyhow!("unknown event `{name}`; {hint}")
    }
}

fn apply_term(event: &mut EventSpec, term: Term) -> Result<()> {
    if terms::apply(&mut event.code, &mut event.terms, term)? {
        return Ok(());
    }
    let near = suggestion(term.key, terms::NAMES.iter().map(|&name| name.to_owned()));
    let all = || format!("the terms are {}", terms::NAMES.join(", "));
    bail!("unknown term `{}`; {}", term.key, near.unwrap_or_else(all))
}

fn uprobe_events(path: &Path, location: &str) -> Result<Vec<EventSpec>> {
    let uprobe = Some(Uprobe::find(path, location)?);
    Ok(vec![EventSpec { uprobe, ..EventSpec::new("", EventCode::new((TRACEPOINT, 0))) }])
}

/// A group cannot span core types, so each type gets one, with the members that need none.
fn by_core_type(events: Vec<EventSpec>) -> Vec<Group> {
    let mut cores = Vec::new();
    for event in events.iter().filter(|event| event.core.is_some()) {
        if !cores.contains(&event.core) {
            cores.push(event.core.clone());
        }
    }
    if cores.is_empty() {
        return vec![Group { members: events, cgroup: None }];
    }
    let group = |core: Option<_>| {
        let own = events.iter().filter(|event| event.core.is_none() || event.core == core);
        let members = own.map(|event| EventSpec { core: core.clone(), ..event.clone() }).collect();
        Group { members, cgroup: None }
    };
    cores.into_iter().map(group).collect()
}
