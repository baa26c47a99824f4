//! Starts and ends the sampling. Between those, its thread empties the first lane's rings.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::Pid;

use super::{COUNTS_LOSSES, Drain, End, now};
use crate::counters::Counters;
use crate::probes::Probes;
use crate::{Launched, Stop};

pub(crate) struct Control {
    pub counters: Counters,
    pub stop: Stop,
    pub command: Option<Pid>,
    /// Whether sampling ends when the sampled threads have.
    pub attached: bool,
    pub enable_at: Option<u64>,
    pub stop_at: Option<u64>,
    /// After the counters, which must be closed first.
    pub _probes: Option<Probes>,
}

impl Control {
    pub fn run(mut self, mut drains: Vec<Drain>) -> Result<()> {
        let time = match &mut drains[..] {
            [] => return Ok(()),
            [only] => self.lead(only, || false)?,
            [first, others @ ..] => self.lead_others(first, others)?,
        };
        // No lane may end before every ring's last records about processes have reached it.
        drains.iter_mut().for_each(Drain::empty_rings);
        self.counters.turns().warning().inspect(|warning| log::warn!("{warning}"));
        for drain in &mut drains {
            let losses = (drain.lane == COUNTS_LOSSES).then(|| self.counters.losses());
            let is_whole = !drain.rings.iter().any(|ring| ring.may_hide_a_loss);
            drain.hand_over(Some(End { time, losses: losses.unwrap_or_default(), is_whole }));
        }
        Ok(())
    }

    /// Empties the rings until the counters have been stopped, and gives the time of that.
    fn lead(&mut self, drain: &mut Drain, has_failed: impl Fn() -> bool) -> Result<u64> {
        loop {
            let deadline = self.enable_at.or(self.stop_at).unwrap_or(u64::MAX);
            drain.wait(Duration::from_nanos(deadline.saturating_sub(now())), None)?;
            if self.enable_at.take_if(|time| now() >= *time).is_some() {
                self.counters.enable()?;
            }
            if self.is_over() || has_failed() || !drain.pass() {
                self.counters.disable()?;
                return Ok(now());
            }
        }
    }

    /// The same, with a thread for each other lane.
    fn lead_others(&mut self, first: &mut Drain, others: &mut [Drain]) -> Result<u64> {
        // However this thread leaves the scope, the pipe closes and the others wake.
        let (over, running) = io::pipe()?;
        thread::scope(|scope| {
            let (over, running) = (&over, running);
            let mut threads = Vec::new();
            for drain in others {
                let thread = thread::Builder::new().name("drain".into());
                threads.push(thread.spawn_scoped(scope, move || follow(drain, over))?);
            }
            let time = self.lead(first, || threads.iter().any(|it| it.is_finished()));
            drop(running);
            for thread in threads {
                thread.join().map_err(|_| anyhow!("a sampling thread failed"))??;
            }
            time
        })
    }

    fn is_over(&mut self) -> bool {
        self.stop.is_requested()
            || self.stop_at.is_some_and(|time| now() >= time)
            || self.command.is_some_and(Launched::has_exited)
            || self.attached && !self.counters.any_living()
    }
}

fn follow(drain: &mut Drain, over: &PipeReader) -> Result<()> {
    while !drain.wait(Duration::MAX, Some(over.as_fd()))? && drain.pass() {}
    Ok(())
}
