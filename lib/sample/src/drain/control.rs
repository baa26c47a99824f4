//! Starts and ends the sampling. Between those, its thread empties the first shard's rings.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use perfpipe_counters::UprobeDefinitions;

use super::broadcast::LOSS_SHARD;
use super::poller::CounterPoller;
use super::{Drain, SamplingEnd};
use crate::clock::now;
use crate::command::survivors::{Survivors, warn_of_survivors};
use crate::command::tree::SharedTree;
use crate::copy_size::CopySize;
use crate::counters::Counters;
use crate::fallback::CpuFallback;
use crate::stop::Stop;

pub(crate) struct Control {
    pub counters: Counters,
    /// The caller's, and the one that dropping the session requests.
    pub stops: [Stop; 2],
    pub command: Option<SharedTree>,
    /// Whether the command is the target, and not only a timer.
    pub follows_survivors: bool,
    pub fallback: Option<CpuFallback>,
    pub copy_size: Option<CopySize>,
    pub poller: CounterPoller,
    /// Whether sampling ends when the sampled threads have.
    pub attached: bool,
    pub enable_at: Option<u64>,
    pub stop_at: Option<u64>,
    /// After the counters, which must be closed first.
    pub _probes: Option<UprobeDefinitions>,
}

impl Control {
    pub fn run(mut self, mut drains: Vec<Drain>) -> Result<()> {
        let time = match &mut drains[..] {
            [] => return Ok(()),
            [only] => self.drain_until_stopped(only, || false)?,
            [first, others @ ..] => self.drain_with_helpers(first, others)?,
        };
        // No shard may end before every ring's last records about processes have reached it.
        drains.iter_mut().for_each(Drain::empty_rings);
        self.counters.multiplex_ratios().warning().inspect(|warning| log::warn!("{warning}"));
        for drain in &mut drains {
            let losses = (drain.shard == LOSS_SHARD).then(|| self.counters.losses());
            let are_losses_reported = !drain.rings.iter().any(|ring| ring.may_hide_a_loss);
            drain.send_round(Some(SamplingEnd {
                time,
                losses: losses.unwrap_or_default(),
                are_losses_reported,
            }));
        }
        Ok(())
    }

    /// Empties the rings until the counters have been stopped, and gives the time of that.
    fn drain_until_stopped(
        &mut self,
        drain: &mut Drain,
        has_failed: impl Fn() -> bool,
    ) -> Result<u64> {
        let mut survivors = None;
        loop {
            let deadline = self.enable_at.or(self.stop_at).unwrap_or(u64::MAX);
            let longest = Duration::from_nanos(deadline.saturating_sub(now()));
            let has_changed =
                drain.wait(longest, self.copy_size.as_ref().map(CopySize::changed))?;
            let size = self.copy_size.as_ref().map(|it| it.wanted(has_changed, drain.is_crowded()));
            if let Some(size) = size.filter(|_| self.enable_at.is_none()) {
                self.counters.set_copy_size(size)?;
            }
            if self.enable_at.take_if(|time| now() >= *time).is_some() {
                self.counters.enable()?;
                self.poller.restart();
            }
            if let Some(fallback) =
                self.fallback.as_ref().filter(|it| it.is_due() && self.enable_at.is_none())
            {
                self.counters.switch_to_fallback()?;
                fallback.set_running();
            }
            let is_complete = !self.fallback.as_ref().is_some_and(CpuFallback::is_running);
            if self.is_over(&mut survivors) || has_failed() || !drain.run_round() {
                let cpu_time = if self.enable_at.is_none() { self.poller.cpu_time() } else { 0 };
                self.counters.disable()?;
                let time = now();
                self.poller.read_last(&self.counters, is_complete, cpu_time, time);
                if let Some(tree) = self.command.as_ref().filter(|_| survivors.is_some()) {
                    warn_of_survivors(&tree.lock().living());
                }
                return Ok(time);
            } else if self.enable_at.is_none() {
                self.poller.read_if_due(&self.counters, is_complete);
            }
        }
    }

    /// The same, with a thread for each other shard.
    fn drain_with_helpers(&mut self, first: &mut Drain, others: &mut [Drain]) -> Result<u64> {
        // However this thread leaves the scope, the pipe closes and the others wake.
        let (over, running) = io::pipe()?;
        thread::scope(|scope| {
            let (over, running) = (&over, running);
            let mut threads = Vec::new();
            for drain in others {
                let thread = thread::Builder::new().name("drain".into());
                threads.push(thread.spawn_scoped(scope, move || drain_until_closed(drain, over))?);
            }
            let time =
                self.drain_until_stopped(first, || threads.iter().any(|it| it.is_finished()));
            drop(running);
            for thread in threads {
                thread.join().map_err(|_| anyhow!("a sampling thread failed"))??;
            }
            time
        })
    }

    fn is_over(&mut self, survivors: &mut Option<Survivors>) -> bool {
        let mut has_ended = |tree: &SharedTree| {
            let tree = &mut *tree.lock();
            tree.status().is_some()
                && (!self.follows_survivors
                    || survivors.get_or_insert_with(|| Survivors::new(tree)).are_done(tree))
        };
        self.stops.iter().any(Stop::is_requested)
            || self.stop_at.is_some_and(|time| now() >= time)
            || self.command.as_ref().is_some_and(&mut has_ended)
            || self.attached && !self.counters.any_living()
    }
}

fn drain_until_closed(drain: &mut Drain, over: &PipeReader) -> Result<()> {
    while !drain.wait(Duration::MAX, Some(over.as_fd()))? && drain.run_round() {}
    Ok(())
}
