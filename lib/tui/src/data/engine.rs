//! The thread that takes the rows, and answers the screen's query when either changes.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use perfpipe_analysis::merged::KeyedLines;
use perfpipe_analysis::{UNKNOWN, choose_event};
use perfpipe_table::columns::{DSO, EVENT, STACK, TIME, TableKind};

use super::answer::{Answer, StreamState};
use super::flame::FlameCache;
use super::incremental::Incremental;
use super::indexer::Indexer;
use super::lines::LinesCache;
use super::memo::Memo;
use super::query::Query;
use super::schema::InputSchema;
use super::scope::{LinesKey, Scope};
use super::store::{Snapshot, Store};
use super::totals::{EventTotals, TotalsByEvent};
use super::trees::TreeCache;
use super::zoom::Zoom;
use crate::message::{EngineMessage, Message};
use crate::options::{Options, Style};

/// How long the first screen waits for a row. By then a command has also started, and will not
/// take the screen's terminal modes for the ones to restore.
const FIRST_WAIT: Duration = Duration::from_millis(500);

/// The time to the second screen. It doubles until it is the usual one.
const FIRST_DELAY: Duration = Duration::from_millis(125);

struct Engine {
    schema: InputSchema,
    options: Options,
    query: Query,
    stream: StreamState,
    store: Store,
    /// Those of the last answer. They stay until the next refresh, and all through a pause.
    rows: Snapshot,
    events: Vec<String>,
    /// The event that is shown unless one is chosen.
    usual_event: Option<String>,
    by_event: Incremental<(), TotalsByEvent>,
    indexer: Indexer,
    /// The key also says whether there was an index.
    indexed_lines: Memo<(LinesKey, bool), Option<KeyedLines>>,
    lines_cache: LinesCache,
    tree_cache: TreeCache,
    flame_cache: FlameCache,
}

/// Works until the screen has gone.
pub fn serve(
    schema: InputSchema,
    options: Options,
    query: Query,
    inbox: &Receiver<EngineMessage>,
    screen: &Sender<Message>,
) -> Result<()> {
    let mut engine = Engine {
        store: Store::new(options.window, options.is_piped),
        indexer: Indexer::new(options.graph.key),
        indexed_lines: Memo::default(),
        schema,
        options,
        query,
        stream: StreamState::Open,
        rows: Snapshot::default(),
        events: Vec::new(),
        usual_event: None,
        by_event: Incremental::default(),
        lines_cache: LinesCache::default(),
        tree_cache: TreeCache::default(),
        flame_cache: FlameCache::default(),
    };
    let (mut due, mut delay, mut is_blank) = (Some(Instant::now() + FIRST_WAIT), FIRST_DELAY, true);
    loop {
        let mut first = inbox.try_recv().ok();
        let wait =
            || due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        while first.is_none() && !wait().is_zero() && engine.advance_index()? {
            first = inbox.try_recv().ok();
        }
        if first.is_none() {
            first = match inbox.recv_timeout(wait()) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                first => first.ok(),
            };
        }
        let (before, stream) = (engine.query.clone(), engine.stream);
        first.into_iter().chain(inbox.try_iter()).try_for_each(|work| engine.take(work))?;
        let (began, query) = (Instant::now(), &engine.query);
        let is_due = due.is_some_and(|due| due <= began)
            || is_blank && !engine.store.is_empty()
            || stream != engine.stream;
        let is_asked = query.serial != before.serial;
        if query.resets != before.resets || !query.is_paused && (is_due || before.is_paused) {
            engine.refresh()?;
        }
        is_blank &= engine.store.is_empty();
        let is_shown = is_asked || is_due && !engine.query.is_paused;
        if is_shown && screen.send(Message::Answer(engine.answer()?.into())).is_err() {
            return Ok(());
        }
        if is_due {
            engine.merge_samples()?;
            // However large the profile, refreshing takes at most half of the time.
            let next = began + delay.min(engine.options.delay).max(2 * began.elapsed());
            (due, delay) =
                ((engine.stream == StreamState::Open).then_some(next), delay.saturating_mul(2));
        }
    }
}

impl Engine {
    fn take(&mut self, work: EngineMessage) -> Result<()> {
        match work {
            EngineMessage::Batch(batch, arrived) => self.store.add(batch, arrived)?,
            EngineMessage::End { is_complete } => {
                self.stream =
                    if is_complete { StreamState::Complete } else { StreamState::Truncated }
            }
            EngineMessage::Query(query) => {
                if query.resets != self.query.resets {
                    self.store.clear();
                }
                self.query = *query;
            }
        }
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        self.rows = self.store.rows(self.stream == StreamState::Open)?;
        Ok(())
    }

    fn is_still(&self) -> bool {
        self.stream != StreamState::Open || self.query.is_paused
    }

    /// Does a part of the work on the index. Tells whether there was any.
    fn advance_index(&mut self) -> Result<bool> {
        // A file will soon stand still, so its stacks are merged while it loads.
        let is_loading = !self.options.is_piped && self.options.window.is_none();
        let has_stacks = self.schema.kind == TableKind::Samples && self.schema.has(STACK);
        let is_still = self.is_still();
        Ok(has_stacks && (is_still || is_loading) && self.indexer.advance(&self.rows, is_still)?)
    }

    fn merge_samples(&mut self) -> Result<()> {
        let keeps_times = self
            .options
            .keys
            .iter()
            .chain(&self.query.keys)
            .any(|it| it.eq_ignore_ascii_case(TIME));
        if self.schema.kind == TableKind::Samples
            && self.stream == StreamState::Open
            && !keeps_times
        {
            self.store.merge_samples()?;
        }
        Ok(())
    }

    /// The event to show, and its totals.
    fn event(&mut self) -> Result<(Option<String>, EventTotals)> {
        let new = |(): &()| Ok(TotalsByEvent::default());
        let by_event = &self.by_event.update((), &self.rows, new, TotalsByEvent::add)?.0.totals;
        let name = |event: &Option<String>| event.as_deref().unwrap_or(UNKNOWN).to_owned();
        self.events.extend(by_event.keys().map(name));
        self.events.sort();
        self.events.dedup();
        if self.usual_event.is_none() {
            let heaviest = by_event.iter().rev().max_by_key(|(_, totals)| totals.samples);
            self.usual_event = heaviest.map(|(event, _)| name(event));
        }
        let names: Vec<&str> = self.events.iter().map(String::as_str).collect();
        let event = match self.query.event.as_deref().map(|it| (it, choose_event(&names, it))) {
            None => self.usual_event.clone(),
            Some((_, Ok(index))) => Some(names[index].to_owned()),
            Some((_, Err(error))) if self.stream != StreamState::Open => return Err(error),
            // Its first sample may yet come.
            Some((wanted, Err(_))) => Some(wanted.to_owned()),
        };
        let event = event.filter(|name| name != UNKNOWN);
        let totals = by_event.get(&event).copied().unwrap_or_default();
        Ok((event, totals))
    }

    fn answer(&mut self) -> Result<Answer> {
        let (event, totals) = self.event()?;
        let children = self.query.children && self.query.style == Style::Perf;
        // A flat table is quickly summed from the rows, and does not wait for the index.
        let needs_stacks =
            children || self.query.flame.is_some() || !self.query.expanded.is_empty();
        while needs_stacks && self.is_still() && self.advance_index()? {}
        let (schema, options, query) = (&self.schema, &self.options, &self.query);
        let (keys, index) = (schema.line_keys(query)?, self.indexer.index(&self.rows));
        // With children, an object's functions keep the samples that they caused in other objects.
        let is_of_lines =
            |zoom: &Zoom| children && zoom.column == DSO && keys.iter().any(|it| it == DSO);
        let zooms: Vec<Zoom> = query.zooms.iter().filter(|it| !is_of_lines(it)).cloned().collect();
        let with_event = |zooms: &[Zoom]| [zooms, &[Zoom::new(EVENT, event.as_deref())]].concat();
        let scope =
            Scope { rows: self.rows.clone(), index, zooms: with_event(&zooms), keys, children };
        let (mut lines, mut trees, mut flame) = (None, BTreeMap::new(), None);
        if let Some(direction) = query.flame {
            flame = self.flame_cache.flame(
                (schema, options),
                &scope,
                &with_event(&query.zooms),
                direction,
                query.search.as_ref(),
            )?;
        } else {
            let key = (scope.lines_key(), scope.index.is_some());
            // pmcstat's lines have callers as a key, which the index lacks. Only their trees can use it.
            let indexed = match query.style == Style::Perf || !query.expanded.is_empty() {
                true => self.indexed_lines.get(key, || scope.indexed_lines(&scope.keys))?.as_ref(),
                false => None,
            };
            let context = (schema, options, query);
            lines = self.lines_cache.lines(context, &scope, indexed, &zooms, event.as_deref())?;
            trees = self.tree_cache.trees(context, &scope, indexed, &zooms)?;
        }
        let span = self.rows.span.filter(|&span| span > 0.0 && schema.kind == TableKind::Samples);
        Ok(Answer {
            query: query.clone(),
            stream: self.stream,
            events: self.events.clone(),
            event,
            unit: totals.unit.filter(|_| !options.has_exact_periods()),
            totals,
            rate: span.map(|span| totals.samples as f64 / span),
            lines,
            trees,
            flame,
            scope,
        })
    }
}
