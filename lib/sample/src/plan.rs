//! Gives each event what the flags and the defaults ask for, where its own terms do not.

use anyhow::{Result, bail, ensure};
use perfpipe_counters::{
    Branches, CallGraph, Catalog, Cgroup, DEFAULT_FREQUENCY, EventSpec, Group, Rate, is_duplicate,
    make_names_unique,
};
use perfpipe_perf::generic::{BREAKPOINT, TRACEPOINT};

use crate::config::{Config, Target};
use crate::wakers;

/// What is to be opened, before it has been tried on this machine.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) groups: Vec<Group>,
    pub(crate) branch_depth: Option<usize>,
}

impl Plan {
    /// The groups to open. An error is a request that cannot be right on any machine.
    pub fn new(config: &Config, catalog: &Catalog) -> Result<Self> {
        let mut groups = config.events.clone();
        if groups.is_empty() && config.heap_interval.is_some() {
            // For the records about processes and their mappings.
            groups.push(Group::dummy());
            let terms = &mut groups[0].members[0].terms;
            (terms.rate, terms.call_graph) = (Some(Rate::Period(1)), Some(None));
        } else if groups.is_empty() && config.waiting.is_none() {
            groups = catalog.parse("cycles")?;
        }
        let tells_time = |it: &Group| it.leader().code.is_clock() || it.leader().code.is_cycles();
        let needs_clock =
            config.waiting.is_some_and(|it| it.is_wall) && !groups.iter().any(tells_time);
        let mut groups = in_cgroups(config, groups)?;
        if needs_clock {
            let mut clock = catalog.parse("cpu-clock")?;
            clock[0].members[0].modifiers.exclude_idle = true;
            groups.splice(..0, in_each_cgroup(config, &clock));
        }
        if let Some(waiting) = config.waiting {
            ensure!(
                config.cpus.is_none(),
                "a thread on another CPU would seem to wait; drop -C, or filter by `cpu` later"
            );
            let name = waiting.event();
            let mut switches = catalog.parse(&format!("context-switches/period=1,name={name}/"))?;
            (switches[0].members[0].switches, switches[0].members[0].is_for_waits) = (true, true);
            groups.splice(..0, in_each_cgroup(config, &switches));
            if waiting.wakers {
                let [switch, waking] = wakers::tracepoints(catalog)?;
                groups.extend(in_each_cgroup(config, &[switch]).into_iter().chain([waking]));
            }
        } else if config.latency {
            // Any user may have the records of switches, though not their samples.
            let mut switches = Group::dummy();
            (switches.members[0].switches, switches.members[0].terms.call_graph) =
                (true, Some(None));
            switches.members[0].terms.rate = Some(Rate::Period(1));
            groups.extend(in_each_cgroup(config, &[switches]));
        }

        let needs_hardware = config.branches.is_some() || config.call_graph == Some(CallGraph::Lbr);
        ensure!(
            !needs_hardware || groups.iter().any(|group| group.leader().code.is_hardware()),
            "branch records come only with a hardware event; add -e cycles, or record stacks with -g"
        );
        for group in &mut groups {
            let (is_leader_sampled, no_inherit) =
                (group.is_leader_sampled(), group.leader().terms.no_inherit);
            for (index, event) in group.members.iter_mut().enumerate() {
                // The kernel wants a group to agree on this, and its leader alone to be pinned.
                event.terms.no_inherit = no_inherit;
                event.modifiers.pinned &= index == 0;
                event.modifiers.exclusive &= index == 0;
                if is_leader_sampled && index > 0 {
                    event.terms.rate = None;
                    (event.terms.call_graph, event.terms.branches) = (None, None);
                    (event.modifiers.read, event.format) = (false, None);
                } else {
                    apply_defaults(config, event)?;
                }
            }
        }
        let is_twice = |(index, group): &(usize, &Group)| {
            group.leader().format.is_none()
                && groups[..*index].iter().any(|other| is_duplicate(group, other))
        };
        if let Some((_, group)) = groups.iter().enumerate().find(is_twice) {
            bail!("the event `{}` is given twice; drop one", group.leader().name());
        }
        Ok(Self { groups: make_names_unique(groups), branch_depth: catalog.branch_depth() })
    }
}

/// Gives the event the rate, stacks and branches that its own terms leave open.
fn apply_defaults(config: &Config, event: &mut EventSpec) -> Result<()> {
    let (terms, code) = (&mut event.terms, event.code);
    // A page faults once, so at any lower rate most of a working set would be missing.
    let wants_each =
        [TRACEPOINT, BREAKPOINT].contains(&code.kind) || config.data && code.is_fault();
    let each = wants_each.then_some(Rate::Period(1));
    terms.rate = terms
        .rate
        .or(config.rate)
        .or(terms.default_rate)
        .or(each)
        .or(Some(Rate::Frequency(DEFAULT_FREQUENCY)));
    let usual = config.call_graph.or(config.waiting.map(|_| CallGraph::AUTO));
    let usual = usual.map(|method| match method {
        CallGraph::Lbr if !code.is_hardware() => CallGraph::FramePointers,
        method => method,
    });
    let call_graph = match (terms.call_graph.unwrap_or(usual), terms.stack_size) {
        (Some(CallGraph::Dwarf(_)), Some(size)) => Some(CallGraph::Dwarf(size)),
        (Some(CallGraph::Auto(_)), Some(size)) => Some(CallGraph::Auto(size)),
        (method, _) => method,
    };
    let mut branches = terms.branches.unwrap_or(config.branches.filter(|_| code.is_hardware()));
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

fn cgroups_of(config: &Config) -> &[Cgroup] {
    if let Target::Cgroups(cgroups) = &config.target { cgroups } else { &[] }
}

/// As in perf, a list of cgroups goes with a list of events of the same length.
pub(crate) fn in_cgroups(config: &Config, mut groups: Vec<Group>) -> Result<Vec<Group>> {
    let cgroups = cgroups_of(config);
    // The core types of one event follow each other, and share its cgroup.
    let mut event_indices = Vec::with_capacity(groups.len());
    for (index, group) in groups.iter().enumerate() {
        let is_same_event = index.checked_sub(1).is_some_and(|before| {
            let pmu = |it: &Group| it.leader().core.as_ref().map(|core| core.pmu.clone());
            groups[before].names() == group.names() && pmu(&groups[before]) < pmu(group)
        });
        event_indices
            .push(event_indices.last().map_or(0, |last| last + usize::from(!is_same_event)));
    }
    let events = event_indices.last().map_or(0, |last| last + 1);
    if events <= 1 || cgroups.len() <= 1 {
        return Ok(in_each_cgroup(config, &groups));
    }
    ensure!(events == cgroups.len(), "name one cgroup, or one for each of the {events} events");
    for (group, index) in groups.iter_mut().zip(event_indices) {
        group.cgroup = Some(cgroups[index].clone());
    }
    Ok(groups)
}

fn in_each_cgroup(config: &Config, groups: &[Group]) -> Vec<Group> {
    if cgroups_of(config).is_empty() {
        return groups.to_vec();
    }
    let copies = |cgroup: Cgroup| {
        groups.iter().map(move |it| Group { cgroup: Some(cgroup.clone()), ..it.clone() })
    };
    Cgroup::outermost(cgroups_of(config)).into_iter().flat_map(copies).collect()
}
