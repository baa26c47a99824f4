//! What the screen shows, and what keys do to it. Nothing here waits.

mod flame;
mod frame;
mod help;
mod keys;
mod listing;
mod paint;
mod prompt;
mod table;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use perfpipe_annotate::Annotator;
use perfpipe_render::ListingOptions;
use ratatui::crossterm::event::KeyEvent;

use self::flame::FlameView;
use self::listing::{ListingView, Loops};
use self::paint::Cursor;
use self::prompt::Prompt;
use self::table::TableView;
use crate::Options;
use crate::data::{Answer, Direction, Profile, Query, Scope, Target};
use crate::message::{Feed, Found, Message, Work, spawn};
use crate::search::Search;

/// What the user wants of the terminal.
pub enum Wish {
    Quit,
    Suspend,
    Repaint,
}

/// What fills the screen, unless the list of keys covers it.
#[derive(Clone, Copy)]
enum View {
    Table,
    Flame(Direction),
    Listing,
}

/// Work that was sent to a thread of its own. A later errand makes its result moot.
struct Errand {
    number: u64,
    /// Whether it only brings the open listing up to date, which nobody waits for.
    is_refresh: bool,
    began: Instant,
}

pub struct App {
    pub wish: Option<Wish>,
    profile: Profile,
    options: Options,
    feed: Feed,
    annotator: Arc<Mutex<Annotator>>,
    query: Query,
    answer: Option<Box<Answer>>,
    key_sets: Vec<Vec<String>>,

    table: TableView,
    flame: FlameView,
    /// The last is on the screen, and was reached from those before.
    listings: Vec<ListingView>,
    listing_options: ListingOptions,
    listing_search: Option<Search>,
    loops: Loops,
    help: Option<Cursor>,
    prompt: Option<Prompt>,

    errand: Option<Errand>,
    errands: u64,
    /// No listing is refreshed before this, so that a slow one leaves the CPU mostly free.
    rests_until: Instant,
    /// Keys that act on a line, typed before the table that they meant had come.
    typed_ahead: VecDeque<KeyEvent>,
    last_key: Instant,
    /// Shown until the next key.
    notice: Option<String>,
    warnings: Vec<String>,
}

impl App {
    pub fn new(
        profile: Profile,
        options: Options,
        feed: Feed,
        annotator: Annotator,
    ) -> Result<Self> {
        let query = profile.query(&options)?;
        Ok(Self {
            wish: None,
            key_sets: profile.key_sets(&query.keys),
            listing_options: ListingOptions {
                shown: query.shown,
                look: options.look,
                ..ListingOptions::default()
            },
            profile,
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
            errand: None,
            errands: 0,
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
        self.is_stale() || self.errand.as_ref().is_some_and(|errand| !errand.is_refresh)
    }

    fn view(&self) -> View {
        match self.query.flame {
            _ if !self.listings.is_empty() => View::Listing,
            Some(direction) => View::Flame(direction),
            None => View::Table,
        }
    }

    fn is_stale(&self) -> bool {
        self.answer.as_ref().is_none_or(|answer| answer.query.serial != self.query.serial)
    }

    pub fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Key(key) => self.press(key),
            Message::Warning(text) => self.warn(text),
            Message::Answer(answer) => {
                let old = self.answer.as_ref().and_then(|old| old.flame.as_ref());
                self.flame.follow(old, answer.flame.as_ref());
                if answer.query.flame.is_none() {
                    self.table.follow(&answer);
                }
                self.answer = Some(answer);
            }
            Message::Done(number, found) => {
                if let Some(errand) = self.errand.take_if(|errand| errand.number == number) {
                    self.rests_until = Instant::now() + 3 * errand.began.elapsed();
                    match found.and_then(|found| self.receive(found, &errand)) {
                        Err(error) if !errand.is_refresh => self.say(format!("{error:#}")),
                        // A window can leave a function without samples. Its listing then stays.
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        while !self.is_busy() && self.wish.is_none() {
            let Some(key) = self.typed_ahead.pop_front() else { break };
            self.act(key);
        }
        self.refresh_listing()
    }

    fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            self.warnings.push(text.clone());
            self.say(text);
        }
    }

    /// Changes the query, unless the table cannot answer it.
    fn ask(&mut self, change: impl FnOnce(&mut Query)) -> Result<()> {
        let mut query = Query { serial: self.query.serial + 1, ..self.query.clone() };
        change(&mut query);
        if self.profile.line_keys(&query)? != self.profile.line_keys(&self.query)? {
            query.expanded.clear();
        }
        self.profile.check(&query)?;
        drop(self.feed.work.send(Work::Query(query.clone().into())));
        self.query = query;
        Ok(())
    }

    fn send(
        &mut self,
        is_refresh: bool,
        work: impl FnOnce(Scope) -> Result<Found> + Send + 'static,
    ) -> Result<()> {
        let Some(scope) = self.answer.as_ref().map(|answer| answer.scope.clone()) else {
            return Ok(());
        };
        self.errands += 1;
        let number = self.errands;
        self.errand = Some(Errand { number, is_refresh, began: Instant::now() });
        spawn("errand", &self.feed.screen, move |screen| {
            drop(screen.send(Message::Done(number, work(scope))));
            Ok(())
        })
    }

    fn list(&mut self, target: Target, is_refresh: bool) -> Result<()> {
        let (annotator, kind) = (Arc::clone(&self.annotator), self.profile.kind);
        self.send(is_refresh, move |scope| {
            let mut annotator = annotator.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(Found::Code(target.list(scope, kind, &mut annotator)?.into()))
        })
    }

    fn receive(&mut self, found: Found, errand: &Errand) -> Result<()> {
        match (found, self.listings.last_mut().filter(|_| errand.is_refresh)) {
            (Found::Zoom(zoom), _) => self.ask(|query| query.zooms.push(zoom)),
            (Found::Code(code), Some(view)) => {
                view.code = *code;
                view.lay_out(&self.listing_options)
            }
            (Found::Code(code), None) => {
                self.notice = code.notices.first().cloned();
                self.listings.push(ListingView::new(*code, &self.listing_options)?);
                Ok(())
            }
        }
    }

    /// Lists the open function again if its samples have changed.
    fn refresh_listing(&mut self) -> Result<()> {
        let (Some(view), Some(answer), None) =
            (self.listings.last_mut(), &self.answer, &self.errand)
        else {
            return Ok(());
        };
        let is_resting = answer.is_moving() && Instant::now() < self.rests_until;
        if view.code.scope.is_like(&answer.scope) || is_resting {
            return Ok(());
        }
        view.code.scope = answer.scope.clone();
        let address = view.page.lines.iter().find_map(|line| line.address);
        let (sym, dso) = (view.code.sym.clone(), view.code.dso.clone());
        self.list(Target::Link { sym, dso, address }, true)
    }
}
