//! `pfilter`: keeps some rows, frames and columns.

use anyhow::Result;
use perfpipe_analysis::{Filter, Filtering};
use perfpipe_render::counted;
use perfpipe_table::Projection;

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct FilterRows {
    pub filtering: Filtering,
    /// Whether it was given nothing to drop, and so only converts.
    pub keeps_everything: bool,
}

impl Stage for FilterRows {
    fn needs(&self, _: &Projection) -> Projection {
        self.filtering.needed_columns().map_or(Projection::all(), Projection::columns)
    }

    fn keeps_everything(&self) -> bool {
        self.keeps_everything
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        output.table()?.fill(|output| {
            let rows = input.open()?;
            let mut filter = Filter::new(self.filtering, rows.columns())?;
            if let Some(clock) = filter.clock() {
                *clock = input.common_clock()?;
            }
            let rows = if filter.walks_stacks() { rows } else { rows.keeping_lists() };
            let outcome = output.write_ahead(|write| {
                let outcome = rows.read(filter.needs_psym(), |batch| {
                    filter.add(batch)?.map_or(Ok(()), &mut *write)
                })?;
                filter.finish(write).map(|()| outcome)
            })?;
            if filter.emptied() > 0 {
                let samples = counted(filter.emptied(), "sample");
                let (are, their) =
                    if filter.emptied() == 1 { ("is", "its") } else { ("are", "their") };
                log::warn!("{samples} {are} dropped, since all {their} frames are hidden");
            }
            Ok(outcome)
        })
    }
}
