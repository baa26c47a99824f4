//! Several reports in one table. The shares of each are of its own recording, so they must be worked
//! out again.

use foldhash::HashMap;
use perfpipe_table::columns::{EVENT, OVERHEAD, PERIOD};
use perfpipe_table::view::{Floats, Text, Weights};
use perfpipe_table::{RecordBatch, batch_of, named_columns};

use crate::events::ImpliedTotal;

/// The points by which a spreadsheet may have rounded a share.
const ROUNDING: f64 = 1.0;

/// Whether the shares of some event add up to over 100%, or are of different totals.
pub(crate) fn are_joined(lines: &RecordBatch) -> bool {
    if lines.column_by_name(PERIOD).and(lines.column_by_name(OVERHEAD)).is_none() {
        return false;
    }
    let (events, weights) = (Text::new(lines, EVENT), Weights::new(lines));
    let shares = Floats::new(lines, OVERHEAD);
    let mut totals: HashMap<Option<&str>, ImpliedTotal> = HashMap::default();
    for row in 0..lines.num_rows() {
        totals.entry(events.get(row)).or_default().add(weights.get(row).period, shares.get(row));
    }
    let disagrees = |row| {
        let share = 100.0 * weights.get(row).period as f64 / totals[&events.get(row)].total();
        shares.get(row).is_some_and(|given| (given - share).abs() > ROUNDING)
    };
    totals.values().any(|it| it.overhead > 100.0 + ROUNDING) || (0..lines.num_rows()).any(disagrees)
}

/// The lines with only the measures that add up over recordings.
pub(crate) fn without_shares(lines: &RecordBatch) -> RecordBatch {
    if named_columns(lines).any(|(name, _)| name.starts_with("distinct_")) {
        log::warn!("distinct values of several reports do not add up, and are left out");
    }
    let adds = |name: &str| !name.ends_with(OVERHEAD) && !name.starts_with("distinct_");
    batch_of(lines.num_rows(), named_columns(lines).filter(|(name, _)| adds(name)))
}
