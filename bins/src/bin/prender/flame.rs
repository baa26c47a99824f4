//! Stacks as a flame graph.

use anyhow::Result;
use perfpipe::{Outcome, Rows, TextOutput, fold};
use perfpipe_analysis::{Folding, Order, TableKind, keys};
use perfpipe_render::{FlameOptions, Subject, write_flame_graph};
use perfpipe_table::columns::COMM;

use crate::Flags;

pub fn draw(flags: &Flags, rows: Rows, output: &mut TextOutput) -> Result<Outcome> {
    let graph = flags.call_graph.clone().unwrap_or_default();
    let reverse = flags.reverse || graph.order == Some(Order::Callee);
    let keys = match TableKind::of(rows.columns()) {
        TableKind::Samples => rows.columns().iter().filter(|it| *it == COMM).cloned().collect(),
        kind => {
            kind.keys(rows.columns())?.into_iter().filter(|it| keys::is_of_samples(it)).collect()
        }
    };
    let event = flags.event.clone();
    let folding = Folding {
        keys,
        skips_nulls: true,
        event,
        frame_key: graph.key,
        reverse,
        ..Folding::default()
    };
    let is_diff = TableKind::of(rows.columns()) == TableKind::Diff;
    let (folded, outcome) = fold(rows, folding)?;
    let options = FlameOptions {
        subject: if is_diff { Subject::Diff } else { Subject::Profile },
        title: flags.title.clone(),
        percent_limit: graph.threshold.or(flags.percent_limit),
        hanging: reverse,
        full_names: flags.full_names,
        is_partial: matches!(outcome, Outcome::Partial(_)),
    };
    write_flame_graph(output.writer(), &folded, &options)?;
    Ok(outcome)
}
