//! Reading for the stages that show stacks, which say once what is wrong with them.

use anyhow::Result;
use perfpipe_analysis::{Folded, Folder, Folding, StackHealth, TableKind, diff_as_weights, keys};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, FUNC, STACK, SYM};

use crate::{Outcome, Rows};

/// Like [`Rows::read`], with advice at the end if many stacks are not whole.
pub fn read_stacks(
    rows: Rows,
    needs_names: bool,
    mut take: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<Outcome> {
    let mut health = StackHealth::default();
    let outcome = rows.read(needs_names, |batch| {
        health.add(batch);
        take(batch)
    })?;
    health.advice().inspect(|advice| log::warn!("{advice}"));
    Ok(outcome)
}

/// Merges the stacks of the rows.
pub fn fold(rows: Rows, folding: Folding) -> Result<(Folded, Outcome)> {
    if !rows.columns().iter().any(|column| [FUNC, SYM, DSO].contains(&column.as_str())) {
        keys::require(rows.columns(), STACK, "folding")?;
    }
    let is_diff = TableKind::of(rows.columns()) == TableKind::Diff && folding.as_text.is_none();
    let mut folder = Folder::new(folding)?;
    let outcome = if is_diff {
        rows.read(false, |batch| folder.add(&diff_as_weights(batch)))?
    } else {
        rows.check_weights()?;
        read_stacks(rows, true, |batch| folder.add(batch))?
    };
    Ok((folder.finish()?, outcome))
}
