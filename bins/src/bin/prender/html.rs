//! Tables of any kinds as one page.

use anyhow::Result;
use perfpipe::{Outcome, TextOutput};
use perfpipe_analysis::{
    Folder, Folding, ReportBuilder, TableKind, Timeline, choose_event, diff_as_weights,
    with_branch_history,
};
use perfpipe_render::{Contents, HtmlOptions, ListingBuilder, write_html};
use perfpipe_table::Input;
use perfpipe_table::columns::{BRANCHES, DSO, FUNC, STACK, SYM};

use crate::drawing::Drawing;
use crate::kinds::{Kind, open_by_kind};

pub fn draw(
    drawing: &Drawing,
    inputs: &[Input],
    is_piped: bool,
    out: &mut TextOutput,
) -> Result<Outcome> {
    let (mut contents, mut cut) = (Contents::default(), Vec::new());
    let kinds = open_by_kind(inputs, is_piped)?;
    let has_samples = kinds.iter().any(|it| it.kind == TableKind::Samples);
    let columns: Vec<String> = kinds.iter().flat_map(|it| it.columns.clone()).collect();
    drawing.settings.check_branches(&columns)?;
    for kind in kinds {
        cut.extend(match kind.kind {
            TableKind::Listing => read_listing(kind, &mut contents)?,
            TableKind::Diff => read_diff(drawing, kind, &mut contents)?,
            _ => read_profile(drawing, kind, has_samples, &mut contents)?,
        });
    }
    let outcome = if cut.is_empty() { Outcome::Whole } else { Outcome::Partial(cut) };
    let options = HtmlOptions {
        title: drawing.flags.title.clone(),
        tables: drawing.tables(drawing.settings.look, &outcome),
        listing: drawing.listing(drawing.settings.look, &outcome),
        reverse: drawing.is_reversed(),
    };
    write_html(out.writer(), &contents, &options)?;
    Ok(outcome)
}

fn read_listing(tables: Kind, contents: &mut Contents) -> Result<Vec<Input>> {
    let mut builder = ListingBuilder::default();
    let cut = tables.read(|batch| builder.add(batch))?;
    contents.listing = Some(builder.finish());
    Ok(cut)
}

/// Samples, or a report. The stacks of a report stand in for samples if there are none.
fn read_profile(
    drawing: &Drawing,
    tables: Kind,
    has_samples: bool,
    contents: &mut Contents,
) -> Result<Vec<Input>> {
    let Folding { keys, frame_key, event, branch_history, .. } =
        drawing.folding(&tables.columns)?;
    let is_report = tables.kind != TableKind::Samples;
    let mut report = is_report.then(|| ReportBuilder::new(&tables.columns, None)).transpose()?;
    let has_stacks = tables.has(STACK) || branch_history && tables.has(BRANCHES);
    let is_profile = !is_report || has_stacks && !has_samples;
    let mut timeline = is_profile.then(|| Timeline::new(keys, frame_key, event)).transpose()?;
    let cut = tables.read(|batch| {
        report.as_mut().map_or(Ok(()), |report| report.add(batch))?;
        match &mut timeline {
            Some(timeline) if branch_history => {
                timeline.add(&with_branch_history(batch, frame_key)?)
            }
            Some(timeline) => timeline.add(batch),
            None => Ok(()),
        }
    })?;
    contents.timeline = timeline.or(contents.timeline.take());
    contents.report = report.map(ReportBuilder::finish).transpose()?.or(contents.report.take());
    Ok(cut)
}

fn read_diff(drawing: &Drawing, tables: Kind, contents: &mut Contents) -> Result<Vec<Input>> {
    let (mut builder, mut batches) = (ReportBuilder::new(&tables.columns, None)?, Vec::new());
    let has_frames = [STACK, FUNC, SYM, DSO].iter().any(|name| tables.has(name));
    let folding = drawing.folding(&tables.columns)?;
    let cut = tables.read(|batch| {
        batches.extend(has_frames.then(|| diff_as_weights(batch)));
        builder.add(batch)
    })?;
    let diff = builder.finish()?;
    let mut events: Vec<Option<&str>> =
        diff.sections.iter().map(|it| it.event.as_deref()).collect();
    let names: Vec<&str> = events.iter().flatten().copied().collect();
    if let Some(wanted) = folding.event.as_ref().filter(|_| !names.is_empty()) {
        events = vec![Some(names[choose_event(&names, wanted)?])];
    }
    for event in events.into_iter().filter(|_| has_frames) {
        let mut folder = Folder::new(Folding { event: event.map(Into::into), ..folding.clone() })?;
        batches.iter().try_for_each(|batch| folder.add(batch))?;
        contents.diff_stacks.push(folder.finish()?);
    }
    contents.diff = Some(diff);
    Ok(cut)
}
