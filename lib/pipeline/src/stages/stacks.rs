//! Reading for the stages that show stacks, which say once what is wrong with them.

use anyhow::Result;
use perfpipe_analysis::{Folded, Folding, StackCollapser, StackHealth, keys};
use perfpipe_render::{counted, unsampled_share};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, FUNC, STACK, SYM};
use perfpipe_table::columns::{TableKind, table_kind};
use perfpipe_table::metadata::CALL_GRAPH;
use perfpipe_table::view::Losses;

use crate::input::Rows;
use crate::outcome::Outcome;

/// A smaller percentage may be unsampled without a word.
const NOTABLE: f64 = 5.0;

/// Like [`Rows::read`], with advice at the end if many stacks are truncated.
pub(crate) fn read_stacks(
    rows: Rows,
    needs_names: bool,
    mut take: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<Outcome> {
    let (mut health, metadata) = (StackHealth::default(), rows.metadata());
    let outcome = rows.read(needs_names, |batch| {
        health.add(batch);
        take(batch)
    })?;
    let method = metadata.get(CALL_GRAPH).map(String::as_str);
    health.advice(method).inspect(|advice| log::warn!("{advice}"));
    Ok(outcome)
}

/// Fails unless the rows have stacks, or a leaf that can stand for one.
pub(crate) fn require_frames(rows: &Rows, wanted_by: &str) -> Result<()> {
    if ![FUNC, SYM, DSO].iter().any(|name| rows.has(name)) {
        keys::require(rows.columns(), STACK, wanted_by)?;
    }
    Ok(())
}

/// Merges the stacks of the rows.
pub(crate) fn fold(rows: Rows, folding: Folding) -> Result<(Folded, Outcome)> {
    require_frames(&rows, "folding")?;
    let is_diff = table_kind(rows.columns()) == TableKind::Diff && folding.as_text.is_none();
    let mut collapser = StackCollapser::new(folding)?;
    let outcome = if is_diff {
        rows.read(false, |batch| collapser.add(batch))?
    } else {
        rows.check_weights()?;
        read_stacks(rows, true, |batch| collapser.add(batch))?
    };
    Ok((collapser.finish()?, outcome))
}

/// For a format that has no header to show them in. `sampled` is the period that it holds.
pub(crate) fn warn_of_losses(Losses { lost, unsampled }: Losses, sampled: i64) {
    if lost > 0 {
        log::warn!("the recording lost {}, which the stacks lack", counted(lost, "sample"));
    }
    if let share @ NOTABLE.. = unsampled_share(unsampled, sampled as f64) {
        log::warn!("{share:.1}% of the recording is unsampled, which the stacks lack");
    }
}
