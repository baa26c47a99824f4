//! Finds the part of an event that the kernel rejects.

use anyhow::{Error, anyhow};

use crate::event::spec::{EventSpec, Group};
use crate::event::terms::Terms;
use crate::open::OpenError;
use crate::refusal::{OpenAttempt, explain, is_unsupported};
use crate::trial::{TrialOpener, plain_event};

/// The kernel has one error number for many causes, so this takes parts away until it opens.
pub(crate) fn diagnose(opener: &TrialOpener, group: &Group, refused: &OpenError) -> Error {
    let event = &group.members[refused.member];
    let name = event.name();
    let without = |change: fn(&mut EventSpec)| {
        let mut event = event.clone();
        change(&mut event);
        opener.opens_alone(group, event)
    };
    let errno = refused.error.raw_os_error().unwrap_or(0);
    let is_vague =
        is_unsupported(&refused.error) || [libc::EINVAL, libc::EOVERFLOW].contains(&errno);
    if refused.is_filter {
        let filter = event.filter.as_deref().unwrap_or_default();
        anyhow!(
            "the kernel rejects the filter `{filter}` for {name}; name its fields without \
                 `trace_`, as in 'id == 1 && ret < 0'"
        )
    } else if errno == libc::ENODATA && event.auxiliary.is_some() && group.is_leader_sampled() {
        anyhow!("with -d, {name} cannot lead a group on this machine; drop the modifier S")
    } else if errno == libc::ENOENT
        && group.cgroup.is_some()
        && opener.opens_alone(&Group { cgroup: None, ..group.clone() }, event.clone())
    {
        anyhow!(
            "the kernel cannot sample this cgroup until its hierarchy has a controller; run \
             `echo +pids | sudo tee /sys/fs/cgroup/cgroup.subtree_control`"
        )
    } else if !is_vague {
        explain(&refused.error, OpenAttempt { event: Some(event), task: opener.task() })
    } else if refused.member > 0 && without(|_| ()) {
        anyhow!(
            "{name} does not fit in a group with {}; split the group, or give it the modifier W",
            group.leader().name()
        )
    } else if event.terms.max_stack > 0 && without(|it| it.terms.max_stack = 0) {
        anyhow!("max-stack of {name} is above kernel.perf_event_max_stack; raise that setting")
    } else if event.modifiers.precise_ip > 0 && without(|it| it.modifiers.precise_ip = 0) {
        anyhow!("this machine cannot sample {name} so precisely; try one `p` less, or `P`")
    } else if event.branches().is_some()
        && (event.code.is_cycles() || without(|it| it.terms.branches = None))
    {
        anyhow!(
            "this machine has no such branch records for {name}, as is usual in a virtual \
                 machine; for stacks use -g or --call-graph dwarf"
        )
    } else if event.code.is_hardware() && without(|it| *it = counting(it)) {
        anyhow!("{name} can be counted, but not sampled like this; try '{{cpu-clock,{name}}}:S'")
    } else {
        explain(&refused.error, OpenAttempt { event: Some(event), task: opener.task() })
    }
}

fn counting(event: &EventSpec) -> EventSpec {
    EventSpec { terms: Terms::default(), ..plain_event(event) }
}
