//! One run of sampling, from opening the counters to the last batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail};
use arrow_array::RecordBatch;
use perf_event_open::config::{Cpu, Proc};
use perfpipe_binary::Cache;
use perfpipe_record::{Arch, Clock, Totals};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::counters::{Counters, Plan, Subject, settle_events};
use crate::drain::{Backlog, Claim, Drain, now};
use crate::launch::Held;
use crate::options::{Features, Options, open};
use crate::process::{Output, Process, Running};
use crate::refusal::{Attempt, explain};
use crate::rings::Ring;
use crate::{CallGraph, Config, Launched, Rate, Target, procfs};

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
    pub fn start(config: &Config, stop: &Stop) -> Result<(Self, Option<Launched>)> {
        // Forked first, so that the command keeps its own limit on open files.
        let held = config
            .command
            .split_first()
            .map(|(program, rest)| Held::fork(program, rest))
            .transpose()?;
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let (subject, running) = match (&config.target, &held) {
            (Target::System, _) => (Subject::System, Running::All),
            // The records of its exec describe a launched command.
            (Target::Command, Some(held)) => {
                (Subject::Launched(held.pid), Running::Only(Vec::new()))
            }
            (Target::Command, None) => bail!("there is no command to sample"),
            (Target::Tasks { processes, threads }, _) => {
                let pids =
                    processes.iter().chain(threads).filter_map(|&task| procfs::process_of(task));
                (Subject::Running { processes, threads }, Running::Only(pids.collect()))
            }
        };

        let online = procfs::online_cpus()?;
        let cpus = config.cpus.as_ref().unwrap_or(&online);
        if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
            bail!("CPU {cpu} is not online; `lscpu` lists those that are");
        }
        let Some(&first_cpu) = cpus.first() else { bail!("there is no CPU to sample on") };
        let options = negotiate(config, first_cpu)?;
        let specs = settle_events(&config.events, &options, &subject, first_cpu)?;
        let rings = Ring::open_all(&online, &options, specs.len())?;
        let delayed = !config.delay.is_zero();
        let plan = Plan { events: &specs, options, rings: &rings, cpus, delayed };
        let (origin, wall) = (now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let counters = Counters::open(&plan, &subject)?;
        let events = counters.describe(&plan)?;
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
                stacks: config.call_graph.is_some(),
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
            running,
            samples_kernel: specs.iter().any(|event| !event.exclude_kernel),
            backlog: backlog.clone(),
            output: sender,
        };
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
        };
        let session = Self {
            output,
            writing: None,
            totals: Totals::default(),
            cache: if config.cache { CacheState::Unopened } else { CacheState::Off },
            began,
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
        let failed = |_| anyhow!("a sampling thread failed");
        match self.process.join().map_err(failed)? {
            // Closing counters is slow, so the drain is not waited for unless it failed.
            Ok((totals, ended)) => Ok(Summary {
                totals,
                duration: Duration::from_nanos(ended.saturating_sub(self.began)),
            }),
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

/// The options that this kernel knows, and a rate that it allows.
fn negotiate(config: &Config, cpu: u32) -> Result<Options> {
    if matches!(config.call_graph, Some(CallGraph::Dwarf(_))) && Arch::native().is_none() {
        bail!("DWARF stacks can be unwound on x86 and aarch64 only; use -g");
    }
    let options = |features| Options { features, rate: config.rate, call_graph: config.call_graph };
    let probe = |features| {
        let options = options(features);
        open(None, (Proc::CURRENT, Cpu(cpu)), &options.tracking(options.silent()))
    };
    let (features, _) = Features::negotiate(probe)
        .map_err(|error| explain(&error, Attempt { event: None, task: Some(0) }))?;
    let mut options = options(features);
    if let (Rate::Frequency(wanted), Some(limit)) =
        (config.rate, procfs::setting("perf_event_max_sample_rate"))
        && wanted > limit
    {
        if wanted != u64::MAX {
            log::warn!(
                "sampling at {limit} Hz, the most that kernel.perf_event_max_sample_rate allows"
            );
        }
        options.rate = Rate::Frequency(limit);
    }
    Ok(options)
}
