//! The thread that empties the rings. It waits for nothing but the kernel.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use perfpipe_record::format::{Endian, Events, Header, kind};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};

use crate::counters::Counters;
use crate::probes::Probes;
use crate::rings::Ring;
use crate::{Launched, Stop};

/// The longest that records stay in a ring. A short-lived process's files must be opened while
/// they can still be reached.
const TICK: Duration = Duration::from_millis(25);

/// Nanoseconds that may pass between a record getting its time and reaching its ring.
const SLACK: u64 = 10_000_000;

/// The most that may wait for a slow reader, as records and as batches together.
const QUEUE_BYTES: usize = 256 << 20;

/// The time on the records' clock.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The bytes that are on their way from the rings to the output.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<AtomicUsize>);

/// Bytes that count towards the backlog until this is dropped.
pub(crate) struct Claim(Backlog, usize);

impl Backlog {
    pub fn claim(&self, bytes: usize) -> Claim {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Claim(self.clone(), bytes)
    }

    pub fn is_full(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= QUEUE_BYTES
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// What one pass over the rings gave one lane: one of the threads that replay records.
pub(crate) struct Round {
    pub records: Vec<u8>,
    /// No record up to this time is still to come.
    pub complete: u64,
    /// Samples that the queue had no room for, by event and CPU.
    pub dropped: BTreeMap<(usize, u32), u64>,
    /// Whether a ring has overflowed, of which only another lane has the record.
    pub has_overflowed: bool,
    /// If records of switches were among them, a time after all of those.
    pub blind_until: Option<u64>,
    /// Only in the last round.
    pub end: Option<End>,
    _claim: Claim,
}

pub(crate) struct End {
    pub time: u64,
    /// Each counter's event and its own count of lost samples.
    pub losses: Vec<(usize, u64)>,
}

pub(crate) struct Drain {
    pub rings: Vec<Ring>,
    pub counters: Counters,
    pub events: Events,
    pub backlog: Backlog,
    pub stop: Stop,
    pub command: Option<Pid>,
    /// Whether sampling ends when the sampled threads have.
    pub attached: bool,
    pub enable_at: Option<u64>,
    pub stop_at: Option<u64>,
    /// After the counters, which must be closed first.
    pub _probes: Option<Probes>,
}

impl Drain {
    pub fn run(mut self, lanes: &[Sender<Round>]) -> Result<()> {
        // A command that is over at once should not cost a whole tick.
        let mut tick = Duration::from_millis(1);
        let mut expected = vec![0; lanes.len()];
        loop {
            let deadline = self.enable_at.or(self.stop_at);
            let left =
                deadline.map_or(tick, |time| Duration::from_nanos(time.saturating_sub(now())));
            self.wait(tick.min(left))?;
            tick = TICK.min(tick * 3 / 2);
            if self.enable_at.take_if(|time| now() >= *time).is_some() {
                self.counters.enable()?;
            }
            let over = self.is_over();
            if over {
                self.counters.disable()?;
            }
            let time = now();
            let mut rounds = self.empty_rings(time, &expected);
            expected = rounds.iter().map(|round| round.records.len() * 5 / 4).collect();
            if over {
                self.counters.turns().warning().inspect(|warning| log::warn!("{warning}"));
                let mut losses = self.counters.losses();
                for round in &mut rounds {
                    round.complete = u64::MAX;
                    round.end = Some(End { time, losses: std::mem::take(&mut losses) });
                }
            }
            if lanes.iter().zip(rounds).any(|(lane, round)| lane.send(round).is_err()) || over {
                return Ok(());
            }
        }
    }

    fn wait(&self, timeout: Duration) -> Result<()> {
        let rings = self.rings.iter().map(|ring| PollFd::new(ring.owner.file(), PollFlags::IN));
        match poll(&mut rings.collect::<Vec<_>>(), Some(&timeout.try_into()?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn is_over(&mut self) -> bool {
        self.stop.is_requested()
            || self.stop_at.is_some_and(|time| now() >= time)
            || self.command.is_some_and(Launched::has_exited)
            || self.attached && !self.counters.any_living()
    }

    /// A round for each lane, with room for as many bytes as `expected` has for it.
    ///
    /// Each ring's samples go to one lane, and records about processes to all, since no sample
    /// makes sense without them. The first lane counts all losses.
    fn empty_rings(&self, time: u64, expected: &[usize]) -> Vec<Round> {
        let mut lanes: Vec<Vec<u8>> = expected.iter().map(|&it| Vec::with_capacity(it)).collect();
        let (full, mut dropped) = (self.backlog.is_full(), BTreeMap::new());
        let (mut is_blind, mut has_overflowed) = (false, false);
        for (ring, own) in self.rings.iter().zip((0..expected.len()).cycle()) {
            let Some(iter) = ring.sampler.iter() else { continue };
            let mut iter = iter.into_cow();
            // A ring that fills as fast as it is read must not keep the others waiting.
            let mut allowance = ring.bytes;
            while allowance > 0
                && let Some(record) = iter.lending_next()
            {
                let record = record.as_raw();
                allowance = allowance.saturating_sub(record.len());
                let mut drop = |event| *dropped.entry((event, ring.cpu)).or_default() += 1;
                match Header::parse(record, Endian::Native).map_or(0, |header| header.kind) {
                    kind::SAMPLE if full => drop(self.events.of_sample(record).unwrap_or(0)),
                    kind::SWITCH | kind::SWITCH_CPU_WIDE if full => {
                        is_blind = true;
                        drop(0);
                    }
                    kind::SAMPLE | kind::THROTTLE => lanes[own].extend_from_slice(record),
                    loss @ (kind::LOST | kind::LOST_SAMPLES) => {
                        has_overflowed |= loss == kind::LOST;
                        lanes[0].extend_from_slice(record);
                    }
                    _ => lanes.iter_mut().for_each(|lane| lane.extend_from_slice(record)),
                }
            }
        }
        let (complete, blind_until) = (time.saturating_sub(SLACK), is_blind.then(now));
        let round = |(lane, records): (usize, Vec<u8>)| Round {
            _claim: self.backlog.claim(records.capacity()),
            records,
            complete,
            dropped: std::mem::take(&mut dropped),
            has_overflowed: has_overflowed && lane > 0,
            blind_until,
            end: None,
        };
        lanes.into_iter().enumerate().map(round).collect()
    }
}
