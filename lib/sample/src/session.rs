//! One run of sampling, from opening the counters to the last batch.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use arrow_array::RecordBatch;
use perfpipe_counters::online_cpus;
use perfpipe_heap::Reader;
use perfpipe_replay::{Totals, sample_uses};
use perfpipe_table::metadata::Metadata;

use crate::backlog::{Backlog, Reservation};
use crate::clock::now;
use crate::command::launch::SuspendedChild;
use crate::command::tree::{Launched, own_time};
use crate::config::{Config, Target};
use crate::drain::control::Control;
use crate::drain::poller::CounterPoller;
use crate::drain::{Drain, Round};
use crate::object_cache::CacheWriter;
use crate::pace::Pace;
use crate::plan::Plan;
use crate::prepare::prepare;
use crate::priority::Priority;
use crate::runtimes::{Runtimes, variables};
use crate::stop::{Stop, StopOnDrop};
use crate::target_clock::TargetClock;
use crate::unsampled::UnsampledTracker;
use crate::worker::output::WorkerOutput;
use crate::worker::snapshot::ProcessSnapshot;
use crate::worker::{ReplayWorker, running_processes};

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

/// Sampling that is under way. It can run on any thread of a larger process, and dropping it ends
/// the sampling.
///
/// It raises the process's soft limit on open files. With a command, the process also becomes a
/// subreaper, and every child that it has from then on is waited for and counts as the command's.
/// So the process must start no other child until the [`Launched`] is dropped.
pub struct Session {
    /// What later stages are told about the recording.
    pub metadata: Metadata,
    output: Receiver<WorkerOutput>,
    /// The batch that the caller is writing still counts towards the backlog.
    writing: Option<Reservation>,
    /// Those of each shard.
    totals: Vec<Totals>,
    cache: CacheWriter,
    began: u64,
    /// The CPUs that were online at the start, unless some were chosen.
    online: Option<Vec<u32>>,
    has_probes: bool,
    _stop_on_drop: StopOnDrop,
    _runtimes: Option<Runtimes>,
    drain: JoinHandle<Result<()>>,
    shards: Vec<JoinHandle<Result<(Totals, u64)>>>,
}

impl Session {
    /// Opens the counters and starts the command, if there is one. On failure no child is left.
    pub fn start(config: &Config, plan: Plan, stop: &Stop) -> Result<(Self, Option<Launched>)> {
        let heap = config.heap_interval.map(|interval| Reader::new(interval, !config.no_runtimes));
        let heap = heap.transpose()?.map(Arc::new);
        let variables =
            variables(config).into_iter().map(|(name, value)| (OsStr::new(name), value));
        let variables =
            variables.chain(heap.iter().flat_map(|it| it.variables()).cloned()).collect();
        // Forked first, so that the command keeps its own limit on open files.
        let suspended = config
            .command
            .split_first()
            .map(|(program, rest)| SuspendedChild::fork(program, rest, variables, config.stdio))
            .transpose()?;
        let child = suspended.as_ref().map(|suspended| suspended.pid);
        let _priority = Priority::raise();
        let prepared = prepare(config, plan, child)?;
        // The command can make an attached process exit at once, and its maps go with it. A whole
        // system takes too long to read while nobody empties the rings, so the workers do that.
        let is_attached = matches!(config.target, Target::Tasks { .. });
        let snapshots = (is_attached && child.is_some()).then(|| {
            let read = |pid| ProcessSnapshot::read(pid, config.cmdline);
            running_processes(&prepared.target).into_iter().map(read).collect()
        });
        // What the command has used before its exec is not its own.
        let preparing = child.map_or(0, own_time);
        // Once the command is released, it may run for long before this thread does.
        let began = after(now(), config.delay);
        let launched = suspended.map(SuspendedChild::release).transpose()?;

        let has_probes = prepared.probes.is_some();
        let tree = launched.as_ref().map(|launched| launched.0.clone());
        let is_command = config.target == Target::Command;
        let mut clock = match (prepared.processes, tree.clone()) {
            (Some(_), Some(tree)) if is_command => TargetClock::Command(tree),
            (pids, _) => pids.map_or(TargetClock::None, TargetClock::attached),
        };
        let specs: Vec<_> = prepared.counters.events().collect();
        let (uses, is_system) =
            (sample_uses(&prepared.events, config.waiting), config.target == Target::System);
        let unsampled = UnsampledTracker::new(&specs, &uses, prepared.shards, is_system);
        let entries = specs.iter().map(|event| event.entry_of).collect();
        let stop_on_drop = StopOnDrop::default();
        let control = Control {
            counters: prepared.counters,
            stops: [stop.clone(), stop_on_drop.0.clone()],
            command: tree,
            follows_survivors: is_command,
            fallback: prepared.fallback.clone(),
            copy_size: prepared.copy_size.clone(),
            poller: CounterPoller::new(
                unsampled.clone(),
                if is_command { preparing } else { clock.read() },
                clock,
            ),
            attached: is_attached,
            enable_at: (!config.delay.is_zero()).then_some(began),
            stop_at: config.duration.map(|duration| after(began, duration)),
            _probes: prepared.probes,
        };
        let (backlog, (sender, output)) = (Backlog::default(), channel());
        let pace = Pace::default();
        let (drains, rounds) =
            Drain::assign(prepared.rings, prepared.shards, &prepared.events, &backlog, &pace);
        let worker = ReplayWorker {
            shard: 0,
            shards: prepared.shards,
            unsampled,
            fallback: prepared.fallback,
            copy_size: prepared.copy_size,
            entries,
            events: prepared.events,
            options: perfpipe_replay::Options { began: Some(began), ..prepared.replay },
            target: prepared.target,
            command: child,
            longest_open_wait: config.longest_open_wait,
            heap,
            snapshots,
            data: config.data,
            samples_kernel: prepared.samples_kernel,
            backlog,
            pace,
            output: sender,
        };
        let replay = |(shard, rounds): (usize, Receiver<Round>)| {
            let worker = ReplayWorker { shard, ..worker.clone() };
            thread::Builder::new().name("replay".into()).spawn(move || worker.run(&rounds))
        };
        let session = Self {
            metadata: prepared.metadata,
            output,
            writing: None,
            totals: vec![Totals::default(); prepared.shards],
            cache: if config.cache { CacheWriter::Unopened } else { CacheWriter::Off },
            began,
            online: config.cpus.is_none().then_some(prepared.online),
            has_probes,
            _stop_on_drop: stop_on_drop,
            _runtimes: prepared.runtimes,
            drain: thread::Builder::new().name("drain".into()).spawn(|| control.run(drains))?,
            shards: rounds.into_iter().enumerate().map(replay).collect::<Result<_, _>>()?,
        };
        Ok((session, launched))
    }

    /// Waits for the next batch, if need be until the deadline. The first tells the columns. It
    /// comes at once, or in a heap profile when a program has loaded the library.
    pub fn next_batch(&mut self, deadline: Option<Instant>) -> Next {
        self.writing = None;
        loop {
            let left = deadline.map(|time| time.saturating_duration_since(Instant::now()));
            match self.output.recv_timeout(left.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Timeout) => return Next::Timeout,
                Err(RecvTimeoutError::Disconnected) => return Next::End,
                Ok(WorkerOutput::Batch(batch, (shard, totals), reservation)) => {
                    (self.totals[shard], self.writing) = (totals, Some(reservation));
                    return Next::Batch(batch);
                }
                Ok(WorkerOutput::Cache(item)) => self.cache.add(&item),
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
        if let (Some(before), Ok(now)) = (&self.online, online_cpus())
            && let Some(cpu) = now.iter().find(|cpu| !before.contains(cpu))
        {
            log::warn!("CPU {cpu} came online after the start, so what ran there is missing");
        }
        let failed = |_| anyhow!("a sampling thread failed");
        let ends = self.shards.into_iter().map(|shard| shard.join().map_err(failed)?);
        match ends.collect::<Result<Vec<_>>>() {
            Ok(ends) => {
                let (totals, ended) = (ends.iter().map(|end| end.0).sum(), ends[0].1);
                // Closing counters is slow, so the drain is waited for only if it has uprobes to
                // remove.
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

fn after(time: u64, wait: Duration) -> u64 {
    time.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX))
}
