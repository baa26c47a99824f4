//! Starts and ends the sampling. Between those, its thread empties the first lane's rings.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::survivors::{self, Survivors};
use super::{COUNTS_LOSSES, Drain, End, Meter, now};
use crate::Stop;
use crate::counters::Counters;
use crate::family::SharedFamily;
use crate::probes::Probes;
use crate::standby::Standby;

pub(crate) struct Control {
    pub counters: Counters,
    pub stop: Stop,
    pub command: Option<SharedFamily>,
    /// Whether the command is the target, and not only a timer.
    pub follows_survivors: bool,
    pub standby: Option<Standby>,
    pub meter: Meter,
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
        let mut survivors = None;
        loop {
            let deadline = self.enable_at.or(self.stop_at).unwrap_or(u64::MAX);
            drain.wait(Duration::from_nanos(deadline.saturating_sub(now())), None)?;
            if self.enable_at.take_if(|time| now() >= *time).is_some() {
                self.counters.enable()?;
                self.meter.restart();
            }
            if let Some(standby) =
                self.standby.as_ref().filter(|it| it.is_due() && self.enable_at.is_none())
            {
                self.counters.switch_to_standby()?;
                standby.set_running();
            }
            let is_complete = !self.standby.as_ref().is_some_and(Standby::is_running);
            if self.is_over(&mut survivors) || has_failed() || !drain.pass() {
                let cpu_time = if self.enable_at.is_none() { self.meter.cpu_time() } else { 0 };
                self.counters.disable()?;
                let time = now();
                self.meter.read_last(&self.counters, is_complete, cpu_time, time);
                if let Some(family) = self.command.as_ref().filter(|_| survivors.is_some()) {
                    survivors::warn_of(&family.lock().living());
                }
                return Ok(time);
            } else if self.enable_at.is_none() {
                self.meter.read_if_due(&self.counters, is_complete);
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

    fn is_over(&mut self, survivors: &mut Option<Survivors>) -> bool {
        let mut has_ended = |family: &SharedFamily| {
            let family = &mut *family.lock();
            family.status().is_some()
                && (!self.follows_survivors
                    || survivors.get_or_insert_with(|| Survivors::new(family)).are_done(family))
        };
        self.stop.is_requested()
            || self.stop_at.is_some_and(|time| now() >= time)
            || self.command.as_ref().is_some_and(&mut has_ended)
            || self.attached && !self.counters.any_living()
    }
}

fn follow(drain: &mut Drain, over: &PipeReader) -> Result<()> {
    while !drain.wait(Duration::MAX, Some(over.as_fd()))? && drain.pass() {}
    Ok(())
}
