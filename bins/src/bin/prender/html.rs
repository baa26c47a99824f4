//! Tables of any kinds as one page.

use anyhow::Result;
use perfpipe::flags::words;
use perfpipe::{Outcome, TextOutput};
use perfpipe_analysis::{
    Folder, Folding, ReportBuilder, TableKind, Timeline, choose_event, diff_as_weights,
    with_branch_history,
};
use perfpipe_render::{
    Contents, Fields, HtmlOptions, ListingBuilder, ListingOptions, Look, Shown, TextOptions,
    write_html,
};
use perfpipe_table::Input;
use perfpipe_table::columns::{DSO, FUNC, STACK, SYM};

use crate::Flags;
use crate::flame::{folding, is_reversed};
use crate::kinds::{Kind, open_by_kind};

pub fn draw(
    flags: &Flags,
    inputs: &[Input],
    is_piped: bool,
    out: &mut TextOutput,
) -> Result<Outcome> {
    let (mut contents, mut cut) = (Contents::default(), Vec::new());
    let kinds = open_by_kind(inputs, is_piped)?;
    let has_samples = kinds.iter().any(|it| it.kind == TableKind::Samples);
    for kind in kinds {
        cut.extend(match kind.kind {
            TableKind::Listing => read_listing(kind, &mut contents)?,
            TableKind::Diff => read_diff(flags, kind, &mut contents)?,
            _ => read_profile(flags, kind, has_samples, &mut contents)?,
        });
    }
    write_html(out.writer(), &contents, &options(flags, !cut.is_empty())?)?;
    Ok(if cut.is_empty() { Outcome::Whole } else { Outcome::Partial(cut) })
}

fn read_listing(tables: Kind, contents: &mut Contents) -> Result<Vec<Input>> {
    let mut builder = ListingBuilder::default();
    let cut = tables.read(|batch| builder.add(batch))?;
    contents.listing = Some(builder.finish());
    Ok(cut)
}

/// Samples, or a report. The stacks of a report stand in for samples if there are none.
fn read_profile(
    flags: &Flags,
    tables: Kind,
    has_samples: bool,
    contents: &mut Contents,
) -> Result<Vec<Input>> {
    let Folding { keys, frame_key, event, branch_history, .. } = folding(flags, &tables.columns)?;
    let is_report = tables.kind != TableKind::Samples;
    let mut report = is_report.then(|| ReportBuilder::new(&tables.columns, None)).transpose()?;
    let is_profile = !is_report || tables.has(STACK) && !has_samples;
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

fn read_diff(flags: &Flags, tables: Kind, contents: &mut Contents) -> Result<Vec<Input>> {
    let (mut builder, mut batches) = (ReportBuilder::new(&tables.columns, None)?, Vec::new());
    let has_frames = [STACK, FUNC, SYM, DSO].iter().any(|name| tables.has(name));
    let folding = folding(flags, &tables.columns)?;
    let cut = tables.read(|batch| {
        batches.extend(has_frames.then(|| diff_as_weights(batch)));
        builder.add(batch)
    })?;
    let diff = builder.finish()?;
    let mut events: Vec<Option<&str>> =
        diff.sections.iter().map(|it| it.event.as_deref()).collect();
    let names: Vec<&str> = events.iter().flatten().copied().collect();
    if let Some(wanted) = flags.event.as_ref().filter(|_| !names.is_empty()) {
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

fn options(flags: &Flags, is_partial: bool) -> Result<HtmlOptions> {
    let look = Look { full_names: flags.full_names, ..Look::default() };
    let (event, percent_limit) = (flags.event.clone(), flags.percent_limit);
    let shown = [(flags.show_nr_samples, Shown::Count), (flags.show_total_period, Shown::Period)];
    let listing = ListingOptions {
        event: event.clone(),
        percent_limit,
        shown: shown.into_iter().find(|it| it.0).map_or(Shown::Percent, |it| it.1),
        raw: flags.no_simplify,
        unfold: flags.unfold,
        no_source: flags.no_source,
        ascii: flags.ascii,
        is_partial,
        look,
    };
    let fields = Fields {
        chosen: words(&flags.fields).map(str::to_owned).collect(),
        with_count: flags.show_nr_samples,
        with_period: flags.show_total_period,
    };
    let sort = words(&flags.sort).map(str::to_owned).collect();
    let tables =
        TextOptions { event, fields, sort, percent_limit, is_partial, look, ..Default::default() };
    Ok(HtmlOptions { title: flags.title.clone(), tables, listing, reverse: is_reversed(flags)? })
}
