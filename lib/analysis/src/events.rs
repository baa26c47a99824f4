//! Picks events by name, and keeps their weights within what a column holds.

use anyhow::{Context, Result, bail, ensure};
use perfpipe_table::RecordBatch;
use perfpipe_table::view::{Weight, Weights};

/// How a name that is not known prints.
pub const UNKNOWN: &str = "[unknown]";

/// Whether `wanted` is the event's name, with or without its modifiers and its PMU.
pub(crate) fn is_event(name: &str, wanted: &str) -> bool {
    let begins = |name: &str| {
        name.strip_prefix(wanted).is_some_and(|it| it.is_empty() || it.starts_with([':', '/']))
    };
    begins(name) || name.split_once('/').is_some_and(|(_, inner)| begins(inner))
}

/// The place in `events` of the one that the user means: `cycles` will do for `cycles:u`.
pub fn choose_event(events: &[&str], wanted: &str) -> Result<usize> {
    let near: Vec<usize> = (0..events.len()).filter(|&it| is_event(events[it], wanted)).collect();
    match (events.iter().position(|name| *name == wanted), near.as_slice()) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        (None, []) => bail!("no samples of event `{wanted}`; the input has {}", list(events)),
        (None, _) => bail!("several events match `{wanted}`; choose one of {}", list(events)),
    }
}

pub(crate) fn list(events: &[&str]) -> String {
    if events.is_empty() { "none".to_owned() } else { events.join(", ") }
}

/// The sizes of all weights so far. While they fit, so does any sum of some of them.
#[derive(Default)]
pub struct GrandTotal([i64; 4]);

impl GrandTotal {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let weights = Weights::new(batch);
        for row in 0..batch.num_rows() {
            for (total, value) in self.0.iter_mut().zip(weights.all(row)) {
                *total = total
                    .checked_add_unsigned(value.unsigned_abs())
                    .context("the weights add up to more than int64 holds; scale them down")?;
            }
        }
        Ok(())
    }
}

/// For the views in which a period is a width.
pub(crate) fn refuse_negative(weight: Weight) -> Result<()> {
    ensure!(
        weight.period >= 0,
        "some periods are negative, which no flame graph can show; draw one sign, as with \
         `pfilter 'period > 0'`, or both as text"
    );
    Ok(())
}

/// The period that is 100% in a report, which is more than its rows have if some were filtered out.
#[derive(Clone, Copy, Default)]
pub(crate) struct ImpliedTotal {
    period: f64,
    pub overhead: f64,
}

impl ImpliedTotal {
    #[inline]
    pub fn add(&mut self, period: i64, overhead: Option<f64>) {
        self.period += period.unsigned_abs() as f64;
        self.overhead += overhead.map_or(0.0, f64::abs);
    }

    pub fn total(self) -> f64 {
        (self.period * if self.overhead > 0.0 { 100.0 / self.overhead } else { 1.0 }).round()
    }

    /// The total, if the rows lack a part of it.
    pub fn of_filtered(self) -> Option<i64> {
        (self.overhead > 0.0 && self.overhead < 99.995).then(|| self.total() as i64)
    }
}

/// `part` in percent of `total`, or 0 if that is 0.
pub(crate) fn percent(part: i64, total: i64) -> f64 {
    if total == 0 { 0.0 } else { 100.0 * part as f64 / total as f64 }
}
