//! Opens the counters of one group, for one task on one CPU.

use std::ffi::CString;
use std::fs::File;
use std::io;

use perf_event_open::config::{Cgroup, Cpu, Inherit, OnExecve, Opts, Proc, Target, sibling};
use perf_event_open::count::Counter;
use perf_event_open::count::group::CounterGroup;
use perf_event_open::event::dp::DynamicPmu;
use perfpipe_perf::generic::DUMMY;

use crate::event::{Code, EventSpec, Group};
use crate::options::Options;

/// Where a group counts, and from when.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// `None` for every task, 0 for this process.
    pub task: Option<i32>,
    pub cpu: u32,
    pub start: Start,
    /// Whether what the task starts is counted too.
    pub inherited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Now,
    OnExec,
    WhenEnabled,
}

/// The kernel's answer, and the member that it was about.
pub(crate) struct Refused {
    pub error: io::Error,
    pub member: usize,
    pub is_filter: bool,
}

pub(crate) struct Opened(CounterGroup);

// SAFETY: the group is not `Send` only for the `Rc`s around its members. No copy of one outlives
// `Opened::new`, so they all move together.
unsafe impl Send for Opened {}

fn pmu(code: Code) -> DynamicPmu {
    let [config, config1, config2] = code.config;
    DynamicPmu { ty: code.kind, config, config1, config2, config3: 0 }
}

/// Opens a counter that counts nothing.
pub(crate) fn open_dummy(target: impl Into<Target>, opts: &Opts) -> io::Result<Counter> {
    Counter::new(pmu(Code::new(DUMMY)), target, opts)
}

impl Group {
    /// One that counts nothing but the time for which it runs.
    pub(crate) fn dummy() -> Self {
        let mut event = EventSpec::new("a counter", Code::new(DUMMY));
        event.modifiers = event.modifiers.in_user_mode().unwrap_or_default();
        (event.modifiers.written, event.modifiers.exclude_guest) = (String::new(), false);
        Self::of(event)
    }
}

impl Opened {
    /// With `tracks`, the leader also reports processes, threads and mappings.
    pub fn new(
        group: &Group,
        options: &Options,
        place: Place,
        tracks: bool,
    ) -> Result<Self, Refused> {
        let refused = |member| move |error| Refused { error, member, is_filter: false };
        let folder = group.cgroup.as_ref().map(|it| File::open(&it.0));
        let folder = folder.transpose().map_err(refused(0))?;
        let target: Target = match (&folder, place.task) {
            (Some(folder), _) => (Cgroup(folder), Cpu(place.cpu)).into(),
            (None, Some(tid)) => (Proc(tid as u32), Cpu(place.cpu)).into(),
            (None, None) => (Proc::ALL, Cpu(place.cpu)).into(),
        };
        let inherits = place.task.is_some() && place.inherited && !group.leader().terms.no_inherit;
        let inherit = || inherits.then_some(Inherit::NewChild);

        let mut opts = options.of(group, 0);
        if tracks {
            opts = options.tracking(opts);
        }
        // A leader waits until its group is whole.
        let is_alone = group.members.len() == 1;
        opts.enable = place.start == Start::Now && is_alone;
        opts.on_execve = (place.start == Start::OnExec).then_some(OnExecve::Enable);
        opts.inherit = inherit();
        let code = group.leader().code;
        let leader = match code.breakpoint() {
            Some(breakpoint) => Counter::new(breakpoint, target, &opts),
            None => Counter::new(pmu(code), target, &opts),
        };
        let mut counters = CounterGroup::from(leader.map_err(refused(0))?);
        for (member, event) in group.members.iter().enumerate().skip(1) {
            let opts = sibling::Opts { inherit: inherit(), ..follower(options.of(group, member)) };
            let added = match event.code.breakpoint() {
                Some(breakpoint) => counters.add(breakpoint, opts),
                None => counters.add(pmu(event.code), opts),
            };
            added.map_err(refused(member))?;
        }

        let opened = Self(counters);
        for (member, (event, counter)) in group.members.iter().zip(opened.counters()).enumerate() {
            let Some(filter) = event.filter.as_deref() else { continue };
            let set = CString::new(filter).map_err(io::Error::from);
            let set = set.and_then(|filter| counter.with_ftrace_filter(&filter));
            set.map_err(|error| Refused { error, member, is_filter: true })?;
        }
        if place.start == Start::Now && !is_alone {
            opened.leader().enable().map_err(refused(0))?;
        }
        Ok(opened)
    }

    /// The others count only while it does.
    pub fn leader(&self) -> &Counter {
        self.0.leader()
    }

    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        [self.leader()].into_iter().chain(self.0.siblings().iter().map(|counter| &**counter))
    }
}

fn follower(opts: Opts) -> sibling::Opts {
    let format = opts.stat_format;
    sibling::Opts {
        exclude: opts.exclude,
        stat_format: sibling::StatFormat {
            id: format.id,
            time_enabled: format.time_enabled,
            time_running: format.time_running,
            lost_records: format.lost_records,
        },
        enable: true,
        sample_on: opts.sample_on,
        sample_skid: opts.sample_skid,
        sample_format: opts.sample_format,
        record_id_all: opts.record_id_all,
        record_id_format: opts.record_id_format,
        ..Default::default()
    }
}
