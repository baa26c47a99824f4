//! One run of sampling, from opening the counters to the last batch.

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
use crate::drain::{Backlog, Claim, Drain, now};
use crate::event::{EventSpec, Group};
use crate::launch::Held;
use crate::options::Options;
use crate::probes::Probes;
use crate::process::{Output, Process};
use crate::rings::Ring;
use crate::settle::Tester;
use crate::{CallGraph, Config, Launched, Plan, Target, procfs};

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
    totals: Totals,
    cache: CacheState,
    began: u64,
    /// The CPUs that were online at the start, unless some were chosen.
    online: Option<Vec<u32>>,
    has_probes: bool,
    drain: JoinHandle<Result<()>>,
    process: JoinHandle<Result<(Totals, u64)>>,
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
        let counters = Counters::open(&setup, &subject)?;
        let events = counters.describe(&options)?;
        let stacks = config.waiting.is_some() || any(groups, |it| it.call_graph().is_some());
        let samples_kernel = any(groups, |event| !event.modifiers.exclude_kernel);
        drop(settled);
        let launched = held.map(Held::release).transpose()?;

        let attached = matches!(subject, Subject::Running { .. });
        let after = |time: u64, wait: Duration| {
            time.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let began = after(now(), config.delay);
        let (backlog, (sender, output), (round_sender, rounds)) =
            (Backlog::default(), channel(), channel());
        let process = Process {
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
        let session = Self {
            output,
            writing: None,
            totals: Totals::default(),
            cache: if config.cache { CacheState::Unopened } else { CacheState::Off },
            began,
            online: config.cpus.is_none().then(|| online.clone()),
            has_probes,
            drain: thread::Builder::new()
                .name("drain".into())
                .spawn(move || drain.run(&round_sender))?,
            process: thread::Builder::new()
                .name("replay".into())
                .spawn(move || process.run(&rounds))?,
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
                Ok(Output::Batch(batch, totals, claim)) => {
                    (self.totals, self.writing) = (totals, Some(claim));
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
        self.totals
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
        match self.process.join().map_err(failed)? {
            Ok((totals, ended)) => {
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

/// Looks for what the kernel accepts, but that would give no answer.
fn check(config: &Config, groups: &[Group]) -> Result<()> {
    let unwinds = any(groups, |event| matches!(event.call_graph(), Some(CallGraph::Dwarf(_))));
    if unwinds && Arch::native().is_none() {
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
