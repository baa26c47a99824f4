//! Stacks in the format of another viewer.

use crate::input::Rows;
use crate::outcome::Outcome;
use crate::output::TextOutput;
use crate::stages::stacks::read_stacks;
use crate::stages::stacks::require_frames;
use crate::stages::stacks::warn_of_losses;
use anyhow::Result;
use perfpipe_binary::{Finder, ObjectId, Search, Stores};
use perfpipe_interop::{Export, Exporter};

pub fn write(
    exporter: &'static Exporter,
    event: Option<&str>,
    rows: Rows,
    out: &mut TextOutput,
) -> Result<Outcome> {
    require_frames(&rows, "exporting")?;
    rows.check_weights()?;
    let mut export = Export::new(exporter, rows.columns(), rows.metadata())?;
    let outcome = read_stacks(rows, true, |batch| export.add(batch))?;
    if let Some(event) = event {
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
