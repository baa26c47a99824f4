//! What each key does.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use perfpipe_analysis::Order;
use perfpipe_render::Shown;
use perfpipe_table::columns::{COMM, DSO, FUNC, PID, STACK, SYM, TID};
use ratatui::crossterm::event::KeyCode::{self, *};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::listing::Loops;
use super::paint::Cursor;
use super::prompt::{Asking, Prompt};
use super::{App, View, Wish, help};
use crate::Style;
use crate::data::{Direction, Stream, Target};
use crate::message::Found;

/// A key that comes later than this after the last is meant for what the screen shows.
const BURST: Duration = Duration::from_millis(200);

impl App {
    pub(super) fn press(&mut self, key: KeyEvent) {
        let is_in_burst = std::mem::replace(&mut self.last_key, Instant::now()).elapsed() < BURST;
        if !is_in_burst {
            std::mem::take(&mut self.typed_ahead).into_iter().for_each(|key| self.act(key));
        }
        let is_typing = self.prompt.is_some()
            || self.typed_ahead.iter().any(|it| matches!(it.code, Char('/' | 'S')));
        let needs_line =
            matches!(key.code, Enter | Right | Char('a' | 't' | 'd' | '<' | '>' | '+' | 'E'));
        match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
            (true, Char('c' | '4' | '\\')) => self.wish = Some(Wish::Quit),
            (true, Char('z')) => self.wish = Some(Wish::Suspend),
            (true, Char('l')) => self.wish = Some(Wish::Repaint),
            (false, Char('q')) if !is_typing => self.wish = Some(Wish::Quit),
            (_, Esc) if !is_typing && self.errand.take_if(|it| !it.is_refresh).is_some() => {
                self.typed_ahead.clear();
            }
            _ if !self.typed_ahead.is_empty()
                || self.is_busy() && needs_line && is_in_burst && !is_typing =>
            {
                self.typed_ahead.push_back(key);
            }
            _ => self.act(key),
        }
    }

    pub(super) fn act(&mut self, key: KeyEvent) {
        self.notice = None;
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let key = match key.code {
            // Ctrl-J is a line feed, which is what Enter sends while the terminal is not raw.
            Char('j') if is_control => Enter.into(),
            Char('n') if is_control => Down.into(),
            Char('p') if is_control => Up.into(),
            Char('f') if is_control => PageDown.into(),
            Char('b') if is_control => PageUp.into(),
            _ => key,
        };
        let done = match self.prompt.take() {
            Some(prompt) => self.edit(prompt, key),
            None if key.modifiers.contains(KeyModifiers::CONTROL) => Ok(()),
            None => self.command(key.code),
        };
        if let Err(error) = done {
            self.say(format!("{error:#}"));
        }
    }

    fn command(&mut self, key: KeyCode) -> Result<()> {
        if let Some(cursor) = &mut self.help {
            if !cursor.step(key, help::KEYS.len()) {
                self.help = None;
            }
            return Ok(());
        }
        let is_taken = match self.view() {
            View::Table => self.table_key(key)?,
            View::Flame(direction) => self.flame_key(key, direction)?,
            View::Listing => self.listing_key(key)?,
        };
        match key {
            _ if is_taken => {}
            Char('?' | 'h') | F(1) => self.help = Some(Cursor::default()),
            Char('/') => self.prompt = Some(Prompt { asking: Asking::Search, text: String::new() }),
            Char(' ' | 'p') => self.ask(|query| query.is_paused ^= true)?,
            Char('z' | 'r') => {
                let is_open = self.answer.as_ref().is_some_and(|it| it.stream == Stream::Open);
                ensure!(is_open && self.options.is_piped, "only a live stream can be reset");
                self.ask(|query| query.resets += 1)?;
            }
            Char('e') | Tab | BackTab => self.step_event(key == BackTab)?,
            Char('v' | '%') => self.step_value()?,
            _ => {}
        }
        Ok(())
    }

    fn step_event(&mut self, is_backward: bool) -> Result<()> {
        let Some(answer) = &self.answer else { return Ok(()) };
        let place =
            |name: &Option<String>| answer.events.iter().position(|it| Some(it) == name.as_ref());
        let (here, count) =
            (place(&self.query.event).or(place(&answer.event)), answer.events.len());
        ensure!(count > usize::from(here.is_some()), "there is no other event");
        let next = here.map_or(0, |here| (here + if is_backward { count - 1 } else { 1 }) % count);
        let event = answer.events[next].clone();
        self.ask(|query| query.event = Some(event))
    }

    fn step_value(&mut self) -> Result<()> {
        let is_fixed = self.query.style == Style::Pmcstat && self.listings.is_empty();
        ensure!(!is_fixed, "pmcstat's style has only percentages; m changes to perf's");
        let shown = match self.query.shown {
            Shown::Percent => Shown::Count,
            Shown::Count => Shown::Period,
            Shown::Period => Shown::Percent,
        };
        self.listing_options.shown = shown;
        self.ask(|query| query.shown = shown)?;
        self.lay_out_listings()
    }

    pub(super) fn lay_out_listings(&mut self) -> Result<()> {
        self.listings.iter_mut().try_for_each(|view| view.lay_out(&self.listing_options))
    }

    fn table_key(&mut self, key: KeyCode) -> Result<bool> {
        let item = self.table.current().map(|item| (item.id, item.frame.is_some()));
        let usual = match self.options.graph.order {
            Some(Order::Caller) => Direction::Callees,
            None if self.query.children && self.query.style == Style::Perf => Direction::Callees,
            _ => Direction::Callers,
        };
        match (key, item) {
            _ if self.table.cursor.step(key, self.table.items.len()) => {}
            (Enter | Char('a'), Some(_)) => self.open_line()?,
            (Right | Left | Char('+' | '-'), Some((_, true))) => {
                self.answer
                    .as_ref()
                    .inspect(|it| self.table.fold(it, matches!(key, Right | Char('+'))));
            }
            (Right | Char('+' | 'E'), Some((id, _))) => {
                self.ask(|query| _ = query.expanded.entry(id).or_insert(usual))?;
                if key == Char('E') {
                    self.table.unfold_all(id);
                }
            }
            (Char(arrow @ ('<' | '>')), Some((id, _))) => {
                let direction = if arrow == '<' { Direction::Callers } else { Direction::Callees };
                self.ask(|query| _ = query.expanded.insert(id, direction))?;
            }
            (Left | Char('-'), Some((id, _))) if self.query.expanded.contains_key(&id) => {
                self.ask(|query| _ = query.expanded.remove(&id))?;
            }
            (Char('C'), _) => self.ask(|query| query.expanded.clear())?,
            (Esc | Left | Backspace, _) if !self.query.sought.is_empty() => self.search("")?,
            (Esc | Left | Backspace, _) => self.ask(|query| _ = query.zooms.pop())?,
            (Char('t'), _) => self.zoom(&[TID, PID, COMM], "thread")?,
            (Char('d'), _) => self.zoom(&[DSO], "object")?,
            (Char('f'), _) => self.ask(|query| query.flame = Some(Direction::Callees))?,
            (Char('s'), _) => {
                let here = self.key_sets.iter().position(|keys| *keys == self.query.keys);
                let next =
                    here.map_or(0, |here| here + usize::from(self.query.style == Style::Perf));
                let keys = self.key_sets[next % self.key_sets.len()].clone();
                self.ask(|query| (query.keys, query.style) = (keys, Style::Perf))?;
            }
            (Char('S'), _) => {
                self.prompt = Some(Prompt { asking: Asking::Keys, text: String::new() })
            }
            (Char('c'), _) => self.ask(|query| {
                query.children = !query.children || query.style == Style::Pmcstat;
                query.style = Style::Perf;
            })?,
            (Char('m'), _) => self.ask(|query| {
                query.style = if query.style == Style::Perf { Style::Pmcstat } else { Style::Perf };
            })?,
            (Char('I'), _) => self.ask(|query| query.offsets ^= true)?,
            (Char('A'), _) => self.ask(|query| query.addresses ^= true)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Lists the function under the cursor, or the hottest that its line has.
    fn open_line(&mut self) -> Result<()> {
        let lines = self.answer.as_ref().and_then(|answer| answer.lines.as_ref());
        let Some((item, lines)) = self.table.current().zip(lines) else { return Ok(()) };
        let known = |names: &[&'static str]| -> Vec<&str> {
            names.iter().copied().filter(|name| self.profile.has(name)).collect()
        };
        let target = match &item.frame {
            Some(frame) => Target::Frame(frame.full_name.clone()),
            None if self.profile.has(SYM) => {
                Target::Line(lines.look_up(item.line, &known(&[SYM, DSO])))
            }
            None if self.profile.has(FUNC) && self.profile.has(STACK) => {
                Target::Inlined(lines.look_up(item.line, &[FUNC]))
            }
            None => {
                bail!("the table has no column `sym`, which a listing needs; it comes from psym")
            }
        };
        self.list(target, false)
    }

    /// Zooms by the first of these columns that the table has, or else back out.
    fn zoom(&mut self, columns: &[&'static str], what: &str) -> Result<()> {
        if self.query.zooms.iter().any(|zoom| columns.contains(&zoom.column)) {
            return self.ask(|query| query.zooms.retain(|zoom| !columns.contains(&zoom.column)));
        }
        let column = columns.iter().copied().find(|column| self.profile.has(column));
        let column = column.with_context(|| format!("the table has no column for the {what}"))?;
        let lines = self.answer.as_ref().and_then(|answer| answer.lines.as_ref());
        let Some((item, lines)) = self.table.current().zip(lines) else { return Ok(()) };
        let alias = ([TID, PID].contains(&column) && self.profile.has(COMM)).then_some(COMM);
        let lookup =
            lines.look_up(item.line, &[column].into_iter().chain(alias).collect::<Vec<_>>());
        self.send(false, move |scope| Ok(Found::Zoom(lookup.zoom(column, &scope)?)))
    }

    fn flame_key(&mut self, key: KeyCode, direction: Direction) -> Result<bool> {
        let flame = self.answer.as_ref().and_then(|answer| answer.flame.as_ref());
        match (key, flame) {
            (_, Some(flame)) if self.flame.key(key, flame) => {}
            (Char('a'), Some(flame)) => {
                self.list(Target::Frame(self.flame.selected(flame).full_name.clone()), false)?;
            }
            (Char('<'), _) if direction == Direction::Callees => {
                self.ask(|query| query.flame = Some(Direction::Callers))?;
            }
            (Char('>'), _) => self.ask(|query| query.flame = Some(Direction::Callees))?,
            (Esc, _) if !self.query.sought.is_empty() => self.search("")?,
            (Esc | Backspace | Char('f'), _) => self.ask(|query| query.flame = None)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn listing_key(&mut self, key: KeyCode) -> Result<bool> {
        let Some(view) = self.listings.last_mut() else { return Ok(false) };
        let (options, length) = (&mut self.listing_options, view.len());
        match key {
            _ if view.cursor.step(key, length) => {}
            Tab | BackTab => view.step_hot_spots(key, options)?,
            Enter | Right => {
                if let Some(target) = view.enter(options)? {
                    self.list(target, false)?;
                }
            }
            Esc | Left | Backspace => {
                if !view.back(options)? {
                    self.listings.pop();
                    self.errand = None;
                }
            }
            Char('+' | '-') => {
                ensure!(view.fold_here(options)?, "this is no long run of cold code")
            }
            Char(step @ ('n' | 'N')) => self.find_in_listing(step == 'n')?,
            Char('j') => {
                self.loops = match self.loops {
                    Loops::All => Loops::Current,
                    Loops::Current => Loops::None,
                    Loops::None => Loops::All,
                }
            }
            Char(toggle @ ('o' | 's' | 'u')) => {
                match toggle {
                    'o' => options.raw ^= true,
                    's' => options.no_source ^= true,
                    _ => {
                        options.unfold ^= true;
                        self.listings.iter_mut().for_each(|view| view.forget_folds());
                    }
                }
                self.lay_out_listings()?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
