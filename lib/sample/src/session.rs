//! One run of sampling, from opening the counters to the last batch.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail};
use arrow_array::RecordBatch;
use perfpipe_binary::Cache;
use perfpipe_record::{Arch, Clock, Totals};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::counters::{Counters, Setup, Subject};
use crate::drain::{Backlog, Claim, Drain, Round, now};
use crate::event::{EventSpec, Group};
use crate::launch::Held;
use crate::options::Options;
use crate::probes::Probes;
use crate::process::{Output, Process};
use crate::rings::Ring;
use crate::settle::Tester;
use crate::{CallGraph, Config, Launched, Plan, Target, procfs};

const SPARE_FILES: usize = 8;

/// Asks a session to stop. Setting its flag is safe in a signal handler.
#[derive(Clone, Default)]
pub struct Stop(pub Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// How a session went.
#[non_exhaustive]
pub struct Summary {
    pub totals: Totals,
    /// How long the counters ran.
    pub duration: Duration,
}

/// What came of waiting for a batch.
pub enum Next {
    Batch(RecordBatch),
    /// The deadline came first.
    Timeout,
    End,
}

/// Sampling that is under way.
pub struct Session {
    output: Receiver<Output>,
    /// The batch that the caller is writing still counts towards the backlog.
    writing: Option<Claim>,
    /// Those of each lane.
    totals: Vec<Totals>,
    cache: CacheState,
    began: u64,
    /// The CPUs that were online at the start, unless some were chosen.
    online: Option<Vec<u32>>,
    has_probes: bool,
    drain: JoinHandle<Result<()>>,
    lanes: Vec<JoinHandle<Result<(Totals, u64)>>>,
}

enum CacheState {
    Unopened,
    Open(Cache),
    Off,
}

impl Session {
    /// Opens the counters and starts the command, if there is one. On failure no child is left.
    pub fn start(config: &Config, plan: Plan, stop: &Stop) -> Result<(Self, Option<Launched>)> {
        // Forked first, so that the command keeps its own limit on open files.
        let held = config
            .command
            .split_first()
            .map(|(program, rest)| Held::fork(program, rest))
            .transpose()?;
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let subject = match (&config.target, &held) {
            (Target::System | Target::Cgroups(_), _) => Subject::System,
            (Target::Command, Some(held)) => Subject::Launched(held.pid),
            (Target::Command, None) => bail!("there is no command to sample"),
            (Target::Tasks { processes, threads }, _) => Subject::Running { processes, threads },
        };

        let online = procfs::online_cpus()?;
        let cpus = config.cpus.as_ref().unwrap_or(&online);
        if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
            bail!("CPU {cpu} is not online; `lscpu` lists those that are");
        }
        let Some(&first_cpu) = cpus.first() else { bail!("there is no CPU to sample on") };
        let options = Options::new(config).negotiate(first_cpu)?;
        let Plan { mut groups, branch_depth } = plan;
        let probes = Probes::define(&mut groups)?;
        let tester = Tester { options, cpus: cpus.clone() };
        let settled = tester.settle(groups)?;
        let groups = &settled.groups;
        check(config, groups)?;
        let rings = Ring::open_all(&online, &options, groups)?;
        let delayed = !config.delay.is_zero();
        let setup = Setup { groups, options, rings: &rings, cpus, delayed };
        let (origin, wall) = (now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        // Counters that took the last descriptors would leave none to open the sampled files with.
        let spare = (0..SPARE_FILES).map(|_| File::open("/")).collect::<Result<Vec<_>, _>>()?;
        let counters = Counters::open(&setup, &subject)?;
        drop(spare);
        let events = counters.describe(&options)?;
        let stacks = config.waiting.is_some() || any(groups, |it| it.call_graph().is_some());
        let samples_kernel = any(groups, |event| !event.modifiers.exclude_kernel);
        let lanes = lanes(config, groups, cpus.len()).min(rings.len());
        drop(settled);
        let launched = held.map(Held::release).transpose()?;

        let attached = matches!(subject, Subject::Running { .. });
        let after = |time: u64, wait: Duration| {
            time.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let began = after(now(), config.delay);
        let (backlog, (sender, output)) = (Backlog::default(), channel());
        let (round_senders, rounds): (Vec<_>, Vec<_>) = (0..lanes).map(|_| channel()).unzip();
        let process = Process {
            lane: 0,
            events: events.clone(),
            options: perfpipe_record::Options {
                stacks,
                branch_depth,
                waiting: config.waiting,
                began: Some(began),
                cgroups: options.is_system,
                arch: Arch::native(),
                clock: Clock {
                    origin: Some(origin),
                    reference: Some((origin, wall.as_nanos() as u64)),
                },
                tags: config.tags.clone(),
                doubled_counters: attached,
                is_live: true,
                ..Default::default()
            },
            target: config.target.clone(),
            data: config.data,
            samples_kernel,
            backlog: backlog.clone(),
            output: sender,
        };
        let has_probes = probes.is_some();
        let drain = Drain {
            rings,
            counters,
            events,
            backlog,
            stop: stop.clone(),
            command: launched.as_ref().map(Launched::pid),
            attached,
            enable_at: delayed.then_some(began),
            stop_at: config.duration.map(|duration| after(began, duration)),
            _probes: probes,
        };
        let replay = |(lane, rounds): (usize, Receiver<Round>)| {
            let process = Process { lane, ..process.clone() };
            thread::Builder::new().name("replay".into()).spawn(move || process.run(&rounds))
        };
        let session = Self {
            output,
            writing: None,
            totals: vec![Totals::default(); lanes],
            cache: if config.cache { CacheState::Unopened } else { CacheState::Off },
            began,
            online: config.cpus.is_none().then(|| online.clone()),
            has_probes,
            drain: thread::Builder::new()
                .name("drain".into())
                .spawn(move || drain.run(&round_senders))?,
            lanes: rounds.into_iter().enumerate().map(replay).collect::<Result<_, _>>()?,
        };
        Ok((session, launched))
    }

    /// Waits for the next batch, if need be until the deadline. The first has no rows: it tells
    /// the columns.
    pub fn next_batch(&mut self, deadline: Option<Instant>) -> Next {
        self.writing = None;
        loop {
            let left = deadline.map(|time| time.saturating_duration_since(Instant::now()));
            match self.output.recv_timeout(left.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Timeout) => return Next::Timeout,
                Err(RecvTimeoutError::Disconnected) => return Next::End,
                Ok(Output::Batch(batch, (lane, totals), claim)) => {
                    (self.totals[lane], self.writing) = (totals, Some(claim));
                    return Next::Batch(batch);
                }
                Ok(Output::Keep(keep)) => {
                    let stored = self
                        .cache
                        .open()
                        .and_then(|cache| cache.map_or(Ok(()), |it| keep.store(it)));
                    if let Err(error) = stored {
                        log::warn!(
                            "cannot keep copies of the sampled files: {error}; set XDG_CACHE_HOME \
                             to a folder with room, or pass -N"
                        );
                        self.cache = CacheState::Off;
                    }
                }
            }
        }
    }

    /// The counts up to the latest batch.
    pub fn totals(&self) -> Totals {
        self.totals.iter().copied().sum()
    }

    /// Waits for the end. Batches that were not taken are dropped.
    pub fn finish(self) -> Result<Summary> {
        drop(self.output);
        if let (Some(before), Ok(now)) = (&self.online, procfs::online_cpus())
            && let Some(cpu) = now.iter().find(|cpu| !before.contains(cpu))
        {
            log::warn!("CPU {cpu} came online after the start, so what ran there is missing");
        }
        let failed = |_| anyhow!("a sampling thread failed");
        let ends = self.lanes.into_iter().map(|lane| lane.join().map_err(failed)?);
        match ends.collect::<Result<Vec<_>>>() {
            Ok(ends) => {
                let (totals, ended) = (ends.iter().map(|end| end.0).sum(), ends[0].1);
                // Closing counters is slow, so the drain is waited for only if it must tidy up.
                if self.has_probes {
                    self.drain.join().map_err(failed)??;
                }
                Ok(Summary {
                    totals,
                    duration: Duration::from_nanos(ended.saturating_sub(self.began)),
                })
            }
            Err(error) => self.drain.join().map_err(failed)?.and(Err(error)),
        }
    }
}

impl CacheState {
    fn open(&mut self) -> std::io::Result<Option<&Cache>> {
        if let CacheState::Unopened = self {
            *self = CacheState::Open(Cache::open()?);
        }
        Ok(if let CacheState::Open(cache) = self { Some(cache) } else { None })
    }
}

fn any(groups: &[Group], test: impl Fn(&EventSpec) -> bool) -> bool {
    groups.iter().flat_map(|group| &group.members).any(test)
}

fn unwinds(groups: &[Group]) -> bool {
    any(groups, |event| matches!(event.call_graph(), Some(CallGraph::Dwarf(_))))
}

/// How many threads replay records. One does for waits, which follow a thread from CPU to CPU.
fn lanes(config: &Config, groups: &[Group], cpus: usize) -> usize {
    let cpus_for_each = if unwinds(groups) { 12 } else { 48 };
    let lanes = config.threads.unwrap_or(cpus.div_ceil(cpus_for_each));
    if config.waiting.is_some() { 1 } else { lanes.max(1) }
}

/// Looks for what the kernel accepts, but that would give no answer.
fn check(config: &Config, groups: &[Group]) -> Result<()> {
    if unwinds(groups) && Arch::native().is_none() {
        bail!("DWARF stacks can be unwound on x86 and aarch64 only; use -g");
    }
    if config.data && !any(groups, EventSpec::has_addresses) {
        log::warn!(
            "these events tell no data addresses; use -e page-faults, or a precise hardware event \
             such as mem-loads:pp"
        );
    }
    Ok(())
}
