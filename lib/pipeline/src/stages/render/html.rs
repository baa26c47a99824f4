//! Tables of any kinds as one page.

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::TextOutput;
use anyhow::{Result, ensure};
use perfpipe_analysis::{
    CommonClock, Folding, ReportBuilder, Section, StackCollapser, Timeline, with_branch_history,
};
use perfpipe_calltree::take_rows;
use perfpipe_render::{Contents, HtmlOptions, ListingBuilder, write_html};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::TableKind;
use perfpipe_table::columns::{
    BRANCHES, CHILDREN_PERIOD, CHILDREN_ROW, COUNTED_SHARE, DSO, FUNC, PERIOD, SOURCE_TEXT, STACK,
    SYM,
};
use perfpipe_table::view::Int64s;

use super::drawing::Drawing;
use super::kinds::{TablesOfKind, open_by_kind};

pub fn draw(drawing: &Drawing, input: &Inputs, out: &mut TextOutput) -> Result<Outcome> {
    let (mut contents, mut outcome) = (Contents::default(), Outcome::Complete);
    let kinds = open_by_kind(input)?;
    let has_samples = kinds.iter().any(|it| it.kind == TableKind::Samples);
    let columns: Vec<String> = kinds.iter().flat_map(|it| it.columns.clone()).collect();
    drawing.settings.check_branches(&columns)?;
    let has_source_key =
        kinds.iter().any(|it| it.kind != TableKind::Listing && it.has(SOURCE_TEXT));
    ensure!(
        !(drawing.listing.no_source && has_source_key),
        "this report's key `source` is source text; sum by `srcline`, or drop --no-source"
    );
    for kind in kinds {
        outcome = outcome.and(match kind.kind {
            TableKind::Listing => read_listing(drawing, kind, &mut contents)?,
            TableKind::Diff => read_diff(drawing, kind, &mut contents)?,
            _ => read_profile(drawing, kind, has_samples, input.common_clock()?, &mut contents)?,
        });
    }
    let options = HtmlOptions {
        title: drawing.title.clone(),
        tables: drawing.tables(drawing.settings.look, &outcome),
        listing: drawing.listing(drawing.settings.look, &outcome),
        reverse: drawing.is_reversed(),
    };
    write_html(out.writer(), &contents, &options)?;
    Ok(outcome)
}

fn read_listing(
    drawing: &Drawing,
    tables: TablesOfKind,
    contents: &mut Contents,
) -> Result<Outcome> {
    let mut builder = ListingBuilder::default();
    let outcome = tables.read(|batch| builder.add(batch))?;
    contents.listing = Some(drawing.finish_listing(builder)?);
    Ok(outcome)
}

/// Samples, or a report. The stacks of a report stand in for samples if there are none.
fn read_profile(
    drawing: &Drawing,
    tables: TablesOfKind,
    has_samples: bool,
    clock: CommonClock,
    contents: &mut Contents,
) -> Result<Outcome> {
    let Folding { keys, frame_key, event, branch_history, .. } =
        drawing.folding(&tables.columns)?;
    let is_report = tables.kind != TableKind::Samples;
    let mut report = is_report.then(|| ReportBuilder::new(&tables.columns, None)).transpose()?;
    let has_stacks = tables.has(STACK) || branch_history && tables.has(BRANCHES);
    let is_profile = !is_report || has_stacks && !has_samples;
    let mut timeline =
        is_profile.then(|| Timeline::new(keys, frame_key, event, clock)).transpose()?;
    let is_inclusive = tables.has(CHILDREN_PERIOD);
    let outcome = tables.read(|batch| {
        let batch = &without_uncounted(batch);
        report.as_mut().map_or(Ok(()), |report| report.add(batch))?;
        match &mut timeline {
            Some(timeline) if branch_history => {
                timeline.add(&with_branch_history(batch, frame_key)?)
            }
            Some(timeline) => timeline.add(batch),
            None => Ok(()),
        }
    })?;
    timeline.iter().try_for_each(Timeline::check)?;
    let report = report.map(ReportBuilder::finish).transpose()?;
    // The stacks that a filter has left would give other inclusive figures than the report has.
    let is_filtered = report.iter().flat_map(|it| &it.sections).any(Section::is_filtered);
    contents.timeline =
        timeline.filter(|_| !(is_inclusive && is_filtered)).or(contents.timeline.take());
    contents.report = report.or(contents.report.take());
    Ok(outcome)
}

/// An event that `pstat` could not count would read as 0.
fn without_uncounted(batch: &RecordBatch) -> RecordBatch {
    if batch.column_by_name(COUNTED_SHARE).is_none() {
        return batch.clone();
    }
    let (periods, rows) = (Int64s::new(batch, PERIOD), 0..batch.num_rows() as u32);
    take_rows(batch, &Vec::from_iter(rows.filter(|&row| periods.get(row as usize).is_some())))
}

fn read_diff(drawing: &Drawing, tables: TablesOfKind, contents: &mut Contents) -> Result<Outcome> {
    let mut builder = ReportBuilder::new(&tables.columns, None)?;
    let has_frames = [FUNC, SYM, DSO].iter().any(|name| tables.has(name));
    let has_flames = tables.has(STACK) || has_frames && !tables.has(CHILDREN_ROW);
    let folding = Folding { takes_all: true, ..drawing.folding(&tables.columns)? };
    let mut collapser = has_flames.then(|| StackCollapser::new(folding)).transpose()?;
    let outcome = tables.read(|batch| {
        collapser.iter_mut().try_for_each(|collapser| collapser.add(batch))?;
        builder.add(batch)
    })?;
    let diff = builder.finish()?;
    if let Some(collapser) =
        collapser.filter(|it| !diff.sections.is_empty() && !it.has_overlapping_rows())
    {
        contents.diff_stacks = collapser.finish_each()?;
    }
    contents.diff = Some(diff);
    Ok(outcome)
}
