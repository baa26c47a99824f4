//! Gives each event what the flags and the defaults ask for, where its own terms do not.

use anyhow::{Result, bail, ensure};
use perfpipe_perf::generic::SOFTWARE;
use perfpipe_replay::WaitMode;

use crate::event::{BREAKPOINT, Catalog, EventSpec, Group, TRACEPOINT};
use crate::{Branches, CallGraph, Cgroup, Config, Rate, Target};

/// At perf's 4000 Hz, every sample of a loop that runs each millisecond falls on one of the same four
/// spots. This rate spreads evenly over the usual timers, frame rates and audio buffers.
pub(crate) const USUAL_HERTZ: u64 = 3917;

impl Config {
    /// The groups to open. An error is a request that cannot be right on any machine.
    pub fn plan(&self, catalog: &Catalog) -> Result<Plan> {
        let mut groups = self.events.clone();
        if groups.is_empty() && self.waiting.is_none() {
            groups = catalog.parse("cycles")?;
        }
        let tells_time = |it: &Group| it.leader().code.is_clock() || it.leader().code.is_cycles();
        let needs_clock = self.waiting == Some(WaitMode::Wall) && !groups.iter().any(tells_time);
        let mut groups = self.in_cgroups(groups)?;
        if needs_clock {
            let mut clock = catalog.parse("cpu-clock")?;
            clock[0].members[0].modifiers.exclude_idle = true;
            groups.splice(..0, self.in_each_cgroup(&clock));
        }
        if let Some(waiting) = self.waiting {
            ensure!(
                self.cpus.is_none(),
                "a thread on another CPU would seem to wait; drop -C, or filter by `cpu` later"
            );
            let name = if waiting == WaitMode::Wall { "wall" } else { "off-cpu" };
            let mut switches = catalog.parse(&format!("context-switches/period=1,name={name}/"))?;
            switches[0].members[0].switches = true;
            groups.splice(..0, self.in_each_cgroup(&switches));
        }

        let needs_hardware = self.branches.is_some() || self.call_graph == Some(CallGraph::Lbr);
        ensure!(
            !needs_hardware || groups.iter().any(|group| group.leader().code.is_hardware()),
            "branch records come only with a hardware event; add -e cycles, or record stacks with -g"
        );
        for group in &mut groups {
            let (is_led, no_inherit) = (group.is_led(), group.leader().terms.no_inherit);
            for (place, event) in group.members.iter_mut().enumerate() {
                // The kernel wants a group to agree on this, and its leader alone to be pinned.
                event.terms.no_inherit = no_inherit;
                event.modifiers.pinned &= place == 0;
                event.modifiers.exclusive &= place == 0;
                if is_led && place > 0 {
                    event.terms.rate = None;
                    (event.terms.call_graph, event.terms.branches) = (None, None);
                    (event.modifiers.read, event.format) = (false, None);
                } else {
                    self.complete(event)?;
                }
            }
        }
        let is_twice = |(index, group): &(usize, &Group)| {
            group.leader().format.is_none()
                && groups[..*index].iter().any(|other| is_namesake(group, other))
        };
        if let Some((_, group)) = groups.iter().enumerate().find(is_twice) {
            bail!("the event `{}` is given twice; drop one", group.leader().name());
        }
        Ok(Plan { groups: name_apart(groups), branch_depth: catalog.branch_depth() })
    }

    fn complete(&self, event: &mut EventSpec) -> Result<()> {
        let (terms, code) = (&mut event.terms, event.code);
        // A page faults once, so at any lower rate most of a working set would be missing.
        let wants_each =
            [TRACEPOINT, BREAKPOINT].contains(&code.kind) || self.data && code.is_fault();
        let each = wants_each.then_some(Rate::Period(1));
        terms.rate = terms
            .rate
            .or(self.rate)
            .or(terms.advised_rate)
            .or(each)
            .or(Some(Rate::Frequency(USUAL_HERTZ)));
        let usual = self.call_graph.or(self.waiting.map(|_| CallGraph::FramePointers));
        let usual = usual.map(|method| match method {
            CallGraph::Lbr if !code.is_hardware() => CallGraph::FramePointers,
            method => method,
        });
        let call_graph = match (terms.call_graph.unwrap_or(usual), terms.stack_size) {
            (Some(CallGraph::Dwarf(_)), Some(size)) => Some(CallGraph::Dwarf(size)),
            (method, _) => method,
        };
        let mut branches = terms.branches.unwrap_or(self.branches.filter(|_| code.is_hardware()));
        if call_graph == Some(CallGraph::Lbr) {
            ensure!(
                branches.is_none(),
                "the branch records hold either branches or the stack; use -g with -b"
            );
            branches = Some(Branches::call_stack());
        }
        (terms.call_graph, terms.branches) = (Some(call_graph), Some(branches));
        Ok(())
    }

    fn cgroups(&self) -> &[Cgroup] {
        if let Target::Cgroups(cgroups) = &self.target { cgroups } else { &[] }
    }

    /// As in perf, a list of cgroups goes with a list of events of the same length.
    fn in_cgroups(&self, mut groups: Vec<Group>) -> Result<Vec<Group>> {
        let cgroups = self.cgroups();
        // The core types of one event follow each other, and share its cgroup.
        let mut places = Vec::with_capacity(groups.len());
        for (index, group) in groups.iter().enumerate() {
            let goes_on = index.checked_sub(1).is_some_and(|before| {
                let pmu = |it: &Group| it.leader().core.as_ref().map(|core| core.pmu.clone());
                groups[before].names() == group.names() && pmu(&groups[before]) < pmu(group)
            });
            places.push(places.last().map_or(0, |last| last + usize::from(!goes_on)));
        }
        let events = places.last().map_or(0, |last| last + 1);
        if events <= 1 || cgroups.len() <= 1 {
            return Ok(self.in_each_cgroup(&groups));
        }
        ensure!(events == cgroups.len(), "name one cgroup, or one for each of the {events} events");
        for (group, place) in groups.iter_mut().zip(places) {
            group.cgroup = Some(cgroups[place].clone());
        }
        Ok(groups)
    }

    fn in_each_cgroup(&self, groups: &[Group]) -> Vec<Group> {
        if self.cgroups().is_empty() {
            return groups.to_vec();
        }
        let copies = |cgroup: Cgroup| {
            groups.iter().map(move |it| Group { cgroup: Some(cgroup.clone()), ..it.clone() })
        };
        Cgroup::outermost(self.cgroups()).into_iter().flat_map(copies).collect()
    }
}

/// What is to be opened, before the machine has had its say.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) groups: Vec<Group>,
    pub(crate) branch_depth: Option<usize>,
}

/// Whether the two could count the same thing at the same time.
fn overlaps(one: &Group, other: &Group) -> bool {
    let is_nested = match (&one.cgroup, &other.cgroup) {
        (Some(one), Some(other)) => one.holds(other) || other.holds(one),
        _ => true,
    };
    let (own, others) = (&one.leader().core, &other.leader().core);
    is_nested && (own.is_none() || others.is_none() || own == others)
}

fn is_namesake(one: &Group, other: &Group) -> bool {
    let is_same = |one: &EventSpec, other: &EventSpec| {
        one.code == other.code && one.filter == other.filter && one.name() == other.name()
    };
    matches!((&one.members[..], &other.members[..]), ([one], [other]) if is_same(one, other))
        && overlaps(one, other)
}

/// Drops a lone event that is there already. Other namesakes get `#2`, so that no weights merge.
pub(crate) fn name_apart(groups: Vec<Group>) -> Vec<Group> {
    let (mut kept, mut names) = (Vec::<Group>::new(), Vec::<Vec<String>>::new());
    for mut group in groups {
        if kept.iter().any(|other| is_namesake(&group, other)) {
            continue;
        }
        let rivals = kept.iter().zip(&names).filter(|it| overlaps(&group, it.0));
        let mut taken: Vec<&String> = rivals.flat_map(|it| it.1).collect();
        taken.sort_unstable();
        let mut own = Vec::new();
        for event in &mut group.members {
            let first = event.name();
            for number in 2.. {
                let name = event.name();
                if taken.binary_search(&&name).is_err() && !own.contains(&name) {
                    own.push(name);
                    break;
                }
                event.terms.name = Some(format!("{first}#{number}"));
            }
        }
        kept.push(group);
        names.push(own);
    }
    kept
}

impl EventSpec {
    pub(crate) fn call_graph(&self) -> Option<CallGraph> {
        self.terms.call_graph.flatten()
    }

    pub(crate) fn branches(&self) -> Option<Branches> {
        self.terms.branches.flatten()
    }

    /// Whether its samples can say what address was touched.
    pub(crate) fn has_addresses(&self) -> bool {
        match self.code.kind {
            SOFTWARE => self.code.is_fault(),
            TRACEPOINT => false,
            BREAKPOINT => true,
            _ => self.modifiers.precise_ip > 0 || self.stem.starts_with("ibs_op"),
        }
    }
}
