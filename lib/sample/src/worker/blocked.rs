//! Reads the stacks of blocked threads from `/proc`, which does not stop or wake them.
//!
//! It serves the waits that began before sampling did, and all waits of a user whom the kernel gives
//! the records of context switches but not their samples.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perfpipe_counters::proc;
use perfpipe_perf::{ThreadChange, ThreadRecord};
use perfpipe_replay::{BlockedStack, Replay};

use super::mapped_file::memory;
use super::maps::hex;
use crate::clock::now;
use crate::pace::Pace;

/// How often the rings are looked at for new waits.
const PAUSE: Duration = Duration::from_millis(2);

/// The nanoseconds that one round may spend on reading, and the bytes of each stack.
const BUDGET: u64 = 1_000_000;
const COPY: u64 = 64 << 10;

/// `size` gives the bytes to read from a stack pointer on. `None` if the thread is not blocked, or may
/// not be looked at.
pub(super) fn read_stack(
    (pid, tid): (i32, i32),
    size: impl Fn(u64) -> u64,
) -> Option<BlockedStack> {
    let began = now();
    let call = proc::read(&format!("{}/task/{tid}/syscall", proc::folder(pid)))?;
    let mut words = call.split_whitespace().rev().map(|word| hex(word.strip_prefix("0x")?));
    let (pc, sp) = (words.next()?.filter(|&pc| pc != 0)?, words.next()??);
    let mut bytes = vec![0; size(sp) as usize];
    let read = memory(tid).and_then(|it| it.read_at(&mut bytes, sp).ok()).unwrap_or(0);
    let is_full = read == bytes.len();
    bytes.truncate(read);
    let registers = [sp, pc].map(u64::to_ne_bytes);
    Some(BlockedStack { task: (pid, tid), times: [began, now()], registers, bytes, is_full })
}

/// Reads each wait that is still open when its record leaves the ring.
pub(super) struct BlockedReader {
    pace: Pace,
    /// For each thread with a new record, the time of its latest, and its process if that blocked it.
    latest: BTreeMap<i32, (u64, Option<i32>)>,
    /// In order of time.
    readings: VecDeque<BlockedStack>,
}

impl BlockedReader {
    pub fn new(pace: Pace) -> Self {
        Self { pace, latest: BTreeMap::new(), readings: VecDeque::new() }
    }

    pub fn observe(&mut self, record: &ThreadRecord) {
        let blocked = match record.change {
            ThreadChange::Blocked => Some(record.pid),
            ThreadChange::Switch => None,
            _ => return,
        };
        let latest = self.latest.entry(record.tid).or_default();
        *latest = (*latest).max((record.time.unwrap_or(0), blocked));
    }

    pub fn read(&mut self, replay: &mut Replay) {
        if !self.latest.is_empty() {
            self.pace.request(PAUSE);
        }
        let deadline = now() + BUDGET;
        while now() < deadline
            && let Some((tid, (_, blocked))) = self.latest.pop_first()
        {
            let reading = blocked.and_then(|pid| read_stack((pid, tid), |_| COPY));
            self.readings.extend(reading.inspect(|it| replay.observe_blocked(it)));
        }
    }

    /// Gives the replay the readings that began before this time.
    #[inline]
    pub fn apply_before(&mut self, time: u64, replay: &mut Replay) {
        while let Some(reading) = self.readings.pop_front_if(|it| it.times[0] < time) {
            replay.add_blocked_stack(&reading);
        }
    }
}
