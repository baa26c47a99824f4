//! The options that counters are opened with, and the layout that their records then have.

use std::io;

use perf_event_open::config::{
    CallChain, Clock, Opts, RegsMask, SampleOn, SampleSkid, Size, Target, UseBuildId,
};
use perf_event_open::count::Counter;
use perf_event_open::event::dp::DynamicPmu;
use perfpipe_record::Arch;
use perfpipe_record::format::generic::DUMMY;
use perfpipe_record::format::{Attr, sample_type};

use crate::{CallGraph, EventSpec, Rate, procfs};

/// Bytes of stack that `-g` copies, to find the caller of a leaf that has no frame. A leaf has the
/// red zone for its locals, so this reaches past the saved registers of nearly all.
const LEAF_STACK: u32 = 256;

/// What the kernel can do. Each level has all that the earlier ones have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Features {
    /// Linux 4.1: a choice of clock.
    Base,
    /// Linux 5.1: records about BPF programs.
    KernelSymbols,
    /// Linux 5.12: build ids in mapping records.
    BuildIds,
    /// Linux 6.0: a count of each counter's lost samples.
    LostCounts,
}

impl Features {
    /// The highest level that `attempt` accepts. A kernel refuses options that it does not know
    /// as invalid, or as too big.
    pub fn negotiate<T>(mut attempt: impl FnMut(Self) -> io::Result<T>) -> io::Result<(Self, T)> {
        for features in [Self::LostCounts, Self::BuildIds, Self::KernelSymbols] {
            match attempt(features) {
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::E2BIG)) => {}
                result => return Ok((features, result?)),
            }
        }
        Ok((Self::Base, attempt(Self::Base)?))
    }
}

/// What all counters of a session share. They write to the same rings, in one format.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub features: Features,
    pub rate: Rate,
    pub call_graph: Option<CallGraph>,
}

impl Options {
    /// For a counter that takes no samples.
    pub fn silent(&self) -> Opts {
        let mut opts =
            Opts { timer: Some(Clock::Monotonic), record_id_all: true, ..Opts::default() };
        (opts.exclude.kernel, opts.exclude.hv) = (true, true);
        let ids = &mut opts.record_id_format;
        (ids.id, ids.cpu, ids.task, ids.time) = (true, true, true, true);
        opts.stat_format.lost_records = self.features >= Features::LostCounts;
        opts
    }

    /// Makes the counter report processes, threads and mappings too.
    pub fn tracking(&self, mut opts: Opts) -> Opts {
        let records = &mut opts.extra_record;
        (records.task, records.comm, records.mmap.code) = (true, true, true);
        records.mmap.ext = Some(UseBuildId(self.features >= Features::BuildIds));
        records.ksymbol = self.features >= Features::KernelSymbols;
        opts
    }

    pub fn sampling(&self, event: &EventSpec) -> Opts {
        let mut opts = self.silent();
        let exclude = &mut opts.exclude;
        (exclude.user, exclude.kernel, exclude.hv) =
            (event.exclude_user, event.exclude_kernel, event.exclude_hv);
        // Precise sampling cannot follow a guest.
        exclude.guest = event.precise_ip > 0;
        opts.sample_skid =
            [SampleSkid::Arbitrary, SampleSkid::Const, SampleSkid::ReqZero, SampleSkid::Zero]
                [usize::from(event.precise_ip)];
        opts.sample_on = match self.rate {
            Rate::Frequency(hertz) => SampleOn::Freq(hertz),
            Rate::Period(events) => SampleOn::Count(events),
        };
        let format = &mut opts.sample_format;
        format.code_addr = true;
        // Asked for a period beside a fixed one, the kernel samples every single software event.
        format.period = matches!(self.rate, Rate::Frequency(_));
        if let Some(call_graph) = self.call_graph {
            format.call_chain = Some(CallChain {
                exclude_user: call_graph != CallGraph::FramePointers,
                // Without this an ordinary user is refused, even with the kernel left out.
                exclude_kernel: event.exclude_kernel,
                defer_user: false,
                max_stack_frames: 0,
            });
            let state = Arch::native().map(|arch| match call_graph {
                CallGraph::FramePointers => (RegsMask(arch.leaf_registers()), Size(LEAF_STACK)),
                CallGraph::Dwarf(size) => (RegsMask(arch.all_registers()), Size(size)),
            });
            (format.user_regs, format.user_stack) = state.unzip();
        }
        opts
    }

    /// The layout of the event's records. The crate keeps its `perf_event_attr` to itself.
    pub fn attr(&self, event: &EventSpec) -> Attr {
        use sample_type::*;
        let format = self.sampling(event).sample_format;
        let optional = [
            (format.period, PERIOD),
            (format.call_chain.is_some(), CALLCHAIN),
            (format.user_regs.is_some(), REGS_USER | STACK_USER),
        ];
        let mut attr = Attr::default();
        (attr.kind, attr.config, attr.sample_id_all) = (event.kind, event.config, true);
        attr.sample_type = IP
            | TID
            | TIME
            | ID
            | CPU
            | optional.iter().filter(|it| it.0).map(|it| it.1).sum::<u64>();
        attr.period = if let Rate::Period(events) = self.rate { Some(events) } else { None };
        attr.sample_regs_user = format.user_regs.map_or(0, |mask| mask.0);
        attr.exclude_callchain_user = format.call_chain.is_some_and(|chain| chain.exclude_user);
        attr.sample_max_stack = procfs::setting("perf_event_max_stack").unwrap_or(0);
        attr
    }
}

/// Opens the event, or without one a counter that counts nothing.
pub(crate) fn open(
    event: Option<&EventSpec>,
    target: impl Into<Target>,
    opts: &Opts,
) -> io::Result<Counter> {
    let (ty, config, config1) =
        event.map_or((DUMMY.0, DUMMY.1, 0), |it| (it.kind, it.config, it.config1));
    Counter::new(DynamicPmu { ty, config, config1, config2: 0, config3: 0 }, target, opts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn negotiate(newest: Option<Features>, errno: i32) -> io::Result<Features> {
        let attempt = |asked| match Some(asked) <= newest {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(errno)),
        };
        Features::negotiate(attempt).map(|(features, ())| features)
    }

    #[test]
    fn an_older_kernel_gets_fewer_options() {
        for newest in
            [Features::Base, Features::KernelSymbols, Features::BuildIds, Features::LostCounts]
        {
            assert_eq!(negotiate(Some(newest), libc::EINVAL).unwrap(), newest);
        }
        assert!(negotiate(None, libc::EINVAL).is_err());
    }

    #[test]
    fn a_refusal_is_not_taken_for_age() {
        assert!(negotiate(Some(Features::Base), libc::EACCES).is_err());
    }
}
