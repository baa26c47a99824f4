//! The PMUs that sysfs describes: their terms, their named events and their CPUs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::code::EventCode;
use super::patterns::suggestion;
use super::spec::{CoreType, EventSpec, MEM_LOADS_AUX};
use super::syntax;
use super::syntax::Term;
use super::terms;
use crate::cpus::parse_cpus;
use crate::proc::folder_entries;

pub(crate) struct Pmu {
    pub name: String,
    pub kind: u32,
    /// Its CPUs, if it is one of several PMUs of cores.
    pub core: Option<Arc<CoreType>>,
    folder: PathBuf,
}

fn read(path: PathBuf) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

impl Pmu {
    pub fn all(sysfs: &Path) -> Vec<Pmu> {
        let devices = sysfs.join("bus/event_source/devices");
        let open = |name: String| {
            let folder = devices.join(&name);
            let kind = read(folder.join("type"))?.parse().ok()?;
            let cpus = read(folder.join("cpus")).map(|it| parse_cpus(&it).unwrap_or_default());
            let core = cpus.map(|cpus| Arc::new(CoreType { pmu: name.clone(), cpus }));
            Some(Pmu { name, kind, core, folder })
        };
        let mut pmus: Vec<Pmu> = folder_entries(&devices).into_iter().filter_map(open).collect();
        // An Arm PMU lists its CPUs even when it is the only one.
        if pmus.iter().filter(|pmu| pmu.core.is_some()).count() == 1 {
            pmus.iter_mut().for_each(|pmu| pmu.core = None);
        }
        pmus
    }

    /// The names of its events. The files with a dot describe another file's unit.
    pub fn aliases(&self) -> Vec<String> {
        let notes = [".scale", ".unit", ".per-pkg", ".snapshot"];
        let mut names = folder_entries(&self.folder.join("events"));
        names.retain(|name| !notes.iter().any(|note| name.ends_with(note)));
        names
    }

    /// The terms that a named event stands for.
    pub fn alias(&self, name: &str) -> Option<String> {
        let name = self.aliases().into_iter().find(|alias| alias.eq_ignore_ascii_case(name))?;
        read(self.folder.join("events").join(name))
    }

    /// How many branches its records hold.
    pub fn branch_depth(&self) -> Option<usize> {
        read(self.folder.join("caps/branches"))?.parse().ok().filter(|&depth| depth > 0)
    }

    /// A generic event as it is opened on this PMU alone.
    pub fn narrow(&self, mut code: EventCode) -> EventCode {
        if self.core.is_some() {
            code.config[0] |= u64::from(self.kind) << 32;
        }
        code
    }

    /// The event that the terms describe. A term that is written overrides one of a named event.
    pub fn event(&self, written: &[Term]) -> Result<EventSpec> {
        let formats = folder_entries(&self.folder.join("format"));
        let is_format = |term: &Term| formats.iter().any(|format| format == term.key);
        let mut event = EventSpec::new("", EventCode::new((self.kind, 0)));
        event.core = self.core.clone();
        let (mut named, mut own) = (None, Vec::new());
        for &term in written {
            let name = match term.value {
                None if !is_format(&term) => Some(term.key),
                Some(name) if term.key == "event" && syntax::number(name).is_none() => Some(name),
                _ => None,
            };
            let generic = name.map(EventCode::generic).transpose()?.flatten();
            let (alias, generic) = (name.and_then(|it| self.alias(it)), generic);
            let generic = generic.filter(|code| code.is_hardware() && self.counts_cores());
            match (name, generic, alias) {
                // Only a core type needs the generic number, and only that number can name one.
                (Some(name), generic, alias) if generic.is_some() || alias.is_some() => {
                    ensure!(named.is_none(), "`{name}` is a second event; list the two apart");
                    let generic = generic.filter(|_| self.core.is_some() || alias.is_none());
                    event.code = generic.map_or(event.code, |code| self.narrow(code));
                    named = Some(alias.filter(|_| generic.is_none()).unwrap_or_default() + "/");
                }
                _ => own.push(term),
            }
        }
        let given = syntax::terms(&mut named.as_deref().unwrap_or("/"))?;
        let mut fields = BTreeMap::new();
        for (index, &term) in given.iter().chain(&own).enumerate() {
            if is_format(&term) {
                fields.insert(term.key, term);
            } else if let (Some(config), None) = (syntax::raw(term.key), term.value) {
                event.code.config[0] = config;
            } else if !terms::apply(&mut event.code, &mut event.terms, term)? {
                return Err(self.unknown(term.key, formats));
            }
            if index < given.len() {
                event.terms.default_rate = event.terms.rate.take().or(event.terms.default_rate);
            }
        }
        for term in fields.into_values() {
            ensure!(term.value != Some("?"), "this event needs `{}=VALUE` as well", term.key);
            self.set_bits(term, &mut event.code)?;
        }
        Ok(event)
    }

    /// Sapphire Rapids and Alder Lake's P-cores tell the data source of `mem-loads` only while
    /// `mem-loads-aux` counts. The kernel lists that where it is needed, and knows `mem-loads` by its
    /// event and umask, however it was written.
    pub fn auxiliary_of(&self, event: &EventSpec) -> Option<EventCode> {
        const EVENT_AND_UMASK: u64 = 0xffff;
        if (self.kind, &self.core) != (event.code.kind, &event.core) {
            return None;
        }
        let code = |key| Some(self.event(&[Term { key, value: None }]).ok()?.code);
        let (auxiliary, loads) = (code(MEM_LOADS_AUX)?, code("mem-loads")?);
        ((loads.config[0] ^ event.code.config[0]) & EVENT_AND_UMASK == 0).then_some(auxiliary)
    }

    fn counts_cores(&self) -> bool {
        self.name == "cpu" || self.folder.join("cpus").exists()
    }

    fn unknown(&self, key: &str, formats: Vec<String>) -> anyhow::Error {
        let own = if formats.is_empty() { "config".to_owned() } else { formats.join(", ") };
        let common = terms::NAMES.iter().map(|&name| name.to_owned());
        let hint = suggestion(key, formats.into_iter().chain(self.aliases()).chain(common));
        let hint = hint.unwrap_or_else(|| format!("its own terms are {own}"));
        anyhow::anyhow!("the PMU `{}` has no term or event `{key}`; {hint}", self.name)
    }

    /// Puts a value into the bits that a format such as `config:0-7,32-35` lists.
    fn set_bits(&self, term: Term, code: &mut EventCode) -> Result<()> {
        let (key, mut value) = (term.key, term.number()?);
        let format = read(self.folder.join("format").join(key)).unwrap_or_default();
        let unreadable = || format!("sysfs gives `{key}` the format `{format}`, which is unknown");
        let (word, bits) = format.split_once(':').with_context(unreadable)?;
        let bits = parse_cpus(bits).ok().filter(|bits| bits.iter().all(|&bit| bit < 64));
        let bits = bits.with_context(unreadable)?;
        let word = match ["config", "config1", "config2"].iter().position(|&it| it == word) {
            Some(index) => &mut code.config[index],
            None if value == 0 => return Ok(()),
            None => bail!("`{key}` lies in {word}, which psample cannot set; drop it"),
        };
        for bit in &bits {
            *word |= (value & 1) << bit;
            value >>= 1;
        }
        ensure!(value == 0, "`{key}` has {} bits, which cannot hold that value", bits.len());
        Ok(())
    }
}
