//! Events as perf spells them, and the numbers that the kernel knows them by.

mod breakpoint;
mod cache;
mod catalog;
mod list;
mod modifiers;
mod pfm;
mod pmu;
mod syntax;
mod terms;
pub(crate) mod tracefs;
pub(crate) mod uprobe;

use std::sync::Arc;

pub(crate) use perfpipe_perf::generic::{
    self, BREAKPOINT, HARDWARE_CACHE as CACHE, RAW, TRACEPOINT,
};
use perfpipe_perf::generic::{CPU_CLOCK, CYCLES, SOFTWARE};

pub use self::catalog::Catalog;
pub use self::list::Listed;
pub(crate) use self::modifiers::Modifiers;
pub(crate) use self::terms::Terms;
use self::uprobe::Uprobe;
use crate::cgroup::Cgroup;

/// An event that is well written, but that this machine or this user cannot have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lacking(pub String);

/// Events that count at the same times. Most events are alone in theirs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The first is the leader.
    pub(crate) members: Vec<EventSpec>,
    pub(crate) cgroup: Option<Cgroup>,
}

/// The fields of a `perf_event_attr` that say what is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Code {
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
    pub bp_type: u32,
}

/// One type of core of a hybrid CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Core {
    pub pmu: String,
    pub cpus: Vec<u32>,
}

/// An event on one type of core, with all that its text asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EventSpec {
    /// The text up to the modifiers.
    pub stem: String,
    pub code: Code,
    pub modifiers: Modifiers,
    pub terms: Terms,
    pub core: Option<Arc<Core>>,
    /// A tracepoint's `format` file.
    pub format: Option<String>,
    /// The kernel's test of a tracepoint's fields.
    pub filter: Option<String>,
    /// A uprobe becomes a tracepoint, and gets its `config`, when sampling starts.
    pub uprobe: Option<Uprobe>,
    /// Whether it is the one that follows threads on and off the CPUs.
    pub switches: bool,
    /// The `%return` probe whose calls this one follows, by its place among the events.
    pub entry_of: Option<usize>,
}

impl Code {
    pub fn new((kind, config): (u32, u64)) -> Self {
        Self { kind, config: [config, 0, 0], bp_type: 0 }
    }

    pub fn is_hardware(&self) -> bool {
        ![SOFTWARE, TRACEPOINT, BREAKPOINT].contains(&self.kind)
    }

    /// On a hybrid CPU the upper half of a generic event's `config` names the core type.
    pub fn is_cycles(&self) -> bool {
        (self.kind, self.config[0] & u64::from(u32::MAX)) == CYCLES
    }

    /// Any kind of page fault, or a fault of alignment or emulation.
    pub fn is_fault(&self) -> bool {
        generic::is_fault(self.kind, self.config[0])
    }

    pub fn is_clock(&self) -> bool {
        generic::is_clock(self.kind, self.config[0])
    }
}

impl EventSpec {
    pub fn new(stem: &str, code: Code) -> Self {
        Self { stem: stem.to_owned(), code, modifiers: Modifiers::none(), ..Self::default() }
    }

    /// The value of the column `event`.
    pub fn name(&self) -> String {
        let (stem, letters) = (&self.stem, &self.modifiers.written);
        match &self.terms.name {
            Some(name) => name.clone(),
            None if letters.is_empty() || stem.ends_with('/') => format!("{stem}{letters}"),
            None => format!("{stem}:{letters}"),
        }
    }

    /// The same event in user mode alone, unless its modifiers already choose the modes.
    pub fn in_user_mode(&self) -> Option<Self> {
        Some(Self { modifiers: self.modifiers.in_user_mode()?, ..self.clone() })
    }

    /// What stands in for `cycles` on a machine without hardware counters.
    pub fn on_the_clock(&self) -> Option<Self> {
        let terms = self.stem.find('/').map_or("", |start| &self.stem[start..]);
        let is_bare = ["cycles", "cpu-cycles"].contains(&self.stem.trim_end_matches(terms));
        (is_bare && self.code.is_cycles()).then(|| Self {
            stem: format!("cpu-clock{terms}"),
            code: Code::new(CPU_CLOCK),
            modifiers: self.modifiers.imprecise(),
            ..self.clone()
        })
    }
}

impl Group {
    pub(crate) fn of(event: EventSpec) -> Self {
        Self { members: vec![event], cgroup: None }
    }

    pub(crate) fn leader(&self) -> &EventSpec {
        &self.members[0]
    }

    /// Whether the leader alone samples, and reads the others' counts each time.
    pub(crate) fn is_led(&self) -> bool {
        self.members.len() > 1 && self.leader().modifiers.read
    }

    pub(crate) fn runs_on(&self, cpu: u32) -> bool {
        self.leader().core.as_ref().is_none_or(|core| core.cpus.contains(&cpu))
    }

    /// The members' names, the leader's first.
    pub fn names(&self) -> Vec<String> {
        self.members.iter().map(EventSpec::name).collect()
    }

    /// Whether its rows have `trace_*` columns.
    pub fn has_tracepoint(&self) -> bool {
        self.members.iter().any(|event| event.format.is_some())
    }

    /// Has the kernel keep only those hits of its tracepoints that pass the test.
    pub fn filter(&mut self, test: &str) {
        for event in self.members.iter_mut().filter(|event| event.format.is_some()) {
            let both = event.filter.as_ref().map(|first| format!("({first}) && ({test})"));
            event.filter = both.or(Some(test.to_owned()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(text: &str) -> EventSpec {
        Catalog::with_sysfs("/nowhere").parse(text).unwrap()[0].leader().clone()
    }

    #[test]
    fn fallbacks_keep_the_modes_and_say_so_in_the_name() {
        let clock = |text| event(text).on_the_clock().map(|it| it.name());
        assert_eq!(event("cycles").on_the_clock(), Some(event("cpu-clock")));
        assert_eq!(clock("cycles:ppk").unwrap(), "cpu-clock:k");
        assert_eq!(clock("cpu-cycles/period=9/Pu").unwrap(), "cpu-clock/period=9/u");
        assert_eq!(clock("instructions"), None);
        assert_eq!(event("cycles:p").in_user_mode(), Some(event("cycles:pu")));
        assert_eq!(event("cs/freq=9/").in_user_mode(), Some(event("cs/freq=9/u")));
        assert_eq!(event("cycles:k").in_user_mode(), None);
    }
}
