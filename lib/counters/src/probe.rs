//! Tries each event before sampling, and changes it as little as this machine and user need.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use perfpipe_perf::generic::{DUMMY, TRACEPOINT};

use crate::diagnose::diagnose;
use crate::event::code::EventCode;
use crate::event::spec::{CoreType, EventSpec, Group};
use crate::event::terms::{DEFAULT_FREQUENCY, Rate};
use crate::names::make_names_unique;
use crate::open::{OpenError, OpenGroup};
use crate::proc;
use crate::refusal::{is_denial, is_unsupported, paranoid_level};
use crate::silent::is_silent;
use crate::trial::{TrialOpener, plain_event};

const SILENT: &str =
    "this machine's hardware counters give no samples, so cycles becomes cpu-clock";

/// The events as they can be had.
#[derive(Default)]
pub struct ProbedEvents {
    pub groups: Vec<Group>,
    /// The kernel is slow to close a tracepoint's last counter, so these trial counters stay open
    /// until the real ones are.
    trials: Vec<OpenGroup>,
    warnings: BTreeSet<String>,
}

/// Tries each group, and gives those to open. It warns once of each kind of change.
pub fn probe_events(opener: &TrialOpener, wanted: Vec<Group>) -> Result<ProbedEvents> {
    let mut probed = ProbedEvents::default();
    let mut probe =
        |it: &Group| opener.runs(it).then(|| probe_group(opener, it.clone(), &mut probed));
    let outcomes: Vec<Option<Result<()>>> = wanted.iter().map(&mut probe).collect();
    let opened = wanted.iter().zip(&outcomes).filter(|it| matches!(it.1, Some(Ok(()))));
    let opened: Vec<_> = opened.map(|it| it.0.names()).collect();
    for (group, outcome) in wanted.iter().zip(outcomes) {
        // Core types differ in their events, and one type that has it is enough.
        let core = group.leader().core.as_ref().filter(|_| opened.contains(&group.names()));
        let name = group.names().join(",");
        match (outcome, core) {
            (Some(Ok(())), _) | (None, Some(_)) => {}
            (Some(Err(_)), Some(core)) => {
                probed.warnings.insert(left_out(&name, core));
            }
            (Some(Err(error)), None) => return Err(error),
            // Another type's error will tell more.
            (None, None)
                if wanted.iter().any(|it| opener.runs(it) && it.names() == group.names()) => {}
            (None, None) => bail!("{name} counts on none of the chosen CPUs; change -C"),
        }
    }
    for event in wanted.iter().flat_map(|group| &group.members) {
        let is_sampled =
            |core: &&Arc<CoreType>| core.cpus.iter().any(|it| opener.cpus.contains(it));
        let missing = event.missing_on.iter().filter(is_sampled);
        probed.warnings.extend(missing.map(|core| left_out(&event.name(), core)));
    }
    probed.groups = make_names_unique(std::mem::take(&mut probed.groups));
    probed.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(probed)
}

fn left_out(name: &str, core: &CoreType) -> String {
    format!("{name} cannot be sampled on {}, so those CPUs give no rows", core.pmu)
}

fn probe_group(opener: &TrialOpener, mut group: Group, probed: &mut ProbedEvents) -> Result<()> {
    probed.warnings.extend(group.members.iter_mut().filter_map(limit_rate));
    loop {
        let refused = match opener.open_leniently(&mut group) {
            Ok(trial) => {
                let leader = &mut group.members[0];
                let clock = leader.as_cpu_clock().filter(|_| leader.branches().is_none());
                if let Some(clock) = clock.filter(|_| is_silent(leader)) {
                    *leader = clock;
                    probed.warnings.insert(SILENT.to_owned());
                    continue;
                }
                let is_slow = group.members.iter().all(|it| it.code.kind == TRACEPOINT);
                probed.trials.extend(is_slow.then_some(trial));
                probed.groups.push(group);
                return Ok(());
            }
            Err(refused) => refused,
        };
        let is_weak = group.members.iter().any(|event| event.modifiers.weak);
        if let Some(warning) = fall_back(opener, &mut group, &refused) {
            probed.warnings.insert(warning);
        } else if is_weak && refused.member > 0 && !group.is_leader_sampled() {
            let names = group.names().join(",");
            probed.warnings.insert(format!("the events of {{{names}}} are counted apart"));
            for event in &group.members {
                let alone = Group { members: vec![event.clone()], ..group.clone() };
                probe_group(opener, alone, probed)?;
            }
            return Ok(());
        } else {
            return Err(diagnose(opener, &group, &refused));
        }
    }
}

/// Makes the one change that may help, and gives the warning for it.
fn fall_back(opener: &TrialOpener, group: &mut Group, refused: &OpenError) -> Option<String> {
    let event = group.members[refused.member].clone();
    let setting = || format!("kernel.perf_event_paranoid is {}", paranoid_level());
    let (changed, warning) = if refused.is_filter {
        return None;
    } else if is_denial(&refused.error) && event.switches {
        // A switch happens in the kernel, so in user mode its event never samples.
        let mut dummy = event.in_user_mode()?;
        (dummy.code, dummy.terms.call_graph) = (EventCode::new(DUMMY), None);
        let warning = format!(
            "only waits of a few milliseconds or more get stacks, without kernel frames, because {}; \
             for all, run as root, or `sudo sysctl kernel.perf_event_paranoid=1`",
            setting()
        );
        (dummy, warning)
    } else if is_denial(&refused.error) {
        (event.in_user_mode()?, format!("sampling user mode only, because {}", setting()))
    } else if let Some(clock) = event.as_cpu_clock()
        && is_unsupported(&refused.error)
        && event.branches().is_none()
        && !opener.opens_alone(group, plain_event(&event))
    {
        (clock, "this machine has no hardware counters, so cycles becomes cpu-clock".to_owned())
    } else if event.modifiers.read && !event.terms.no_inherit {
        let mut alone = group.clone();
        alone.members.iter_mut().for_each(|event| event.terms.no_inherit = true);
        let again = opener.open_leniently(&mut alone).err();
        let is_same = |it: OpenError| {
            (it.member, it.error.raw_os_error()) == (refused.member, Some(libc::EINVAL))
        };
        if refused.error.raw_os_error() != Some(libc::EINVAL) || again.is_some_and(is_same) {
            return None;
        }
        *group = alone;
        let warning = "before Linux 6.12 the modifier `S` misses new threads and children; use -a";
        return Some(warning.to_owned());
    } else {
        return None;
    };
    group.members[refused.member] = changed;
    Some(warning)
}

/// Lowers a frequency to the kernel's limit, and gives the warning if it was not `max`.
fn limit_rate(event: &mut EventSpec) -> Option<String> {
    let Some(Rate::Frequency(wanted)) = event.terms.rate else { return None };
    let limit = proc::setting("perf_event_max_sample_rate").filter(|&limit| wanted > limit)?;
    // The kernel lowers its limit to round numbers, which would keep step with timers.
    let limit =
        if wanted == DEFAULT_FREQUENCY { (limit * DEFAULT_FREQUENCY / 4000).max(1) } else { limit };
    event.terms.rate = Some(Rate::Frequency(limit));
    (wanted != u64::MAX).then(|| {
        format!("sampling at {limit} Hz, the most that kernel.perf_event_max_sample_rate allows")
    })
}
