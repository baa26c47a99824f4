//! Notices hardware counters that open but never interrupt, as in many virtual machines.

use std::time::Duration;

use perf_event_open::config::{Cpu, Opts, Proc, SampleOn};
use perf_event_open::count::Counter;
use rustix::time::{ClockId, clock_gettime};

use crate::event::spec::EventSpec;

/// A counter that works gives a sample within some microseconds.
const PERIOD: u64 = 20_000;
const PATIENCE: Duration = Duration::from_millis(5);

/// Whether a counter of cycles on this thread ran, and gave no sample, while the thread was busy.
pub(crate) fn is_silent(cycles: &EventSpec) -> bool {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let trial = || {
        let mut opts = Opts { sample_on: SampleOn::Count(PERIOD), ..Opts::default() };
        (opts.exclude.kernel, opts.exclude.hv) = (true, true);
        (opts.exclude.guest, opts.stat_format.time_running) =
            (cycles.modifiers.exclude_guest, true);
        let counter =
            Counter::new(cycles.code.as_pmu_event(), (Proc::CURRENT, Cpu::ALL), &opts).ok()?;
        let (sampler, deadline) = (counter.sampler(0).ok()?, cpu_time() + PATIENCE);
        counter.enable().ok()?;
        while cpu_time() < deadline {
            (0..PERIOD).for_each(|step| _ = std::hint::black_box(step));
            sampler.iter()?.into_cow().lending_next().is_none().then_some(())?;
        }
        // On another type of core, or beside other users of the counters, it has had no chance.
        counter.stat().ok()?.time_running.filter(|&it| u128::from(it) > PATIENCE.as_nanos() / 2)
    };
    trial().is_some()
}
