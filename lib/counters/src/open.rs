//! Opens the counters of one group, for one task on one CPU.

use std::ffi::CString;
use std::fs::File;
use std::io;

use perf_event_open::config::{
    Cgroup, Cpu, Inherit, OnExecve, Opts, Proc, SampleOn, Target, sibling,
};
use perf_event_open::count::Counter;
use perf_event_open::count::group::CounterGroup;

use crate::event::spec::Group;
use crate::options::CounterOptions;

/// The kernel's -1.
pub const ANY_CPU: u32 = u32::MAX;

/// Where a group counts, and from when.
#[derive(Clone, Copy)]
pub struct Placement {
    /// `None` for every task, 0 for this process.
    pub task: Option<i32>,
    /// [`ANY_CPU`] follows a task wherever it runs.
    pub cpu: u32,
    pub start: StartMode,
    /// Whether what the task starts is counted too.
    pub inherited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartMode {
    Now,
    OnExec,
    WhenEnabled,
}

/// The kernel's error, and the member that it was about.
pub struct OpenError {
    pub error: io::Error,
    pub member: usize,
    pub is_filter: bool,
}

/// The counters of a group, on one CPU.
pub struct OpenGroup {
    counters: CounterGroup,
    /// Whether the leader is an auxiliary event, and so none of the members.
    has_auxiliary: bool,
}

// SAFETY: the group is not `Send` only for the `Rc`s around its members. No copy of one outlives
// `OpenGroup::new`, so they all move together.
unsafe impl Send for OpenGroup {}

impl OpenGroup {
    /// With `tracks`, the first member also reports processes, threads and mappings.
    pub fn new(
        group: &Group,
        options: &CounterOptions,
        placement: Placement,
        tracks: bool,
    ) -> Result<Self, OpenError> {
        let refused = |member| move |error| OpenError { error, member, is_filter: false };
        let folder = group.cgroup.as_ref().map(|it| File::open(&it.0));
        let folder = folder.transpose().map_err(refused(0))?;
        let target: Target = match (&folder, placement.task) {
            (Some(folder), _) => (Cgroup(folder), Cpu(placement.cpu)).into(),
            (None, Some(tid)) => (Proc(tid as u32), Cpu(placement.cpu)).into(),
            (None, None) => (Proc::ALL, Cpu(placement.cpu)).into(),
        };
        let inherits =
            placement.task.is_some() && placement.inherited && !group.leader().terms.no_inherit;
        let inherit = || inherits.then_some(Inherit::NewChild);

        let opts_of = |member| match options.of(group, member) {
            opts if tracks && member == 0 => options.tracking(opts),
            opts => opts,
        };
        let (mut opts, auxiliary) = (opts_of(0), group.auxiliary_leader(options.data));
        let has_auxiliary = auxiliary.is_some();
        if has_auxiliary {
            let Opts { exclude, pin_on_pmu, only_group, .. } = opts;
            let sample_on = SampleOn::Count(0);
            opts = Opts { exclude, pin_on_pmu, only_group, sample_on, ..options.non_sampling() };
        }
        // A leader waits until its group is complete.
        let is_alone = group.members.len() == 1 && !has_auxiliary;
        opts.enable = placement.start == StartMode::Now && is_alone;
        opts.on_execve = (placement.start == StartMode::OnExec).then_some(OnExecve::Enable);
        opts.inherit = inherit();
        let code = auxiliary.unwrap_or(group.leader().code);
        let leader = match code.breakpoint() {
            Some(breakpoint) => Counter::new(breakpoint, target, &opts),
            None => Counter::new(code.as_pmu_event(), target, &opts),
        };
        let mut counters = CounterGroup::from(leader.map_err(refused(0))?);
        for (member, event) in group.members.iter().enumerate().skip(usize::from(!has_auxiliary)) {
            let opts = sibling::Opts { inherit: inherit(), ..sibling_opts(opts_of(member)) };
            let added = match event.code.breakpoint() {
                Some(breakpoint) => counters.add(breakpoint, opts),
                None => counters.add(event.code.as_pmu_event(), opts),
            };
            added.map_err(refused(member))?;
        }

        let opened = Self { counters, has_auxiliary };
        for (member, (event, counter)) in group.members.iter().zip(opened.counters()).enumerate() {
            let Some(filter) = event.filter.as_deref() else { continue };
            let set = CString::new(filter).map_err(io::Error::from);
            let set = set.and_then(|filter| counter.with_ftrace_filter(&filter));
            set.map_err(|error| OpenError { error, member, is_filter: true })?;
        }
        if placement.start == StartMode::Now && !is_alone {
            opened.leader().enable().map_err(refused(0))?;
        }
        Ok(opened)
    }

    /// The others count only while it does.
    pub fn leader(&self) -> &Counter {
        self.counters.leader()
    }

    /// That of the first member.
    pub fn first(&self) -> &Counter {
        self.counters().next().expect("a group has a member")
    }

    /// Those of the members.
    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        let siblings = self.counters.siblings().iter().map(|counter| &**counter);
        [self.leader()].into_iter().chain(siblings).skip(usize::from(self.has_auxiliary))
    }
}

fn sibling_opts(opts: Opts) -> sibling::Opts {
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
        extra_record: opts.extra_record,
        record_id_all: opts.record_id_all,
        record_id_format: opts.record_id_format,
        ..Default::default()
    }
}
