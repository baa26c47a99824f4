//! Stacks in the format of another viewer.

use anyhow::Result;
use perfpipe::{Outcome, Rows, TextOutput, read_stacks};
use perfpipe_analysis::keys;
use perfpipe_interop::{Export, Target};
use perfpipe_render::counted;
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
    if export.lost() > 0 {
        let samples = counted(export.lost(), "sample");
        let (were, are) = if export.lost() == 1 { ("was", "is") } else { ("were", "are") };
        log::warn!("{samples} {were} lost in the recording, and {are} in no stack");
    }
    export.write(out.writer())?;
    Ok(outcome)
}
