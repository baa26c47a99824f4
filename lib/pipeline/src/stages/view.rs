//! `pview`: shows a table on the terminal's screen, while it is still arriving.

use std::sync::mpsc::channel;

use anyhow::{Result, ensure};
use perfpipe_annotate::Annotator;
use perfpipe_render::Shape;
use perfpipe_table::columns::{SYM, TableKind, is_raw, table_kind};
use perfpipe_table::{Projection, RecordBatch};
use perfpipe_tui::{Feed, Options, Terminal, view};

use super::render::Settings;
use super::stacks::read_stacks;
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::Output;
use crate::stage::Stage;

pub struct View {
    pub terminal: Terminal,
    pub options: Options,
    pub settings: Settings,
    pub annotator: Annotator,
    pub hooks: ScreenHooks,
}

pub type WarningSink = Box<dyn Fn(String) + Send>;

/// What the program must do about a screen, since it owns the messages and the signals.
pub struct ScreenHooks {
    /// Sends warnings there in place of standard error, or with `None` back.
    pub divert_warnings: fn(Option<WarningSink>),
    /// Takes what restores the terminal if the process dies.
    pub on_screen: fn(Box<dyn Fn() + Send + Sync>),
}

fn read(input: &Inputs, settings: &Settings, feed: &Feed) -> Result<Outcome> {
    let rows = input.open()?;
    ensure!(
        !rows.are_counts(),
        "counts have no functions to browse; `prender` draws them, also while they arrive"
    );
    if table_kind(rows.columns()) != TableKind::Diff {
        rows.check_weights()?;
    }
    settings.check_branches(rows.columns())?;
    let asked = &settings.asked_graph;
    let is_tree = matches!(asked.shape, Shape::Graph | Shape::Fractal);
    if !is_tree || asked.print_limit.is_some() || !asked.values.is_empty() {
        log::warn!(
            "flat, folded, none, values and a print limit in -g are for `prender`; here v changes the value"
        );
    }
    // The usual warning comes at the end, which a live stream does not have.
    let may_await_psym = is_raw(|column| rows.has(column));
    feed.open(rows.columns());
    read_stacks(rows, false, |batch: &RecordBatch| {
        let names = batch.column_by_name(SYM);
        if may_await_psym && names.map_or(batch.num_rows(), |it| it.logical_null_count()) > 0 {
            input.context.warn_of_missing_names();
        }
        feed.add(batch);
        Ok(())
    })
}

impl Stage for View {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::all()
    }

    fn run(self: Box<Self>, input: Inputs, _: Output) -> Result<Outcome> {
        let Self { terminal, mut options, settings, annotator, hooks } = *self;
        input.context.end_progress();
        options.is_piped = input.queue.is_some() || !input.context.is_head;
        let (report, outcome) = channel();
        let read = move |feed: &Feed| {
            let warner = feed.clone();
            (hooks.divert_warnings)(Some(Box::new(move |text| warner.warn(text))));
            let outcome = read(&input, &settings, feed)?;
            let is_complete = !outcome.is_partial();
            drop(report.send(outcome));
            Ok(is_complete)
        };
        // The screen never frees its annotator.
        let mapper = annotator.finder().mapper().clone();
        let ending = view(terminal, options, annotator, read, hooks.on_screen);
        (hooks.divert_warnings)(None);
        let ending = ending?;
        ending.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        mapper.warn_if_shrunk();
        // The result is complete if the user quits first.
        Ok(ending
            .signal
            .map(Outcome::Signal)
            .or(outcome.try_recv().ok())
            .unwrap_or(Outcome::Complete))
    }
}
