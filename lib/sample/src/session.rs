//! One run of sampling, from opening the counters to the last batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use arrow_array::RecordBatch;
use perfpipe_replay::{Totals, sample_uses};

use crate::backlog::{Backlog, Claim};
use crate::drain::{Control, Drain, Meter, Round, now};
use crate::family::own_time;
use crate::keep::Keeper;
use crate::launch::Held;
use crate::prepare::prepare;
use crate::process::{Output, Process};
use crate::unsampled::{Clock, Ledger};
use crate::{Config, Launched, Plan, Target, procfs};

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
    keeper: Keeper,
    began: u64,
    /// The CPUs that were online at the start, unless some were chosen.
    online: Option<Vec<u32>>,
    has_probes: bool,
    drain: JoinHandle<Result<()>>,
    lanes: Vec<JoinHandle<Result<(Totals, u64)>>>,
}

impl Session {
    /// Opens the counters and starts the command, if there is one. On failure no child is left.
    pub fn start(config: &Config, plan: Plan, stop: &Stop) -> Result<(Self, Option<Launched>)> {
        // Forked first, so that the command keeps its own limit on open files.
        let held = config
            .command
            .split_first()
            .map(|(program, rest)| Held::fork(program, rest, config.shares_stdout))
            .transpose()?;
        let child = held.as_ref().map(|held| held.pid);
        let ready = prepare(config, plan, child)?;
        // What the command has used before its exec is not its own.
        let preparing = child.map_or(0, own_time);
        // Once the command is released, it may run for long before this thread does.
        let began = after(now(), config.delay);
        let launched = held.map(Held::release).transpose()?;

        let has_probes = ready.probes.is_some();
        let family = launched.as_ref().map(|launched| launched.0.clone());
        let is_command = config.target == Target::Command;
        let mut clock = match (ready.processes, family.clone()) {
            (Some(_), Some(family)) if is_command => Clock::Family(family),
            (pids, _) => pids.map_or(Clock::None, Clock::attached),
        };
        let specs: Vec<_> = ready.counters.events().collect();
        let (uses, is_system) =
            (sample_uses(&ready.events, config.waiting), config.target == Target::System);
        let ledger = Ledger::new(&specs, &uses, ready.lanes, is_system);
        let entries = specs.iter().map(|event| event.entry_of).collect();
        let control = Control {
            counters: ready.counters,
            stop: stop.clone(),
            command: family,
            follows_survivors: is_command,
            standby: ready.standby.clone(),
            meter: Meter::new(
                ledger.clone(),
                if is_command { preparing } else { clock.read() },
                clock,
            ),
            attached: matches!(config.target, Target::Tasks { .. }),
            enable_at: (!config.delay.is_zero()).then_some(began),
            stop_at: config.duration.map(|duration| after(began, duration)),
            _probes: ready.probes,
        };
        let (backlog, (sender, output)) = (Backlog::default(), channel());
        let (drains, rounds) = Drain::deal(ready.rings, ready.lanes, &ready.events, &backlog);
        let process = Process {
            lane: 0,
            lanes: ready.lanes,
            ledger,
            standby: ready.standby,
            entries,
            events: ready.events,
            options: perfpipe_replay::Options { began: Some(began), ..ready.replay },
            target: config.target.clone(),
            data: config.data,
            samples_kernel: ready.samples_kernel,
            backlog,
            output: sender,
        };
        let replay = |(lane, rounds): (usize, Receiver<Round>)| {
            let process = Process { lane, ..process.clone() };
            thread::Builder::new().name("replay".into()).spawn(move || process.run(&rounds))
        };
        let session = Self {
            output,
            writing: None,
            totals: vec![Totals::default(); ready.lanes],
            keeper: if config.cache { Keeper::Unopened } else { Keeper::Off },
            began,
            online: config.cpus.is_none().then_some(ready.online),
            has_probes,
            drain: thread::Builder::new().name("drain".into()).spawn(|| control.run(drains))?,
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
                Ok(Output::Keep(keep)) => self.keeper.keep(&keep),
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

fn after(time: u64, wait: Duration) -> u64 {
    time.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX))
}
