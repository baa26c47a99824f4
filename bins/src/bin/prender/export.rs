//! Stacks in the format of another viewer.

use anyhow::Result;
use perfpipe::{Outcome, Rows, TextOutput, read_stacks, warn_of_losses};
use perfpipe_analysis::keys;
use perfpipe_interop::{Export, Target};
use perfpipe_table::columns::{DSO, FUNC, STACK, SYM};

use crate::Flags;

pub fn write(target: Target, flags: &Flags, rows: Rows, out: &mut TextOutput) -> Result<Outcome> {
    if !rows.columns().iter().any(|column| [FUNC, SYM, DSO].contains(&column.as_str())) {
        keys::require(rows.columns(), STACK, "exporting")?;
    }
    rows.check_weights()?;
    let mut export = Export::new(target, rows.columns())?;
    let outcome = read_stacks(rows, true, |batch| export.add(batch))?;
    if let Some(event) = &flags.event {
        export.choose(event)?;
    }
    export.losses().for_each(|(_, period, losses)| warn_of_losses(losses, period));
    export.write(out.writer())?;
    Ok(outcome)
}
