//! The thread that takes the rows, and answers the screen's query when either changes.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use perfpipe_analysis::{UNKNOWN, choose_event};
use perfpipe_table::columns::TableKind;
use perfpipe_table::columns::{DSO, EVENT, TIME};

use super::branches::{Brancher, Branches};
use super::flame::{Flame, Flamer};
use super::lines::{Lines, Summer};
use super::running::Running;
use super::store::{Rows, Store};
use super::tally::{self, Counts, Tally};
use super::{Profile, Query, RowId, Scope, Zoom};
use crate::message::{Message, Work};
use crate::{Options, Style};

/// How long the first screen waits for a row. By then a command has also started, and will not
/// take the screen's terminal modes for the ones to restore.
const FIRST_WAIT: Duration = Duration::from_millis(500);

/// The time to the second screen. It doubles until it is the usual one.
const FIRST_DELAY: Duration = Duration::from_millis(125);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Open,
    Whole,
    Cut,
}

/// All that the screen draws.
pub struct Answer {
    pub query: Query,
    pub stream: Stream,
    /// All that have been seen, by name.
    pub events: Vec<String>,
    pub event: Option<String>,
    /// Of the event, before any zoom.
    pub counts: Counts,
    pub rate: Option<f64>,
    pub lines: Option<Lines>,
    pub branches: BTreeMap<RowId, Branches>,
    pub flame: Option<Flame>,
    pub scope: Scope,
}

impl Answer {
    /// Whether another will come unasked.
    pub fn is_moving(&self) -> bool {
        self.stream == Stream::Open && !self.query.is_paused
    }
}

struct Engine {
    profile: Profile,
    options: Options,
    query: Query,
    stream: Stream,
    store: Store,
    /// Those of the last answer. They stay until the next refresh, and all through a pause.
    rows: Rows,
    events: Vec<String>,
    /// The event that is shown unless one is chosen.
    usual_event: Option<String>,
    tally: Running<(), Tally>,
    summer: Summer,
    brancher: Brancher,
    flamer: Flamer,
}

/// Works until the screen has gone.
pub fn serve(
    profile: Profile,
    options: Options,
    query: Query,
    orders: &Receiver<Work>,
    screen: &Sender<Message>,
) -> Result<()> {
    let mut engine = Engine {
        store: Store::new(options.window, options.is_piped),
        profile,
        options,
        query,
        stream: Stream::Open,
        rows: Rows::default(),
        events: Vec::new(),
        usual_event: None,
        tally: Running::default(),
        summer: Summer::default(),
        brancher: Brancher::default(),
        flamer: Flamer::default(),
    };
    let (mut due, mut delay, mut is_blank) = (Some(Instant::now() + FIRST_WAIT), FIRST_DELAY, true);
    loop {
        let wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let first = match orders.recv_timeout(wait) {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            first => first.ok(),
        };
        let (before, stream) = (engine.query.clone(), engine.stream);
        first.into_iter().chain(orders.try_iter()).try_for_each(|work| engine.take(work))?;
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
            engine.merge()?;
            // However large the profile, refreshing takes at most half of the time.
            let next = began + delay.min(engine.options.delay).max(2 * began.elapsed());
            (due, delay) =
                ((engine.stream == Stream::Open).then_some(next), delay.saturating_mul(2));
        }
    }
}

impl Engine {
    fn take(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Batch(batch, arrived) => self.store.add(batch, arrived)?,
            Work::End { is_whole } => {
                self.stream = if is_whole { Stream::Whole } else { Stream::Cut }
            }
            Work::Query(query) => {
                if query.resets != self.query.resets {
                    self.store.clear();
                }
                self.query = *query;
            }
        }
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        self.rows = self.store.rows(self.stream == Stream::Open)?;
        Ok(())
    }

    fn merge(&mut self) -> Result<()> {
        let keeps_times = self
            .options
            .keys
            .iter()
            .chain(&self.query.keys)
            .any(|it| it.eq_ignore_ascii_case(TIME));
        if self.profile.kind == TableKind::Samples && self.stream == Stream::Open && !keeps_times {
            self.store.merge_samples()?;
        }
        Ok(())
    }

    /// The event to show, and its counts.
    fn event(&mut self) -> Result<(Option<String>, Counts)> {
        let add = |tally: &mut Tally, batch: &_| {
            tally::add(tally, batch);
            Ok(())
        };
        let (tally, _) = self.tally.update((), &self.rows, |()| Ok(Tally::new()), add)?;
        let name = |event: &Option<String>| event.as_deref().unwrap_or(UNKNOWN).to_owned();
        self.events.extend(tally.keys().map(name));
        self.events.sort();
        self.events.dedup();
        if self.usual_event.is_none() {
            let heaviest = tally.iter().rev().max_by_key(|(_, counts)| counts.samples);
            self.usual_event = heaviest.map(|(event, _)| name(event));
        }
        let names: Vec<&str> = self.events.iter().map(String::as_str).collect();
        let event = match self.query.event.as_deref().map(|it| (it, choose_event(&names, it))) {
            None => self.usual_event.clone(),
            Some((_, Ok(index))) => Some(names[index].to_owned()),
            Some((_, Err(error))) if self.stream != Stream::Open => return Err(error),
            // Its first sample may yet come.
            Some((wanted, Err(_))) => Some(wanted.to_owned()),
        };
        let event = event.filter(|name| name != UNKNOWN);
        let counts = tally.get(&event).copied().unwrap_or_default();
        Ok((event, counts))
    }

    fn answer(&mut self) -> Result<Answer> {
        let (event, counts) = self.event()?;
        let (profile, options, query) = (&self.profile, &self.options, &self.query);
        let keys = profile.line_keys(query)?;
        let children = query.children && query.style == Style::Perf;
        // With children, an object's functions keep the samples that they caused in other objects.
        let is_of_lines =
            |zoom: &Zoom| children && zoom.column == DSO && keys.iter().any(|it| it == DSO);
        let zooms: Vec<Zoom> = query.zooms.iter().filter(|it| !is_of_lines(it)).cloned().collect();
        let with_event = |zooms: &[Zoom]| [zooms, &[Zoom::new(EVENT, event.as_deref())]].concat();
        let scope = Scope { rows: self.rows.clone(), zooms: with_event(&zooms), keys, children };
        let (mut lines, mut branches, mut flame) = (None, BTreeMap::new(), None);
        if let Some(direction) = query.flame {
            flame = self.flamer.flame(
                (profile, options),
                &scope,
                &with_event(&query.zooms),
                direction,
                query.search.as_ref(),
            )?;
        } else {
            lines =
                self.summer.lines((profile, options, query), &scope, &zooms, event.as_deref())?;
            branches = self.brancher.branches((profile, options, query), &scope, &zooms)?;
        }
        let span = self.rows.span.filter(|&span| span > 0.0 && profile.kind == TableKind::Samples);
        Ok(Answer {
            query: query.clone(),
            stream: self.stream,
            events: self.events.clone(),
            event,
            counts,
            rate: span.map(|span| counts.samples as f64 / span),
            lines,
            branches,
            flame,
            scope,
        })
    }
}
