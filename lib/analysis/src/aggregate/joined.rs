//! Several reports in one table. The shares of each are of its own recording, so they must be worked
//! out again.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Floats, Int64s, Text, Weights};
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

/// Fails if the rows come from tables whose figures cannot stand beside each other.
pub(crate) fn check_alike(rows: &RecordBatch) -> Result<()> {
    let weights = Weights::new(rows);
    let lack = |name: &str| {
        let nulls = rows.column_by_name(name).and_then(|column| column.nulls());
        let mut valid = nulls.into_iter().flatten().enumerate();
        valid.any(|(row, is_valid)| !is_valid && !weights.get(row).is_zero())
    };
    ensure!(
        !lack(CHILDREN_PERIOD),
        "only some of these tables have inclusive figures; make each with `pagg --children`, or \
         sum them all with `pagg`"
    );
    ensure!(
        rows.column_by_name(IP).is_none() || !lack(OVERHEAD),
        "the input has both samples and a report; sum them with `pagg` first"
    );
    Ok(())
}

/// Fails if the lines contradict each other, as those of two diffs do.
pub(crate) fn check_lines(lines: &RecordBatch) -> Result<()> {
    let (events, mut totals) = (Text::new(lines, EVENT), HashMap::default());
    let sides = [BEFORE_TOTAL, AFTER_TOTAL].map(|name| Int64s::new(lines, name));
    let [own, inclusive] = [OVERHEAD, CHILDREN_OVERHEAD].map(|name| Floats::new(lines, name));
    for row in 0..lines.num_rows() {
        if let [Some(before), Some(after)] = sides.each_ref().map(|side| side.get(row)) {
            ensure!(
                *totals.entry(events.get(row)).or_insert((before, after)) == (before, after),
                "the input has several diffs, whose changes are of different totals; draw each alone"
            );
        }
        ensure!(
            inclusive.get(row) != Some(0.0) || own.get(row).is_none_or(|own| own <= 0.0),
            "these are the rows of `pagg -g --children` without their stacks; keep the column \
             `stack`, or drop -g"
        );
    }
    Ok(())
}
