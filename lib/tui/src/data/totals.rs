//! The figures of the header, for each event.

use std::collections::BTreeMap;

use anyhow::Result;
use perfpipe_table::columns::{EVENT, FUNC, SYM};
use perfpipe_table::view::{Losses, Text, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch, Unit};

#[derive(Clone, Copy, Debug, Default)]
pub struct EventTotals {
    pub samples: i64,
    pub period: i64,
    pub unit: Option<Unit>,
    pub losses: Losses,
    /// Samples that are in no known function.
    pub unresolved: i64,
}

impl EventTotals {
    fn add(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.losses += other.losses;
        self.unresolved = self.unresolved.saturating_add(other.unresolved);
    }
}

#[derive(Default)]
pub struct TotalsByEvent {
    /// By the name of the event.
    pub totals: BTreeMap<Option<String>, EventTotals>,
    units: EventUnits,
}

impl TotalsByEvent {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.units.add(batch)?;
        let [events, sym, func] = [EVENT, SYM, FUNC].map(|name| Text::new(batch, name));
        let names: Vec<Option<&str>> = events.dictionary().map(Some).chain([None]).collect();
        let (weights, mut sums) = (Weights::new(batch), vec![None::<EventTotals>; names.len()]);
        for row in 0..batch.num_rows() {
            let (Weight { count: samples, period }, losses) =
                (weights.get(row), weights.losses(row));
            let unresolved = if sym.key(row).or(func.key(row)).is_none() { samples } else { 0 };
            let sum = sums[events.key(row).unwrap_or(names.len() - 1)].get_or_insert_default();
            sum.add(EventTotals { samples, period, unit: None, losses, unresolved });
        }
        for (name, sum) in names.into_iter().zip(sums).filter_map(|(name, sum)| Some((name, sum?)))
        {
            let totals = self.totals.entry(name.map(str::to_owned)).or_default();
            totals.add(sum);
            totals.unit = self.units.get(name);
        }
        Ok(())
    }
}
