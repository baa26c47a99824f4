//! Empties the rings, waiting for nothing but the kernel.
//!
//! The rings are dealt out to lanes. Each lane has a thread that empties them, and one that replays
//! their samples together with every ring's records about processes.

mod chunks;
mod control;
mod exchange;
mod meter;
mod survivors;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::Result;
use perfpipe_perf::{Endian, Events, Header, kind};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{ClockId, clock_gettime};

pub(crate) use self::chunks::Chunk;
use self::chunks::Chunks;
pub(crate) use self::control::Control;
use self::exchange::{COUNTS_LOSSES, Exchange, News};
pub(crate) use self::meter::Meter;
use crate::backlog::Backlog;
use crate::rings::Ring;

/// The longest that records take from a ring to a replay. A short-lived process's files must be
/// opened while they can still be reached.
const TICK: Duration = Duration::from_millis(25);

/// Nanoseconds that may pass between a record getting its time and reaching its ring.
const SLACK: u64 = 10_000_000;

/// The time on the records' clock.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What one pass over a lane's rings gives its replay.
pub(crate) struct Round {
    pub chunks: Vec<Chunk>,
    /// No record up to this time is still to come, from any ring.
    pub complete: u64,
    /// Samples that the queue had no room for, by event and CPU.
    pub dropped: BTreeMap<(usize, u32), u64>,
    /// Whether a ring has overflowed, of which only another lane has the record.
    pub has_overflowed: bool,
    /// If records of switches were dropped, a time after all of those.
    pub blind_until: Option<u64>,
    /// Only in the last round.
    pub end: Option<End>,
}

pub(crate) struct End {
    pub time: u64,
    /// Each counter's event and its own count of lost samples.
    pub losses: Vec<(usize, u64)>,
    /// Whether the rings have reported all of their own losses.
    pub is_whole: bool,
}

/// The rings of one lane.
pub(crate) struct Drain {
    lane: usize,
    rings: Vec<Ring>,
    events: Events,
    backlog: Backlog,
    exchange: Arc<Exchange>,
    is_alone: bool,
    replay: Sender<Round>,
    tick: Duration,
    /// What has been found, and not yet handed over.
    chunks: Chunks,
    dropped: BTreeMap<(usize, u32), u64>,
    is_blind: bool,
}

impl Drain {
    /// Gives each lane a ring in turn. The receivers are for their replays.
    pub fn deal(
        rings: Vec<Ring>,
        lanes: usize,
        events: &Events,
        backlog: &Backlog,
    ) -> (Vec<Self>, Vec<Receiver<Round>>) {
        let exchange = Arc::new(Exchange::new(lanes));
        let new = |lane| {
            let (replay, rounds) = channel();
            let drain = Self {
                lane,
                rings: Vec::new(),
                events: events.clone(),
                backlog: backlog.clone(),
                exchange: Arc::clone(&exchange),
                is_alone: lanes == 1,
                replay,
                // A command that is over at once should not cost a whole tick.
                tick: Duration::from_millis(1),
                chunks: Chunks::new(backlog.clone()),
                dropped: BTreeMap::new(),
                is_blind: false,
            };
            (drain, rounds)
        };
        let (mut drains, rounds): (Vec<_>, Vec<_>) = (0..lanes).map(new).unzip();
        for (index, ring) in rings.into_iter().enumerate() {
            drains[index % lanes].rings.push(ring);
        }
        (drains, rounds)
    }

    /// Sleeps until a ring fills, for a tick at most. Tells whether the pipe has been closed.
    fn wait(&mut self, longest: Duration, pipe: Option<BorrowedFd>) -> Result<bool> {
        let timeout = self.tick.min(longest).try_into()?;
        // A record from another lane's ring waits for two ticks: that lane's, and this one's.
        self.tick = (self.tick * 3 / 2).min(if self.is_alone { TICK } else { TICK / 2 });
        let pipes = pipe.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN));
        let rings = self.rings.iter().map(|ring| PollFd::new(ring.owner.file(), PollFlags::IN));
        let mut watched: Vec<_> = pipes.into_iter().chain(rings).collect();
        match poll(&mut watched, Some(&timeout)) {
            Ok(_) => Ok(pipe.is_some() && !watched[0].revents().is_empty()),
            Err(rustix::io::Errno::INTR) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes the records out of the rings, and tells the other lanes what concerns them.
    fn empty_rings(&mut self) {
        let mut news = News { complete: now().saturating_sub(SLACK), ..News::default() };
        // Asked once, so that the first rings are not favoured.
        let full = self.backlog.is_full();
        for ring in &mut self.rings {
            let cpu = ring.cpu;
            let mut drop = |event| *self.dropped.entry((event, cpu)).or_default() += 1;
            ring.empty(|header, record| match header.kind {
                kind::SAMPLE if full => drop(self.events.of_sample(record).unwrap_or(0)),
                kind::SWITCH | kind::SWITCH_CPU_WIDE if full => {
                    self.is_blind = true;
                    drop(0);
                }
                kind::LOST | kind::LOST_SAMPLES if self.lane != COUNTS_LOSSES => {
                    news.has_overflowed |= header.kind == kind::LOST;
                    news.losses.extend_from_slice(record);
                }
                other => {
                    match other {
                        kind::SAMPLE | kind::THROTTLE | kind::LOST_SAMPLES => {}
                        kind::LOST => news.has_overflowed = true,
                        _ if self.is_alone => {}
                        _ => news.for_all.extend_from_slice(record),
                    }
                    self.chunks.push(&self.events, header, record);
                }
            });
        }
        self.exchange.post(self.lane, &news);
    }

    /// Sends the replay a round. Tells whether the replay is still there.
    fn hand_over(&mut self, end: Option<End>) -> bool {
        let (mail, complete) = self.exchange.collect(self.lane);
        let mut rest = &mail.records[..];
        while let Some(header) = Header::parse(rest, Endian::Native)
            && let Some(record) = rest.split_off(..header.size)
        {
            self.chunks.push(&self.events, header, record);
        }
        // Each count becomes a row, so while the reader stalls they only add up.
        let has_room = end.is_some() || !self.backlog.is_full();
        let round = Round {
            chunks: self.chunks.take(),
            complete: if end.is_some() { u64::MAX } else { complete },
            dropped: if has_room { std::mem::take(&mut self.dropped) } else { BTreeMap::new() },
            has_overflowed: mail.has_overflowed,
            blind_until: std::mem::take(&mut self.is_blind).then(now),
            end,
        };
        self.replay.send(round).is_ok()
    }

    /// Tells whether the replay is still there.
    fn pass(&mut self) -> bool {
        self.empty_rings();
        self.hand_over(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_add_up_until_the_queue_has_room_or_sampling_ends() {
        let backlog = Backlog::default();
        let (mut drains, rounds) = Drain::deal(Vec::new(), 1, &Events::default(), &backlog);
        let mut drop_one = |end| {
            *drains[0].dropped.entry((0, 0)).or_default() += 1;
            drains[0].hand_over(end);
            rounds[0].recv().unwrap().dropped.values().sum::<u64>()
        };
        let stall = backlog.claim(1 << 30);
        assert_eq!([drop_one(None), drop_one(None)], [0, 0]);
        drop(stall);
        assert_eq!(drop_one(None), 3);
        let _stall = backlog.claim(1 << 30);
        let end = End { time: 0, losses: Vec::new(), is_whole: true };
        assert_eq!([drop_one(None), drop_one(Some(end))], [0, 2]);
    }
}
