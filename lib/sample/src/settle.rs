//! Tries each event before sampling, and changes it as little as this machine and user need.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use perfpipe_perf::generic::{DUMMY, HARDWARE};

use crate::event::{CACHE, Code, EventSpec, Group, TRACEPOINT, Terms};
use crate::open::{Opened, Place, Refused, Start};
use crate::options::Options;
use crate::plan::{USUAL_HERTZ, name_apart};
use crate::refusal::{is_absence, is_denial, paranoia};
use crate::{Rate, procfs};

/// Opens events on this process, or on a CPU, without starting them.
pub(crate) struct Tester {
    pub options: Options,
    pub cpus: Vec<u32>,
}

/// The events as they can be had.
#[derive(Default)]
pub(crate) struct Settled {
    pub groups: Vec<Group>,
    /// To close a tracepoint's last counter takes the kernel long, so these wait for the real ones.
    trials: Vec<Opened>,
    warnings: BTreeSet<String>,
}

impl Tester {
    /// For this user's own processes.
    pub fn new() -> Result<Self> {
        let cpus = procfs::online_cpus()?;
        let options = Options::default().negotiate(cpus.first().copied().unwrap_or(0))?;
        Ok(Self { options, cpus })
    }

    /// Whether the group can be sampled, at least in user mode.
    pub fn opens(&self, group: &Group) -> bool {
        let mut group = group.clone();
        for event in &mut group.members {
            *event = event.in_user_mode().unwrap_or_else(|| event.clone());
            event.terms.rate = Some(Rate::Period(1 << 20));
        }
        self.open_leniently(&mut group).is_ok()
    }

    pub fn task(&self) -> Option<i32> {
        (!self.options.is_system).then_some(0)
    }

    fn runs(&self, group: &Group) -> bool {
        self.cpus.iter().any(|&cpu| group.runs_on(cpu))
    }

    fn open(&self, group: &Group) -> Result<Opened, Refused> {
        let cpu = self.cpus.iter().copied().find(|&cpu| group.runs_on(cpu)).unwrap_or(0);
        let place = Place { task: self.task(), cpu, start: Start::WhenEnabled, inherited: true };
        Opened::new(group, &self.options, place, false)
    }

    /// Also tries what nobody asked for either way: guests left out, and the precision of `P`.
    fn open_leniently(&self, group: &mut Group) -> Result<Opened, Refused> {
        let wanted = group.clone();
        loop {
            let refused = match self.open(group) {
                Err(refused) if !is_denial(&refused.error) && !refused.is_filter => refused,
                result => return result,
            };
            let first = &wanted.members[refused.member].modifiers;
            let EventSpec { code, modifiers, core, .. } = &mut group.members[refused.member];
            let names_core = core.is_some()
                && [HARDWARE, CACHE].contains(&code.kind)
                && code.config[0] >> 32 != 0;
            if names_core && refused.error.raw_os_error() == Some(libc::ENOENT) {
                // Arm knows no core type in `config` before Linux 6.6, but the CPU tells it too.
                code.config[0] &= u64::from(u32::MAX);
            } else if modifiers.exclude_guest && !modifiers.names_guests {
                modifiers.exclude_guest = false;
            } else if modifiers.most_precise && modifiers.precise_ip > 0 {
                modifiers.precise_ip -= 1;
                modifiers.exclude_guest = first.exclude_guest;
            } else {
                *group = wanted;
                return Err(refused);
            }
        }
    }

    /// Warns once of each kind of change.
    pub fn settle(&self, wanted: Vec<Group>) -> Result<Settled> {
        let mut settled = Settled::default();
        let mut settle =
            |it: &Group| self.runs(it).then(|| self.settle_group(it.clone(), &mut settled));
        let outcomes: Vec<Option<Result<()>>> = wanted.iter().map(&mut settle).collect();
        let opened = wanted.iter().zip(&outcomes).filter(|it| matches!(it.1, Some(Ok(()))));
        let opened: Vec<_> = opened.map(|it| it.0.names()).collect();
        for (group, outcome) in wanted.iter().zip(outcomes) {
            // Core types differ in their events, and one type that has it is enough.
            let core = group.leader().core.as_ref().filter(|_| opened.contains(&group.names()));
            let name = group.names().join(",");
            match (outcome, core) {
                (Some(Ok(())), _) | (None, Some(_)) => {}
                (Some(Err(_)), Some(core)) => {
                    settled.warnings.insert(format!(
                        "{name} cannot be sampled on {}, so those CPUs give no rows",
                        core.pmu
                    ));
                }
                (Some(Err(error)), None) => return Err(error),
                // Another type's error will tell more.
                (None, None)
                    if wanted.iter().any(|it| self.runs(it) && it.names() == group.names()) => {}
                (None, None) => bail!("{name} counts on none of the chosen CPUs; change -C"),
            }
        }
        settled.groups = name_apart(std::mem::take(&mut settled.groups));
        settled.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(settled)
    }

    fn settle_group(&self, mut group: Group, settled: &mut Settled) -> Result<()> {
        settled.warnings.extend(group.members.iter_mut().filter_map(limit_rate));
        loop {
            let refused = match self.open_leniently(&mut group) {
                Ok(trial) => {
                    let is_slow = group.members.iter().all(|it| it.code.kind == TRACEPOINT);
                    settled.trials.extend(is_slow.then_some(trial));
                    settled.groups.push(group);
                    return Ok(());
                }
                Err(refused) => refused,
            };
            let is_weak = group.members.iter().any(|event| event.modifiers.weak);
            if let Some(warning) = self.give_way(&mut group, &refused) {
                settled.warnings.insert(warning);
            } else if is_weak && refused.member > 0 && !group.is_led() {
                let names = group.names().join(",");
                settled.warnings.insert(format!("the events of {{{names}}} are counted apart"));
                for event in &group.members {
                    let alone = Group { members: vec![event.clone()], ..group.clone() };
                    self.settle_group(alone, settled)?;
                }
                return Ok(());
            } else {
                return Err(self.diagnose(&group, &refused));
            }
        }
    }

    /// Makes the one change that may help, and gives the warning for it.
    fn give_way(&self, group: &mut Group, refused: &Refused) -> Option<String> {
        let event = group.members[refused.member].clone();
        let setting = || format!("kernel.perf_event_paranoid is {}", paranoia());
        let (changed, warning) = if refused.is_filter {
            return None;
        } else if is_denial(&refused.error) && event.switches {
            // A switch happens in the kernel, so in user mode its event never samples.
            let mut dummy = event.in_user_mode()?;
            (dummy.code, dummy.terms.call_graph) = (Code::new(DUMMY), None);
            let warning = format!(
                "waits have their lengths but no stacks, because {}; run as root, or \
                 `sudo sysctl kernel.perf_event_paranoid=1`",
                setting()
            );
            (dummy, warning)
        } else if is_denial(&refused.error) {
            (event.in_user_mode()?, format!("sampling user mode only, because {}", setting()))
        } else if let Some(clock) = event.on_the_clock()
            && is_absence(&refused.error)
            && event.branches().is_none()
            && !self.has(group, plain(&event))
        {
            (clock, "this machine has no hardware counters, so cycles becomes cpu-clock".to_owned())
        } else if event.modifiers.read && !event.terms.no_inherit {
            let mut alone = group.clone();
            alone.members.iter_mut().for_each(|event| event.terms.no_inherit = true);
            let again = self.open_leniently(&mut alone).err();
            let is_same = |it: Refused| {
                (it.member, it.error.raw_os_error()) == (refused.member, Some(libc::EINVAL))
            };
            if refused.error.raw_os_error() != Some(libc::EINVAL) || again.is_some_and(is_same) {
                return None;
            }
            *group = alone;
            let warning =
                "before Linux 6.12 the modifier `S` misses new threads and children; use -a";
            return Some(warning.to_owned());
        } else {
            return None;
        };
        group.members[refused.member] = changed;
        Some(warning)
    }

    /// Whether the event opens alone, in the place of the group.
    pub fn has(&self, group: &Group, event: EventSpec) -> bool {
        let event = event.in_user_mode().filter(|_| paranoia() > 1 && !is_root()).unwrap_or(event);
        self.open_leniently(&mut Group { members: vec![event], ..group.clone() }).is_ok()
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The event with nothing but its numbers, its modes and its rate.
pub(crate) fn plain(event: &EventSpec) -> EventSpec {
    let terms =
        Terms { rate: event.terms.rate.or(Some(Rate::Period(1 << 20))), ..Terms::default() };
    EventSpec { terms, modifiers: event.modifiers.imprecise(), ..event.clone() }
}

/// Lowers a frequency to the kernel's limit, and gives the warning if it was not `max`.
fn limit_rate(event: &mut EventSpec) -> Option<String> {
    let Some(Rate::Frequency(wanted)) = event.terms.rate else { return None };
    let limit = procfs::setting("perf_event_max_sample_rate").filter(|&limit| wanted > limit)?;
    // The kernel lowers its limit to round numbers, which would keep step with timers.
    let limit = if wanted == USUAL_HERTZ { (limit * USUAL_HERTZ / 4000).max(1) } else { limit };
    event.terms.rate = Some(Rate::Frequency(limit));
    (wanted != u64::MAX).then(|| {
        format!("sampling at {limit} Hz, the most that kernel.perf_event_max_sample_rate allows")
    })
}
