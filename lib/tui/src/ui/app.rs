//! What the screen shows, and the work that it has asked other threads for.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Result, ensure};
use perfpipe_annotate::Annotator;
use perfpipe_render::ListingOptions;
use perfpipe_table::columns::TableKind;
use ratatui::crossterm::event::KeyEvent;

use super::flame::FlameView;
use super::listing::{ListingView, Loops};
use super::paint::Cursor;
use super::prompt::Prompt;
use super::table::TableView;
use super::view::View;
use crate::data::answer::{Answer, StreamState};
use crate::data::listing::ListingTarget;
use crate::data::query::Query;
use crate::data::schema::InputSchema;
use crate::data::scope::Scope;
use crate::message::{EngineMessage, Feed, Message, TaskResult, spawn};
use crate::options::Options;
use crate::search::Search;

/// What the user wants of the terminal.
pub enum TerminalRequest {
    Quit,
    Suspend,
    Repaint,
}

/// Work that was sent to a thread of its own. A later task replaces it.
pub(super) struct Task {
    number: u64,
    /// Whether it only brings the open listing up to date, which nobody waits for.
    pub is_refresh: bool,
    began: Instant,
}

pub struct App {
    pub request: Option<TerminalRequest>,
    pub(super) schema: InputSchema,
    pub(super) options: Options,
    feed: Feed,
    annotator: Arc<Mutex<Annotator>>,
    pub(super) query: Query,
    pub(super) answer: Option<Box<Answer>>,
    pub(super) key_sets: Vec<Vec<String>>,

    pub(super) table: TableView,
    pub(super) flame: FlameView,
    /// The last is on the screen, and was reached from those before.
    pub(super) listings: Vec<ListingView>,
    pub(super) listing_options: ListingOptions,
    pub(super) listing_search: Option<Search>,
    pub(super) loops: Loops,
    pub(super) help: Option<Cursor>,
    pub(super) prompt: Option<Prompt>,

    pub(super) task: Option<Task>,
    last_task: u64,
    /// No listing is refreshed before this, so that a slow one leaves the CPU mostly free.
    rests_until: Instant,
    /// Keys that act on a line, typed before the table that they meant had come.
    pub(super) typed_ahead: VecDeque<KeyEvent>,
    pub(super) last_key: Instant,
    /// Shown until the next key.
    pub(super) notice: Option<String>,
    warnings: Vec<String>,
}

impl App {
    pub fn new(
        schema: InputSchema,
        options: Options,
        feed: Feed,
        annotator: Annotator,
    ) -> Result<Self> {
        let query = schema.query(&options)?;
        Ok(Self {
            request: None,
            key_sets: schema.key_sets(&query.keys),
            listing_options: ListingOptions {
                shown: query.shown,
                look: options.look,
                ..ListingOptions::default()
            },
            schema,
            options,
            feed,
            annotator: Arc::new(annotator.into()),
            query,
            answer: None,
            table: TableView::default(),
            flame: FlameView::default(),
            listings: Vec::new(),
            listing_search: None,
            loops: Loops::default(),
            help: None,
            prompt: None,
            task: None,
            last_task: 0,
            rests_until: Instant::now(),
            typed_ahead: VecDeque::new(),
            last_key: Instant::now(),
            notice: None,
            warnings: Vec::new(),
        })
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn say(&mut self, text: String) {
        self.notice = Some(text);
    }

    /// Whether the screen is yet to show what a key asked for.
    pub fn is_busy(&self) -> bool {
        self.is_stale() || self.task.as_ref().is_some_and(|task| !task.is_refresh)
    }

    pub(super) fn view(&self) -> View {
        match self.query.flame {
            _ if !self.listings.is_empty() => View::Listing,
            Some(direction) => View::Flame(direction),
            None => View::Table,
        }
    }

    /// Whether samples are still arriving through a pipe.
    pub(super) fn is_live(&self) -> bool {
        self.options.is_piped
            && self.answer.as_ref().is_some_and(|it| it.stream == StreamState::Open)
    }

    fn is_stale(&self) -> bool {
        self.answer.as_ref().is_none_or(|answer| answer.query.serial != self.query.serial)
    }

    pub fn show(&mut self, answer: Box<Answer>) {
        let old = self.answer.as_ref().and_then(|old| old.flame.as_ref());
        self.flame.follow(old, answer.flame.as_ref());
        if answer.query.flame.is_none() {
            self.table.follow(&answer);
        }
        self.answer = Some(answer);
    }

    /// Takes the result of the task with this number, unless a later one has replaced it.
    pub fn finish_task(&mut self, number: u64, found: Result<TaskResult>) {
        let Some(task) = self.task.take_if(|task| task.number == number) else { return };
        self.rests_until = Instant::now() + 3 * task.began.elapsed();
        match found.and_then(|found| self.receive(found, &task)) {
            Err(error) if !task.is_refresh => self.say(format!("{error:#}")),
            // A window can leave a function without samples. Its listing then stays.
            _ => {}
        }
    }

    pub(super) fn lay_out_listings(&mut self) -> Result<()> {
        self.listings.iter_mut().try_for_each(|view| view.lay_out(&self.listing_options))
    }

    pub(super) fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            self.warnings.push(text.clone());
            self.say(text);
        }
    }

    /// Changes the query, unless the table cannot answer it.
    pub(super) fn ask(&mut self, change: impl FnOnce(&mut Query)) -> Result<()> {
        let mut query = Query { serial: self.query.serial + 1, ..self.query.clone() };
        change(&mut query);
        if self.schema.line_keys(&query)? != self.schema.line_keys(&self.query)? {
            query.expanded.clear();
        }
        self.schema.check(&query)?;
        drop(self.feed.work.send(EngineMessage::Query(query.clone().into())));
        self.query = query;
        Ok(())
    }

    pub(super) fn send(
        &mut self,
        is_refresh: bool,
        work: impl FnOnce(Scope) -> Result<TaskResult> + Send + 'static,
    ) -> Result<()> {
        let Some(scope) = self.answer.as_ref().map(|answer| answer.scope.clone()) else {
            return Ok(());
        };
        self.last_task += 1;
        let number = self.last_task;
        self.task = Some(Task { number, is_refresh, began: Instant::now() });
        spawn("task", &self.feed.screen, move |screen| {
            drop(screen.send(Message::Done(number, work(scope))));
            Ok(())
        })
    }

    pub(super) fn list(&mut self, target: ListingTarget, is_refresh: bool) -> Result<()> {
        let (annotator, kind) = (Arc::clone(&self.annotator), self.schema.kind);
        ensure!(kind != TableKind::Diff, "a diff has no listings; open one of its two profiles");
        self.send(is_refresh, move |scope| {
            let mut annotator = annotator.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(TaskResult::Listing(target.list(scope, kind, &mut annotator)?.into()))
        })
    }

    fn receive(&mut self, found: TaskResult, task: &Task) -> Result<()> {
        match (found, self.listings.last_mut().filter(|_| task.is_refresh)) {
            (TaskResult::Zoom(zoom), _) => self.ask(|query| query.zooms.push(zoom)),
            (TaskResult::Listing(code), Some(view)) => {
                view.code = *code;
                view.lay_out(&self.listing_options)
            }
            (TaskResult::Listing(code), None) => {
                self.notice = code.notices.first().cloned();
                self.listings.push(ListingView::new(*code, &self.listing_options)?);
                Ok(())
            }
        }
    }

    /// Lists the open function again if its samples have changed.
    pub(super) fn refresh_listing(&mut self) -> Result<()> {
        let (Some(view), Some(answer), None) = (self.listings.last_mut(), &self.answer, &self.task)
        else {
            return Ok(());
        };
        let is_resting = answer.is_moving() && Instant::now() < self.rests_until;
        if view.code.scope.is_like(&answer.scope) || is_resting {
            return Ok(());
        }
        view.code.scope = answer.scope.clone();
        let address = view.function.lines.iter().find_map(|line| line.address);
        let (sym, dso) = (view.code.sym.clone(), view.code.dso.clone());
        self.list(ListingTarget::Link { sym, dso, address }, true)
    }
}
