//! Stacks in the format of another viewer.

use anyhow::Result;
use perfpipe::{Outcome, Rows, TextOutput, read_stacks, warn_of_losses};
use perfpipe_analysis::keys;
use perfpipe_binary::{Finder, ObjectId, Search, Stores};
use perfpipe_interop::{Export, Exporter};
use perfpipe_table::columns::{DSO, FUNC, STACK, SYM};

use crate::Flags;

pub fn write(
    target: &'static Exporter,
    flags: &Flags,
    rows: Rows,
    out: &mut TextOutput,
) -> Result<Outcome> {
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
    let stores = Stores { debuginfod: None, ..Stores::from_env() };
    let finder = Finder::with_stores(Search::default(), stores);
    let segments = |path: &str, build_id: Option<&str>, offset| {
        finder.segment_start(&ObjectId::from_cells(path, build_id, None).ok()?, offset)
    };
    export.write(&segments, out.writer())?;
    Ok(outcome)
}
