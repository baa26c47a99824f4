//! The options that counters are opened with, and the layout that their records then have.

use std::io;

use anyhow::Result;
use perf_event_open::config::{
    CallChain, Clock, Cpu, Opts, Priv, Proc, RegsMask, Repr, SampleFormat, SampleOn, SampleSkid,
    Size, Target, UseBuildId,
};
use perf_event_open::count::Counter;
use perfpipe_perf::Attr;
use perfpipe_perf::generic::{DUMMY, TRACEPOINT};
use perfpipe_unwind::Arch;

use crate::call_graph::CallGraph;
use crate::event::code::EventCode;
use crate::event::spec::{EventSpec, Group};
use crate::event::terms::Rate;
use crate::proc;
use crate::refusal::{OpenAttempt, explain};

/// What the kernel can do. Each level has all that the earlier ones have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum KernelFeatures {
    /// Linux 4.1: a choice of clock.
    Base,
    /// Linux 5.1: records about BPF programs.
    KernelSymbols,
    /// Linux 5.12: build ids in mapping records, and weights in parts.
    BuildIds,
    /// Linux 6.0: a count of each counter's lost samples.
    #[default]
    LostCounts,
}

impl KernelFeatures {
    /// The highest level that `attempt` accepts. A kernel refuses options that it does not know
    /// as invalid, or as too big.
    fn negotiate<T>(mut attempt: impl FnMut(Self) -> io::Result<T>) -> io::Result<(Self, T)> {
        for features in [Self::LostCounts, Self::BuildIds, Self::KernelSymbols] {
            match attempt(features) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::E2BIG)) => {}
                result => return Ok((features, result?)),
            }
        }
        Ok((Self::Base, attempt(Self::Base)?))
    }
}

/// What all counters of a session share. They write to the same rings, and a sample's id must be
/// at one offset, so either all have an address before it or none has.
#[derive(Clone, Copy, Default)]
pub struct CounterOptions {
    pub features: KernelFeatures,
    pub data: bool,
    pub weight: bool,
    /// Whether samples name their cgroup.
    pub cgroups: bool,
    /// Whether counters belong to CPUs, not to threads.
    pub is_system: bool,
    /// Whether they are only read, and so tell for how long they were enabled.
    pub is_counting: bool,
}

/// Opens a counter that counts nothing.
pub fn open_dummy(target: impl Into<Target>, opts: &Opts) -> io::Result<Counter> {
    Counter::new(EventCode::new(DUMMY).as_pmu_event(), target, opts)
}

impl CounterOptions {
    /// These options, without those that this kernel does not know.
    pub fn negotiate(self, cpu: u32) -> Result<Self> {
        let open = |options: Self| {
            let mut opts = options.tracking(options.non_sampling());
            opts.sample_format.cgroup = options.cgroups;
            open_dummy((Proc::CURRENT, Cpu(cpu)), &opts).map(|_| options)
        };
        let (_, options) =
            KernelFeatures::negotiate(|features| open(Self { features, cgroups: false, ..self }))
                .map_err(|error| explain(&error, OpenAttempt { event: None, task: Some(0) }))?;
        // Cgroups came with Linux 5.7, and can be left out of any kernel.
        let with_cgroups = self.cgroups.then(|| open(Self { cgroups: true, ..options }).ok());
        Ok(with_cgroups.flatten().unwrap_or(options))
    }

    /// For a counter that takes no samples.
    pub fn non_sampling(&self) -> Opts {
        let mut opts =
            Opts { timer: Some(Clock::Monotonic), record_id_all: true, ..Opts::default() };
        (opts.exclude.kernel, opts.exclude.hv) = (true, true);
        let ids = &mut opts.record_id_format;
        (ids.id, ids.cpu, ids.task, ids.time) = (true, true, true, true);
        let read = &mut opts.stat_format;
        (read.id, read.time_running, read.time_enabled) = (true, true, self.is_counting);
        read.lost_records = self.features >= KernelFeatures::LostCounts;
        opts
    }

    /// Makes the counter report processes, threads and mappings too.
    pub fn tracking(&self, mut opts: Opts) -> Opts {
        let records = &mut opts.extra_record;
        (records.task, records.comm, records.mmap.code) = (true, true, true);
        records.mmap.ext = Some(UseBuildId(self.features >= KernelFeatures::BuildIds));
        records.ksymbol = self.features >= KernelFeatures::KernelSymbols;
        (records.mmap.data, records.cgroup) = (self.data, self.cgroups);
        opts
    }

    /// For a member of a group. One without a rate only counts.
    pub fn of(&self, group: &Group, member: usize) -> Opts {
        let (event, mut opts) = (&group.members[member], self.non_sampling());
        let modifiers = &event.modifiers;
        opts.exclude = Priv {
            user: modifiers.exclude_user,
            kernel: modifiers.exclude_kernel,
            hv: modifiers.exclude_hv,
            host: modifiers.exclude_host,
            guest: modifiers.exclude_guest,
            idle: modifiers.exclude_idle,
        };
        (opts.pin_on_pmu, opts.only_group) = (modifiers.pinned, modifiers.exclusive);
        opts.sample_skid =
            [SampleSkid::Arbitrary, SampleSkid::Const, SampleSkid::ReqZero, SampleSkid::Zero]
                [usize::from(modifiers.precise_ip)];
        opts.sample_on = match event.terms.rate {
            Some(Rate::Frequency(hertz)) => SampleOn::Freq(hertz),
            Some(Rate::Period(events)) => SampleOn::Count(events),
            None => SampleOn::Count(0),
        };
        if event.terms.rate.is_some() {
            opts.sample_format = self.format(event);
        }
        opts.sample_format.data_addr = self.data;
        opts.stat_format.siblings = member == 0 && group.is_leader_sampled();
        opts.extra_record.ctx_switch = event.switches;
        opts
    }

    fn format(&self, event: &EventSpec) -> SampleFormat {
        let weight =
            if self.features >= KernelFeatures::BuildIds { Repr::Vars } else { Repr::Full };
        let mut format = SampleFormat {
            code_addr: true,
            // Asked for a period beside a fixed one, the kernel samples every single software
            // event. That is right for a tracepoint at 1, whose one hit can count for thousands.
            period: match event.terms.rate {
                Some(Rate::Period(events)) => events == 1 && event.code.kind == TRACEPOINT,
                _ => true,
            },
            stat: event.modifiers.read,
            cgroup: self.cgroups,
            raw: event.format.is_some() || event.entry_of.is_some(),
            lbr: event.branches().map(|branches| branches.options()),
            data_source: self.data,
            weight: self.weight.then_some(weight),
            ..SampleFormat::default()
        };
        if let Some(call_graph) = event.call_graph() {
            format.call_chain = Some(CallChain {
                // Even beside DWARF, only the chain can follow a switch to another stack.
                exclude_user: false,
                // Without this an ordinary user is refused, even with the kernel left out.
                exclude_kernel: event.modifiers.exclude_kernel,
                defer_user: false,
                max_stack_frames: event.terms.max_stack,
            });
            let state = Arch::native().zip(call_graph.copy_size()).map(|(arch, size)| {
                let is_leaf = call_graph == CallGraph::FramePointers;
                (
                    RegsMask(if is_leaf { arch.leaf_registers() } else { arch.all_registers() }),
                    Size(size),
                )
            });
            (format.user_regs, format.user_stack) = state.unzip();
        }
        format
    }

    /// The layout of a member's records. `perf-event-open` does not expose its `perf_event_attr`.
    pub fn attr(&self, group: &Group, member: usize) -> Attr {
        use perfpipe_perf::sample_type::*;
        let (event, opts) = (&group.members[member], self.of(group, member));
        let (format, read) = (opts.sample_format, opts.stat_format);
        let optional = [
            (format.code_addr, IP),
            (format.data_addr, ADDR),
            (format.period, PERIOD),
            (format.stat, READ),
            (format.call_chain.is_some(), CALLCHAIN),
            (format.raw, RAW),
            (format.lbr.is_some(), BRANCH_STACK),
            (format.user_regs.is_some(), REGS_USER | STACK_USER),
            (matches!(format.weight, Some(Repr::Full)), WEIGHT),
            (matches!(format.weight, Some(Repr::Vars)), WEIGHT_STRUCT),
            (format.data_source, DATA_SRC),
            (format.cgroup, CGROUP),
        ];
        // In the order of the `PERF_FORMAT_*` bits.
        let read =
            [read.time_enabled, read.time_running, read.id, read.siblings, read.lost_records];
        let mut attr = Attr::default();
        (attr.kind, attr.config, attr.sample_id_all) =
            (event.code.kind, event.code.config[0], true);
        attr.sample_type =
            TID | TIME | ID | CPU | optional.iter().filter(|it| it.0).map(|it| it.1).sum::<u64>();
        attr.read_format = read.iter().zip(0..).map(|(&has, bit)| u64::from(has) << bit).sum();
        attr.period =
            if let SampleOn::Count(events) = opts.sample_on { Some(events) } else { None };
        attr.branch_sample_type = event.branches().map_or(0, |branches| branches.0);
        attr.sample_regs_user = format.user_regs.map_or(0, |mask| mask.0);
        attr.sample_max_stack = match event.terms.max_stack {
            0 => proc::setting("perf_event_max_stack").unwrap_or(0),
            frames => frames,
        };
        (attr.exclude_user, attr.exclude_kernel) = (opts.exclude.user, opts.exclude.kernel);
        (attr.precise_ip, attr.context_switch) = (event.modifiers.precise_ip, event.switches);
        attr.inherit = !self.is_system && !event.terms.no_inherit;
        attr
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn negotiate(newest: Option<KernelFeatures>, errno: i32) -> io::Result<KernelFeatures> {
        let attempt = |asked| match Some(asked) <= newest {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(errno)),
        };
        KernelFeatures::negotiate(attempt).map(|(features, ())| features)
    }

    #[test]
    fn an_older_kernel_gets_fewer_options() {
        for newest in [
            KernelFeatures::Base,
            KernelFeatures::KernelSymbols,
            KernelFeatures::BuildIds,
            KernelFeatures::LostCounts,
        ] {
            assert_eq!(negotiate(Some(newest), libc::EINVAL).unwrap(), newest);
        }
        assert!(negotiate(None, libc::EINVAL).is_err());
    }

    #[test]
    fn a_denial_is_not_taken_for_an_old_kernel() {
        assert!(negotiate(Some(KernelFeatures::Base), libc::EACCES).is_err());
    }
}
