//! The scheduler's tracepoints, from which `--wakers` learns who ended a wait.

use anyhow::{Result, bail};
use perfpipe_counters::{
    Catalog, CounterOptions, Group, OpenGroup, Placement, StartMode, Unavailable, is_denial,
};

const NEEDS: &str = "--wakers watches the scheduler on every CPU, which takes CAP_PERFMON and the right to read \
                     /sys/kernel/tracing; run as root, or drop --wakers";

/// `sched_switch` tells how a thread sleeps, and its id outside any namespace. `sched_waking` has the
/// waker's stack, and a waker can be anywhere.
pub(crate) fn tracepoints(catalog: &Catalog) -> Result<[Group; 2]> {
    let parse = |text| match catalog.parse(text) {
        Ok(mut groups) => {
            groups[0].members[0].is_for_waits = true;
            Ok(groups.remove(0))
        }
        Err(error) if !error.is::<Unavailable>() => {
            Err(Unavailable(format!("this kernel cannot tell wakers: {error}")))
        }
        Err(_) => Err(Unavailable(NEEDS.to_owned())),
    };
    let switch = parse("sched:sched_switch/period=1,call-graph=no,name=switch-state/")?;
    let mut waking = parse("sched:sched_waking/period=1,name=wakers/")?;
    waking.members[0].is_system_wide = true;
    Ok([switch, waking])
}

/// Fails if this user may not open them. The kernel is slow to close a tracepoint's last counter, so
/// the trial should stay open until the real ones are.
pub(crate) fn check_privilege(
    groups: &[Group],
    options: &CounterOptions,
    cpu: u32,
) -> Result<Option<OpenGroup>> {
    let Some(waking) = groups.iter().find(|it| it.leader().is_system_wide) else { return Ok(None) };
    let placement = Placement { task: None, cpu, start: StartMode::WhenEnabled, inherited: false };
    match OpenGroup::new(waking, options, placement, false) {
        Err(refused) if is_denial(&refused.error) => bail!(NEEDS),
        trial => Ok(trial.ok()),
    }
}
