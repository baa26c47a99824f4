//! Stacks as a flame graph.

use anyhow::Result;
use perfpipe::{Outcome, Rows, TextOutput, fold};
use perfpipe_analysis::{Folding, Order, TableKind, keys};
use perfpipe_render::{FlameOptions, Subject, write_flame_graph};
use perfpipe_table::columns::COMM;

use crate::Flags;

pub fn is_reversed(flags: &Flags) -> Result<bool> {
    Ok(flags.reverse || flags.graph()?.order == Some(Order::Callee))
}

/// How the flags say to merge the stacks of a table with these columns.
pub fn folding(flags: &Flags, columns: &[String]) -> Result<Folding> {
    let graph = flags.graph()?;
    let keys = match TableKind::of(columns) {
        TableKind::Samples => columns.iter().filter(|it| *it == COMM).cloned().collect(),
        kind => kind.keys(columns)?.into_iter().filter(|it| keys::is_of_samples(it)).collect(),
    };
    Ok(Folding {
        keys,
        skips_nulls: true,
        event: flags.event.clone(),
        frame_key: graph.key,
        branch_history: graph.branch,
        reverse: is_reversed(flags)?,
        ..Folding::default()
    })
}

pub fn draw(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let (graph, folding) = (flags.graph()?, folding(flags, rows.columns())?);
    let is_diff = TableKind::of(rows.columns()) == TableKind::Diff;
    let (folded, outcome) = fold(rows, folding)?;
    let options = FlameOptions {
        subject: if is_diff { Subject::Diff } else { Subject::Profile },
        title: flags.title.clone(),
        percent_limit: graph.threshold.or(flags.percent_limit),
        hanging: is_reversed(flags)?,
        full_names: flags.full_names,
        is_partial: matches!(outcome, Outcome::Partial(_)),
    };
    write_flame_graph(output.writer(), &folded, &options)?;
    Ok(outcome)
}
