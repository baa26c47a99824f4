//! Stacks as a flame graph.

use crate::input::Rows;
use crate::outcome::Outcome;
use crate::output::TextOutput;
use crate::stages::stacks::fold;
use anyhow::Result;
use perfpipe_render::{FlameOptions, Subject, write_flame_graph};
use perfpipe_table::columns::{TableKind, table_kind};

use super::drawing::Drawing;

pub fn draw(drawing: &Drawing, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let settings = &drawing.settings;
    settings.check_branches(rows.columns())?;
    let is_diff = table_kind(rows.columns()) == TableKind::Diff;
    let folding = drawing.folding(rows.columns())?;
    let (folded, outcome) = fold(rows, folding)?;
    let options = FlameOptions {
        subject: if is_diff { Subject::Diff } else { Subject::Profile },
        title: drawing.title.clone(),
        percent_limit: settings.asked_graph.threshold.or(settings.percent_limit),
        hanging: drawing.is_reversed(),
        full_names: settings.look.full_names,
        is_partial: outcome.is_partial(),
    };
    write_flame_graph(output.writer(), &folded, &options)?;
    Ok(outcome)
}
