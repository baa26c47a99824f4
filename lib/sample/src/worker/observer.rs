//! Shows language runtimes the records that have just left the rings, before they wait to be sorted.

use perfpipe_perf::Events;
use perfpipe_replay::Replay;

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
}

impl Observer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, next_reading: 0 }
    }

    pub fn observe(&mut self, replay: &mut Replay, events: &Events, chunks: &[Chunk]) {
        if !replay.has_runtimes() {
            return;
        }
        let began = now();
        let reading = Some(began).filter(|&it| it >= self.next_reading);
        let records = chunks
            .iter()
            .flat_map(|it| it.records.iter().map(|record| &it.bytes[record.1.clone()]));
        if let Some(pause) =
            records.filter_map(|record| replay.observe(events, record, reading)).min()
        {
            self.pace.request(pause);
        }
        if reading.is_some() {
            let ended = now();
            self.next_reading = ended + PAUSE_FACTOR * (ended - began).min(MAX_READING);
        }
    }
}
