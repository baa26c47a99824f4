//! Empties the rings, waiting for nothing but the kernel.
//!
//! The rings are assigned to shards. Each shard has a thread that empties them, and one that
//! replays their samples together with every ring's records about processes.

mod broadcast;
pub(crate) mod chunks;
pub(crate) mod control;
pub(crate) mod early;
pub(crate) mod poller;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use perfpipe_perf::{Events, kind};
use rustix::event::{PollFd, PollFlags, poll};

use self::broadcast::{Broadcast, LOSS_SHARD, SideBandUpdate};
use self::chunks::{Chunk, Chunks};
use crate::backlog::Backlog;
use crate::clock::now;
use crate::pace::Pace;
use crate::rings::{Ring, records};

/// The longest that records take from a ring to a replay. A short-lived process's files must be
/// opened while they can still be reached.
const TICK: Duration = Duration::from_millis(25);

/// Nanoseconds that may pass between a record getting its time and reaching its ring.
const SLACK: u64 = 10_000_000;

/// Sleeps until a ring fills. Tells whether the pipe can be read, or has been closed.
fn wait_for_records(rings: &[Ring], longest: Duration, pipe: Option<BorrowedFd>) -> Result<bool> {
    let pipes = pipe.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN));
    let rings = rings.iter().map(|ring| PollFd::new(ring.owner.file(), PollFlags::IN));
    let mut watched: Vec<_> = pipes.into_iter().chain(rings).collect();
    match poll(&mut watched, Some(&longest.try_into()?)) {
        Ok(_) => Ok(pipe.is_some() && !watched[0].revents().is_empty()),
        Err(rustix::io::Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// What one pass over a shard's rings gives its replay.
pub(crate) struct Round {
    pub chunks: Vec<Chunk>,
    /// No record up to this time is still to come, from any ring.
    pub complete_until: u64,
    /// Samples that the queue had no room for, by event and CPU.
    pub dropped: BTreeMap<(usize, u32), u64>,
    /// Whether a ring has overflowed, of which only another shard has the record.
    pub has_overflowed: bool,
    /// If records of switches were dropped, a time after all of those.
    pub switches_dropped_until: Option<u64>,
    /// Only in the last round.
    pub end: Option<SamplingEnd>,
}

pub(crate) struct SamplingEnd {
    pub time: u64,
    /// Each counter's event and its own count of lost samples.
    pub losses: Vec<(usize, u64)>,
    /// Whether the rings have reported all of their own losses.
    pub are_losses_reported: bool,
}

/// The rings of one shard.
pub(crate) struct Drain {
    shard: usize,
    rings: Vec<Ring>,
    events: Events,
    backlog: Backlog,
    broadcast: Arc<Broadcast>,
    is_only_shard: bool,
    replay: Sender<Round>,
    tick: Duration,
    pace: Pace,
    /// What has been found, and not yet sent.
    chunks: Chunks,
    dropped: BTreeMap<(usize, u32), u64>,
    has_dropped_switches: bool,
}

impl Drain {
    /// Gives each shard every n-th ring. The receivers are for their replays.
    pub fn assign(
        rings: Vec<Ring>,
        shards: usize,
        events: &Events,
        backlog: &Backlog,
        pace: &Pace,
    ) -> (Vec<Self>, Vec<Receiver<Round>>) {
        let broadcast = Arc::new(Broadcast::new(shards));
        let new = |shard| {
            let (replay, rounds) = channel();
            let drain = Self {
                shard,
                rings: Vec::new(),
                events: events.clone(),
                backlog: backlog.clone(),
                broadcast: Arc::clone(&broadcast),
                is_only_shard: shards == 1,
                replay,
                // A command that is over at once should not cost a full tick.
                tick: Duration::from_millis(1),
                pace: pace.clone(),
                chunks: Chunks::new(backlog.clone()),
                dropped: BTreeMap::new(),
                has_dropped_switches: false,
            };
            (drain, rounds)
        };
        let (mut drains, rounds): (Vec<_>, Vec<_>) = (0..shards).map(new).unzip();
        for (index, ring) in rings.into_iter().enumerate() {
            drains[index % shards].rings.push(ring);
        }
        (drains, rounds)
    }

    /// [`wait_for_records`], for a tick at most.
    fn wait(&mut self, longest: Duration, pipe: Option<BorrowedFd>) -> Result<bool> {
        let timeout = self.tick.min(longest).min(self.pace.get());
        // A record from another shard's ring waits for two ticks: that shard's, and this one's.
        self.tick = (self.tick * 3 / 2).min(if self.is_only_shard { TICK } else { TICK / 2 });
        wait_for_records(&self.rings, timeout, pipe)
    }

    /// Takes the records out of the rings, and tells the other shards what concerns them.
    fn empty_rings(&mut self) {
        let mut update = SideBandUpdate {
            complete_until: now().saturating_sub(SLACK),
            ..SideBandUpdate::default()
        };
        // Asked once, so that the first rings are not favoured.
        let full = self.backlog.is_full();
        for ring in &mut self.rings {
            let cpu = ring.cpu;
            let mut drop = |event| *self.dropped.entry((event, cpu)).or_default() += 1;
            ring.empty(|header, record, capture| match header.kind {
                kind::SAMPLE if full => drop(self.events.of_sample(record).unwrap_or(0)),
                kind::SWITCH | kind::SWITCH_CPU_WIDE if full => {
                    self.has_dropped_switches = true;
                    drop(0);
                }
                kind::LOST | kind::LOST_SAMPLES if self.shard != LOSS_SHARD => {
                    update.has_overflowed |= header.kind == kind::LOST;
                    update.losses.extend_from_slice(record);
                }
                other => {
                    match other {
                        kind::SAMPLE | kind::THROTTLE | kind::LOST_SAMPLES => {}
                        kind::LOST => update.has_overflowed = true,
                        _ if self.is_only_shard => {}
                        _ => update.for_all.extend_from_slice(record),
                    }
                    self.chunks.push(&self.events, header, record, capture);
                }
            });
        }
        self.broadcast.publish(self.shard, &update);
    }

    /// Whether samples are about to be lost.
    fn is_crowded(&self) -> bool {
        self.rings.iter().any(|ring| ring.was_crowded) || self.backlog.is_half_full()
    }

    /// Sends the replay a round. Tells whether the replay is still there.
    fn send_round(&mut self, end: Option<SamplingEnd>) -> bool {
        let (inbox, complete_until) = self.broadcast.collect(self.shard);
        for (header, record) in records(&inbox.records) {
            self.chunks.push(&self.events, header, record, &[]);
        }
        // Each count becomes a row, so while the reader stalls they only add up.
        let has_room = end.is_some() || !self.backlog.is_full();
        let round = Round {
            chunks: self.chunks.take(),
            complete_until: if end.is_some() { u64::MAX } else { complete_until },
            dropped: if has_room { std::mem::take(&mut self.dropped) } else { BTreeMap::new() },
            has_overflowed: inbox.has_overflowed,
            switches_dropped_until: std::mem::take(&mut self.has_dropped_switches).then(now),
            end,
        };
        self.replay.send(round).is_ok()
    }

    /// Tells whether the replay is still there.
    fn run_round(&mut self) -> bool {
        self.empty_rings();
        self.send_round(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_add_up_until_the_queue_has_room_or_sampling_ends() {
        let backlog = Backlog::default();
        let (mut drains, rounds) =
            Drain::assign(Vec::new(), 1, &Events::default(), &backlog, &Pace::default());
        let mut drop_one = |end| {
            *drains[0].dropped.entry((0, 0)).or_default() += 1;
            drains[0].send_round(end);
            rounds[0].recv().unwrap().dropped.values().sum::<u64>()
        };
        let stall = backlog.reserve(1 << 30);
        assert_eq!([drop_one(None), drop_one(None)], [0, 0]);
        drop(stall);
        assert_eq!(drop_one(None), 3);
        let _stall = backlog.reserve(1 << 30);
        let end = SamplingEnd { time: 0, losses: Vec::new(), are_losses_reported: true };
        assert_eq!([drop_one(None), drop_one(Some(end))], [0, 2]);
    }
}
