//! Looks at the records that have just left the rings, before they wait to be sorted, for what can
//! only be read from a process now: a runtime's frames, a blocked thread's stack, and arguments.

use perfpipe_perf::{Events, ThreadChange, ThreadRecord, kind};
use perfpipe_replay::Replay;

use super::blocked::BlockedReader;
use super::command_lines::CommandLines;
use crate::clock::now;
use crate::drain::chunks::Chunk;
use crate::pace::Pace;

/// After reading threads from outside, it pauses for this many times as long as that took.
const PAUSE_FACTOR: u64 = 3;

/// A reading that takes more nanoseconds than this has been kept from its CPU.
const MAX_READING: u64 = 3_000_000;

pub(super) struct Observer {
    pace: Pace,
    next_reading: u64,
    blocked: Option<BlockedReader>,
    command_lines: Option<CommandLines>,
}

fn records(chunks: &[Chunk]) -> impl Iterator<Item = &[u8]> {
    chunks.iter().flat_map(|it| it.records.iter().map(|record| &it.bytes[record.1.clone()]))
}

fn is_of_kind(record: &[u8], kind: u32) -> bool {
    record.first_chunk().map(|it| u32::from_ne_bytes(*it)) == Some(kind)
}

fn side_band<'a>(events: &Events, record: &'a [u8]) -> Option<ThreadRecord<'a>> {
    if is_of_kind(record, kind::SAMPLE) { None } else { ThreadRecord::parse(events, record) }
}

fn show_forks(replay: &mut Replay, events: &Events, chunks: &[Chunk]) {
    let forks = records(chunks).filter(|record| is_of_kind(record, kind::FORK));
    for record in forks.filter_map(|record| ThreadRecord::parse(events, record)) {
        if let ThreadChange::Fork(child) = record.change
            && child != record.pid
        {
            replay.observe_fork(record.pid, child);
        }
    }
}

impl Observer {
    pub fn new(pace: Pace, events: &Events, reads_command_lines: bool) -> Self {
        let lacks_samples = events.list.iter().any(|it| it.is_for_waits && it.attr.is_dummy());
        let blocked = lacks_samples.then(|| BlockedReader::new(pace.clone()));
        let command_lines = reads_command_lines.then(|| CommandLines::new(pace.clone()));
        Self { pace, next_reading: 0, blocked, command_lines }
    }

    /// Takes the time up to which all records are in, and gives that up to which they may be replayed.
    pub fn observe(
        &mut self,
        replay: &mut Replay,
        events: &Events,
        chunks: &[Chunk],
        complete_until: u64,
    ) -> u64 {
        if replay.has_runtimes() {
            show_forks(replay, events, chunks);
        }
        if self.blocked.is_some() || self.command_lines.is_some() {
            for record in records(chunks).filter_map(|record| side_band(events, record)) {
                self.blocked.iter_mut().for_each(|it| it.observe(&record));
                self.command_lines.iter_mut().for_each(|it| it.observe(&record));
            }
        }
        let until =
            self.command_lines.as_mut().map_or(complete_until, |it| it.read(complete_until));
        self.blocked.iter_mut().for_each(|it| it.read(replay));
        self.show_runtimes(replay, events, chunks);
        until
    }

    /// Gives the replay what was read before the record of this time.
    #[inline]
    pub fn before_record(&mut self, replay: &mut Replay, time: u64) {
        self.blocked.iter_mut().for_each(|it| it.apply_before(time, replay));
    }

    /// Gives the replay what was read about the record that it has just had.
    #[inline]
    pub fn after_record(&mut self, replay: &mut Replay, events: &Events, record: &[u8]) {
        if let Some(lines) = &mut self.command_lines
            && let Some(record) = side_band(events, record)
        {
            lines.apply(&record, replay);
        }
    }

    /// Says that all records up to this time have been replayed.
    pub fn end_round(&mut self, replay: &mut Replay, until: u64) {
        self.before_record(replay, until);
        self.command_lines.iter_mut().for_each(|it| it.sweep(until));
    }

    fn show_runtimes(&mut self, replay: &mut Replay, events: &Events, chunks: &[Chunk]) {
        if !replay.has_runtimes() {
            return;
        }
        let began = now();
        let reading = Some(began).filter(|&it| it >= self.next_reading);
        if let Some(pause) =
            records(chunks).filter_map(|record| replay.observe(events, record, reading)).min()
        {
            self.pace.request(pause);
        }
        if reading.is_some() {
            let ended = now();
            self.next_reading = ended + PAUSE_FACTOR * (ended - began).min(MAX_READING);
        }
    }
}
