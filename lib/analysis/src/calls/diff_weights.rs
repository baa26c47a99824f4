//! Turns a diff back into weights, for its flame graph.

use anyhow::{Result, ensure};
use arrow_array::types::Int64Type;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Flags, Floats, Int64s, Weight};
use perfpipe_table::{RecordBatch, batch_of, named_columns, numbers_of};

pub(crate) const INCLUSIVE: &str =
    "the rows of `pdiff --children` overlap, so they make no flame graph; add -g to pdiff";

/// A diff with weights that can be folded: `period` is that of both sides together, and `count`
/// how much more of it is after than before.
pub(crate) fn diff_as_weights(diff: &RecordBatch) -> Result<RecordBatch> {
    let has = |name| diff.column_by_name(name).is_some();
    ensure!(has(STACK) || !has(CHILDREN_ROW), INCLUSIVE);
    let [before, after, total] =
        [BEFORE_PERIOD, AFTER_PERIOD, BEFORE_TOTAL].map(|it| Int64s::new(diff, it));
    let (delta, is_inclusive) = (Floats::new(diff, DELTA), Flags::new(diff, CHILDREN_ROW));
    // What rounding takes from one stack goes to the next, so that their callers add up.
    let mut rest = 0.0;
    let sides = |row| {
        if is_inclusive.get(row) {
            return Weight::default();
        }
        let (before, after) = (before.get(row).unwrap_or(0), after.get(row).unwrap_or(0));
        // From `delta`, which follows shares where those were compared.
        let change =
            delta.get(row).zip(total.get(row)).map(|(it, total)| it * total as f64 / 100.0);
        let change = change.map_or(after.saturating_sub(before), |change| {
            let rounded = (change + rest).round();
            rest += change - rounded;
            rounded as i64
        });
        let both = before.saturating_mul(2).saturating_add(change).max(change.saturating_abs());
        Weight { count: change, period: both }
    };
    let weights: Vec<Weight> = (0..diff.num_rows()).map(sides).collect();
    let weights = [
        (COUNT, numbers_of::<Int64Type, _>(&weights, |it| Some(it.count))),
        (PERIOD, numbers_of::<Int64Type, _>(&weights, |it| Some(it.period))),
    ];
    let others = named_columns(diff).filter(|it| !is_measure(it.0) || it.0 == BEFORE_TOTAL);
    Ok(batch_of(diff.num_rows(), others.chain(weights)))
}
