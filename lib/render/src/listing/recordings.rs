//! The total period behind annotation tables that have been joined. Each holds only some of its
//! recording's functions, and states the period of all.

use anyhow::{Result, ensure};
use foldhash::HashMap;

/// What the rows of one event of one recording have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Recording {
    pub event: usize,
    pub event_period: i64,
    pub samples_id: u32,
}

#[derive(Default)]
pub(super) struct Recordings(HashMap<Recording, Listed>);

#[derive(Default)]
struct Listed {
    period: i64,
    /// How often the first instruction of each function has come.
    copies: HashMap<u32, i64>,
}

impl Recordings {
    /// Takes a row. `entry` is its instruction, if a function starts with that.
    pub fn add(&mut self, recording: Recording, period: i64, entry: Option<u32>) {
        let listed = self.0.entry(recording).or_default();
        listed.period = listed.period.saturating_add(period);
        entry.into_iter().for_each(|entry| *listed.copies.entry(entry).or_default() += 1);
    }

    /// The period of each event. A table that came twice stands for two recordings.
    pub fn totals(&self, events: usize) -> Result<Vec<i64>> {
        let mut totals = vec![0_i64; events];
        for (recording, Listed { period, copies }) in &self.0 {
            let most = copies.values().copied().max().unwrap_or(1);
            ensure!(
                recording.event_period == 0 || copies.values().all(|&it| it == most),
                "these tables of one recording overlap, so some functions would count twice; list \
                 all functions with one `pannotate`"
            );
            let total = recording.event_period.saturating_mul(most).max(*period);
            totals[recording.event] = totals[recording.event].saturating_add(total);
        }
        Ok(totals)
    }
}
