//! From a plan to open rings and counters.

use std::fs::File;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use perfpipe_counters::{
    CallGraph, EventSpec, Group, TrialOpener, UprobeDefinitions, online_cpus, probe_events, proc,
};
use perfpipe_perf::Events;
use perfpipe_replay::{Clock, StackMethod};
use perfpipe_table::metadata::Metadata;
use perfpipe_unwind::Arch;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::clock::now;
use crate::config::{Config, Target};
use crate::copy_size::{CopySize, fit_copies};
use crate::counters::{Counters, OpenTarget, Setup};
use crate::drain::early::while_opening;
use crate::fallback::{CpuFallback, has_cpu_fallback};
use crate::origin;
use crate::others::Others;
use crate::plan::Plan;
use crate::return_depth::add_entry_probes;
use crate::rings::Ring;
use crate::runtimes::Runtimes;
use crate::wakers;

const SPARE_FILES: usize = 8;

/// With more threads times CPUs, the descriptors for each size of stack copy would be too many.
const MAX_VARYING_COUNTERS: usize = 1024;

/// All that the kernel has been asked for.
pub(crate) struct Prepared {
    /// Those of the sampled CPUs come first.
    pub rings: Vec<Ring>,
    pub counters: Counters,
    /// After the counters, which must be closed first.
    pub probes: Option<UprobeDefinitions>,
    pub events: Events,
    pub fallback: Option<CpuFallback>,
    pub copy_size: Option<CopySize>,
    pub runtimes: Option<Runtimes>,
    /// The configured one, with the other processes that were found.
    pub target: Target,
    /// The target, if it is whole processes on all CPUs.
    pub processes: Option<Vec<i32>>,
    /// How their records are to be replayed.
    pub replay: perfpipe_replay::Options,
    pub samples_kernel: bool,
    pub metadata: Metadata,
    pub shards: usize,
    pub online: Vec<u32>,
}

/// `child` is the command, which has yet to call exec.
pub(crate) fn prepare(config: &Config, plan: Plan, child: Option<i32>) -> Result<Prepared> {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let subject = match (&config.target, child) {
        (Target::System | Target::Cgroups(_), _) => OpenTarget::System,
        (Target::Command, Some(pid)) => OpenTarget::Launched(pid),
        (Target::Command, None) => bail!("there is no command to sample"),
        (Target::Tasks { processes, threads }, _) => {
            OpenTarget::Running { processes, threads, others: config.others }
        }
    };
    ensure!(
        proc::is_own_namespace() || matches!(subject, OpenTarget::Launched(_)),
        "/proc is missing or is that of another PID namespace, so running processes cannot be found; \
         mount this one's, as `unshare --mount-proc` does"
    );
    let online = online_cpus()?;
    let cpus = config.cpus.as_ref().unwrap_or(&online);
    if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
        bail!("CPU {cpu} is not online; `lscpu` lists those that are");
    }
    let Some(&first_cpu) = cpus.first() else { bail!("there is no CPU to sample on") };

    let options = config.counter_options().negotiate(first_cpu)?;
    let Plan { mut groups, branch_depth } = plan;
    let _trial = wakers::check_privilege(&groups, &options, first_cpu)?;
    let mut probes = UprobeDefinitions::define(&mut groups)?;
    let mut probed = probe_events(&TrialOpener { options, cpus: cpus.clone() }, groups)?;
    probes.iter_mut().try_for_each(|probes| add_entry_probes(&mut probed.groups, probes))?;
    check(config, &probed.groups)?;
    let (mut rings, ring_size) = Ring::open_all(cpus, &online, &options, &probed.groups)?;
    let may_vary = subject.threads() * cpus.len() <= MAX_VARYING_COUNTERS;
    let copy_size = fit_copies(&mut probed.groups, ring_size, may_vary)?;
    let groups = &probed.groups;
    let stacks = config.waiting.is_some()
        || config.heap_interval.is_some()
        || any(groups, |it| it.call_graph().is_some());
    let runtimes = Runtimes::new(config, stacks, &mut rings, &options);
    let capturer = runtimes.as_ref().and_then(|it| it.0.capturer());
    let (origin, wall) = (now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let outputs = rings.iter().map(Ring::output).collect::<Result<Vec<_>, _>>()?;
    // Counters that took the last descriptors would leave none to open the sampled files with.
    let spare = (0..SPARE_FILES).map(|_| File::open("/")).collect::<Result<Vec<_>, _>>()?;
    let (counters, fallback) = while_opening(&mut rings, |announce| {
        // Until records are replayed nothing tells what size the stacks need, so running threads
        // are sampled only once all have their counters.
        let is_attached = matches!(subject, OpenTarget::Running { .. });
        let starts_together = is_attached && any(groups, |event| event.has_variants);
        let delayed = starts_together || !config.delay.is_zero();
        let copy_size = copy_size.as_ref().map(|it| it.wanted(false, false));
        let setup = Setup {
            groups,
            options,
            rings: &outputs,
            announce,
            cpus,
            delayed,
            copy_size,
            capturer,
        };
        let mut counters = Counters::open(&setup, &subject)?;
        let targets =
            whole_processes(config, child, &counters).filter(|_| config.waiting.is_none());
        let fallback = targets.and_then(|targets| {
            let events = counters.open_fallback(&setup)?..counters.events().count();
            Some(CpuFallback::new(events, targets, groups.iter().all(has_cpu_fallback)))
        });
        if starts_together && config.delay.is_zero() {
            counters.enable()?;
        }
        Ok((counters, fallback))
    })?;
    drop(spare);

    let processes = whole_processes(config, child, &counters);
    let target = match config.target.clone() {
        Target::Tasks { threads, .. } => {
            Target::Tasks { processes: counters.attached.clone(), threads }
        }
        target => target,
    };
    let events = counters.describe(&options)?;
    let shards = shards(config, groups, cpus.len());
    let replay = perfpipe_replay::Options {
        stack_methods: counters.events().map(stack_method).collect(),
        sees_all_cpus: shards == 1 && config.cpus.is_none(),
        stacks,
        runtimes: runtimes.as_ref().map(|it| it.0.clone()),
        branch_depth,
        waiting: config.waiting,
        latency: config.latency,
        heap_interval: config.heap_interval,
        ppid: config.others != Others::default(),
        cmdline: config.cmdline,
        cgroups: options.is_system,
        arch: Arch::native(),
        clock: Clock { origin: Some(origin), reference: Some((origin, wall.as_nanos() as u64)) },
        tags: config.tags.clone(),
        has_duplicate_counters: matches!(subject, OpenTarget::Running { .. }),
        is_live: true,
        has_unsampled: true,
        ..Default::default()
    };
    let samples_kernel = any(groups, |event| !event.modifiers.exclude_kernel);
    Ok(Prepared {
        rings,
        counters,
        probes,
        events,
        fallback,
        copy_size,
        runtimes,
        target,
        processes,
        replay,
        samples_kernel,
        metadata: origin::describe(config, groups),
        shards,
        online,
    })
}

fn whole_processes(config: &Config, child: Option<i32>, counters: &Counters) -> Option<Vec<i32>> {
    match &config.target {
        _ if config.cpus.is_some() => None,
        Target::Command => Some(vec![child?]),
        Target::Tasks { threads, .. } if threads.is_empty() => Some(counters.attached.clone()),
        _ => None,
    }
}

fn any(groups: &[Group], test: impl Fn(&EventSpec) -> bool) -> bool {
    groups.iter().flat_map(|group| &group.members).any(test)
}

fn stack_method(event: &EventSpec) -> StackMethod {
    match event.call_graph() {
        Some(CallGraph::Auto(_)) => StackMethod::Auto,
        Some(CallGraph::Dwarf(_)) => StackMethod::Dwarf,
        _ => StackMethod::FramePointers,
    }
}

/// How many shards the rings are assigned to. Waits, latency, allocations and `%return` probes need a single one, since
/// they follow a thread from CPU to CPU.
fn shards(config: &Config, groups: &[Group], cpus: usize) -> usize {
    let unwinds = any(groups, |event| stack_method(event) != StackMethod::FramePointers);
    let cpus_for_each = if unwinds { 12 } else { 48 };
    let shards = config.threads.unwrap_or(cpus.div_ceil(cpus_for_each));
    let follows_calls = any(groups, |event| event.entry_of.is_some());
    if config.waiting.is_some() || config.latency || follows_calls || config.heap_interval.is_some()
    {
        1
    } else {
        shards.clamp(1, cpus)
    }
}

/// Looks for what the kernel accepts, but that would give no answer, or a misleading one.
fn check(config: &Config, groups: &[Group]) -> Result<()> {
    if any(groups, |it| stack_method(it) == StackMethod::Dwarf) && Arch::native().is_none() {
        bail!("DWARF stacks can be unwound on x86 and aarch64 only; use -g");
    }
    if config.data && !any(groups, EventSpec::has_addresses) {
        log::warn!(
            "these events tell no data addresses; use -e page-faults, or a precise hardware \
             event such as mem-loads:pp"
        );
    }
    Ok(())
}
