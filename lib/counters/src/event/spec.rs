//! An event with all that its text asks for, and groups of events.

use std::sync::Arc;

use perfpipe_perf::generic::{BREAKPOINT, CPU_CLOCK, DUMMY, SOFTWARE, TRACEPOINT};

use super::code::EventCode;
use super::modifiers::Modifiers;
use super::terms::Terms;
use super::uprobe::Uprobe;
use crate::branches::Branches;
use crate::call_graph::CallGraph;
use crate::cgroup::Cgroup;

/// The name of [`EventSpec::auxiliary`] in sysfs.
pub(crate) const MEM_LOADS_AUX: &str = "mem-loads-aux";

/// Events that count at the same times. Most events are alone in theirs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The first is the leader.
    pub members: Vec<EventSpec>,
    pub cgroup: Option<Cgroup>,
}

/// One type of core of a hybrid CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreType {
    pub pmu: String,
    pub cpus: Vec<u32>,
}

/// An event on one type of core, with all that its text asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventSpec {
    /// The text up to the modifiers.
    pub stem: String,
    pub code: EventCode,
    pub modifiers: Modifiers,
    pub terms: Terms,
    pub core: Option<Arc<CoreType>>,
    /// The core types that its text asks for, and that have no such event.
    pub missing_on: Vec<Arc<CoreType>>,
    /// The event that must lead its group if its samples are to tell the source of their data.
    pub auxiliary: Option<EventCode>,
    /// A tracepoint's `format` file.
    pub format: Option<String>,
    /// The kernel's test of a tracepoint's fields.
    pub filter: Option<String>,
    /// A uprobe becomes a tracepoint, and gets its `config`, when sampling starts.
    pub uprobe: Option<Uprobe>,
    /// Whether it is the one that follows threads on and off the CPUs.
    pub switches: bool,
    /// Whether it was added to follow waits, so that its samples make no rows of their own.
    pub is_for_waits: bool,
    /// Whether it counts on every CPU, whatever the target is.
    pub is_system_wide: bool,
    /// The `%return` probe whose calls this one follows, by its index among the events.
    pub entry_of: Option<usize>,
    /// Whether it is opened once for each size of stack copy, of which one counts at a time.
    pub has_variants: bool,
}

impl EventSpec {
    pub fn new(stem: &str, code: EventCode) -> Self {
        Self { stem: stem.to_owned(), code, modifiers: Modifiers::none(), ..Self::default() }
    }

    pub fn call_graph(&self) -> Option<CallGraph> {
        self.terms.call_graph.flatten()
    }

    pub fn branches(&self) -> Option<Branches> {
        self.terms.branches.flatten()
    }

    /// Whether its samples can say what address was touched.
    pub fn has_addresses(&self) -> bool {
        match self.code.kind {
            SOFTWARE => self.code.is_fault(),
            TRACEPOINT => false,
            BREAKPOINT => true,
            _ => self.modifiers.precise_ip > 0 || self.stem.starts_with("ibs_op"),
        }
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
    pub fn as_cpu_clock(&self) -> Option<Self> {
        let terms = self.stem.find('/').map_or("", |start| &self.stem[start..]);
        let is_bare = ["cycles", "cpu-cycles"].contains(&self.stem.trim_end_matches(terms));
        (is_bare && self.code.is_cycles()).then(|| Self {
            stem: format!("cpu-clock{terms}"),
            code: EventCode::new(CPU_CLOCK),
            modifiers: self.modifiers.imprecise(),
            ..self.clone()
        })
    }
}

impl Group {
    pub fn of(event: EventSpec) -> Self {
        Self { members: vec![event], cgroup: None }
    }

    /// One that counts nothing but the time for which it runs.
    pub fn dummy() -> Self {
        let mut event = EventSpec::new("a counter", EventCode::new(DUMMY));
        event.modifiers = event.modifiers.in_user_mode().unwrap_or_default();
        (event.modifiers.written, event.modifiers.exclude_guest) = (String::new(), false);
        Self::of(event)
    }

    pub fn leader(&self) -> &EventSpec {
        &self.members[0]
    }

    /// Whether the leader alone samples, and reads the others' counts each time.
    pub fn is_leader_sampled(&self) -> bool {
        self.members.len() > 1 && self.leader().modifiers.read
    }

    /// The event that is opened ahead of the members, and gives no rows. `data` says whether
    /// samples tell their data source. With `:S` the member that samples must itself lead.
    pub(crate) fn auxiliary_leader(&self, data: bool) -> Option<EventCode> {
        let code = self.members.iter().find_map(|event| event.auxiliary);
        code.filter(|_| data && !self.is_leader_sampled())
    }

    /// The name of the leader as the kernel sees it, if it leads anything.
    pub fn leader_name(&self, data: bool) -> Option<String> {
        let auxiliary = self.auxiliary_leader(data).map(|_| MEM_LOADS_AUX.to_owned());
        auxiliary.or_else(|| (self.members.len() > 1).then(|| self.leader().name()))
    }

    pub fn runs_on(&self, cpu: u32) -> bool {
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
    use crate::Catalog;

    fn event(text: &str) -> EventSpec {
        Catalog::with_sysfs("/nowhere").parse(text).unwrap()[0].leader().clone()
    }

    #[test]
    fn fallbacks_keep_the_modes_and_say_so_in_the_name() {
        let clock = |text| event(text).as_cpu_clock().map(|it| it.name());
        assert_eq!(event("cycles").as_cpu_clock(), Some(event("cpu-clock")));
        assert_eq!(clock("cycles:ppk").unwrap(), "cpu-clock:k");
        assert_eq!(clock("cpu-cycles/period=9/Pu").unwrap(), "cpu-clock/period=9/u");
        assert_eq!(clock("instructions"), None);
        assert_eq!(event("cycles:p").in_user_mode(), Some(event("cycles:pu")));
        assert_eq!(event("cs/freq=9/").in_user_mode(), Some(event("cs/freq=9/u")));
        assert_eq!(event("cycles:k").in_user_mode(), None);
    }
}
