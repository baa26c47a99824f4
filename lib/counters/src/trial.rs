//! Opens events without starting them, to learn what the kernel accepts.

use anyhow::Result;
use perfpipe_perf::generic::{HARDWARE, HARDWARE_CACHE};

use crate::cpus::online_cpus;
use crate::event::spec::{EventSpec, Group};
use crate::event::terms::{Rate, Terms};
use crate::open::{OpenError, OpenGroup, Placement, StartMode};
use crate::options::CounterOptions;
use crate::refusal::{is_denial, paranoid_level};

/// Opens events on this process, or on a CPU, without starting them.
pub struct TrialOpener {
    pub options: CounterOptions,
    pub cpus: Vec<u32>,
}

impl TrialOpener {
    /// Its trials tell what this user can sample in their own processes.
    pub(crate) fn for_own_processes() -> Result<Self> {
        let cpus = online_cpus()?;
        let options = CounterOptions::default().negotiate(cpus.first().copied().unwrap_or(0))?;
        Ok(Self { options, cpus })
    }

    /// Whether the group can be sampled, at least in user mode.
    pub(crate) fn opens(&self, group: &Group) -> bool {
        let mut group = group.clone();
        for event in &mut group.members {
            *event = event.in_user_mode().unwrap_or_else(|| event.clone());
            event.terms.rate = Some(Rate::Period(1 << 20));
        }
        self.open_leniently(&mut group).is_ok()
    }

    pub(crate) fn task(&self) -> Option<i32> {
        (!self.options.is_system).then_some(0)
    }

    /// Whether the group counts on any of the CPUs.
    pub(crate) fn runs(&self, group: &Group) -> bool {
        self.cpus.iter().any(|&cpu| group.runs_on(cpu))
    }

    fn open(&self, group: &Group) -> Result<OpenGroup, OpenError> {
        let cpu = self.cpus.iter().copied().find(|&cpu| group.runs_on(cpu)).unwrap_or(0);
        let placement =
            Placement { task: self.task(), cpu, start: StartMode::WhenEnabled, inherited: true };
        OpenGroup::new(group, &self.options, placement, false)
    }

    /// On failure it retries with the settings that the user left open: whether guests are left
    /// out, and the precision of `P`.
    pub(crate) fn open_leniently(&self, group: &mut Group) -> Result<OpenGroup, OpenError> {
        let wanted = group.clone();
        loop {
            let refused = match self.open(group) {
                Err(refused) if !is_denial(&refused.error) && !refused.is_filter => refused,
                result => return result,
            };
            let first = &wanted.members[refused.member].modifiers;
            let EventSpec { code, modifiers, core, .. } = &mut group.members[refused.member];
            let names_core = core.is_some()
                && [HARDWARE, HARDWARE_CACHE].contains(&code.kind)
                && code.config[0] >> 32 != 0;
            if names_core && refused.error.raw_os_error() == Some(libc::ENOENT) {
                // Before Linux 6.6, Arm rejects a core type in `config`. The CPU implies it anyway.
                code.config[0] &= u64::from(u32::MAX);
            } else if modifiers.exclude_guest == first.exclude_guest && !modifiers.names_guests {
                // AMD's IBS rejects `exclude_guest`, and Apple's counters demand it.
                modifiers.exclude_guest = !first.exclude_guest;
            } else if modifiers.most_precise && modifiers.precise_ip > 0 {
                modifiers.precise_ip -= 1;
                modifiers.exclude_guest = first.exclude_guest;
            } else {
                *group = wanted;
                return Err(refused);
            }
        }
    }

    /// Whether the event opens alone, in place of the group.
    pub(crate) fn opens_alone(&self, group: &Group, event: EventSpec) -> bool {
        let event =
            event.in_user_mode().filter(|_| paranoid_level() > 1 && !is_root()).unwrap_or(event);
        self.open_leniently(&mut Group { members: vec![event], ..group.clone() }).is_ok()
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The event with nothing but its numbers, its modes and its rate.
pub(crate) fn plain_event(event: &EventSpec) -> EventSpec {
    let terms =
        Terms { rate: event.terms.rate.or(Some(Rate::Period(1 << 20))), ..Terms::default() };
    EventSpec { terms, modifiers: event.modifiers.imprecise(), ..event.clone() }
}
