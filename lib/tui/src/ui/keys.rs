//! What each key does.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use perfpipe_analysis::Order;
use perfpipe_render::Shown;
use perfpipe_table::columns::{COMM, DSO, FUNC, PID, STACK, SYM, TID};
use ratatui::crossterm::event::KeyCode::{self, *};
use ratatui::crossterm::event::{KeyEvent, KeyModifiers};

use super::app::{App, TerminalRequest};
use super::editing::{edit, find_in_listing, search};
use super::features::THREAD_COLUMNS;
use super::help;
use super::listing::Loops;
use super::paint::Cursor;
use super::prompt::{Prompt, PromptKind};
use super::view::View;
use crate::data::listing::ListingTarget;
use crate::data::query::{Direction, Query};
use crate::message::TaskResult;
use crate::options::Style;

/// A key that comes later than this after the last is meant for what the screen shows.
const BURST: Duration = Duration::from_millis(200);

pub(super) fn press(app: &mut App, key: KeyEvent) {
    let is_in_burst = std::mem::replace(&mut app.last_key, Instant::now()).elapsed() < BURST;
    if !is_in_burst {
        std::mem::take(&mut app.typed_ahead).into_iter().for_each(|key| act(app, key));
    }
    let is_typing =
        app.prompt.is_some() || app.typed_ahead.iter().any(|it| matches!(it.code, Char('/' | 'S')));
    let needs_line =
        matches!(key.code, Enter | Right | Char('a' | 't' | 'd' | '<' | '>' | '+' | 'E'));
    match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
        (true, Char('c' | '4' | '\\')) => app.request = Some(TerminalRequest::Quit),
        (true, Char('z')) => app.request = Some(TerminalRequest::Suspend),
        (true, Char('l')) => app.request = Some(TerminalRequest::Repaint),
        (false, Char('q')) if !is_typing => app.request = Some(TerminalRequest::Quit),
        (_, Esc) if !is_typing && app.task.take_if(|it| !it.is_refresh).is_some() => {
            app.typed_ahead.clear();
        }
        _ if !app.typed_ahead.is_empty()
            || app.is_busy() && needs_line && is_in_burst && !is_typing =>
        {
            app.typed_ahead.push_back(key);
        }
        _ => act(app, key),
    }
}

pub(super) fn act(app: &mut App, key: KeyEvent) {
    app.notice = None;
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
    let done = match app.prompt.take() {
        Some(prompt) => edit(app, prompt, key),
        None if key.modifiers.contains(KeyModifiers::CONTROL) => Ok(()),
        None => command(app, key.code),
    };
    if let Err(error) = done {
        app.say(format!("{error:#}"));
    }
}

fn command(app: &mut App, key: KeyCode) -> Result<()> {
    if let Some(cursor) = &mut app.help {
        if !cursor.take_key(key, help::KEYS.len()) {
            app.help = None;
        }
        return Ok(());
    }
    let is_taken = match app.view() {
        View::Table => table_key(app, key)?,
        View::Flame(direction) => flame_key(app, key, direction)?,
        View::Listing => listing_key(app, key)?,
    };
    match key {
        _ if is_taken => {}
        Char('?' | 'h') | F(1) => app.help = Some(Cursor::default()),
        Char('/') => app.prompt = Some(Prompt { kind: PromptKind::Search, text: String::new() }),
        Char(' ' | 'p') => app.ask(|query| query.is_paused ^= true)?,
        Char('z' | 'r') => {
            ensure!(app.is_live(), "only a live stream can be reset");
            app.ask(|query| query.resets += 1)?;
        }
        Char('e') | Tab | BackTab => cycle_event(app, key == BackTab)?,
        Char('v' | '%') => cycle_value(app)?,
        _ => {}
    }
    Ok(())
}

fn cycle_event(app: &mut App, is_backward: bool) -> Result<()> {
    let Some(answer) = &app.answer else { return Ok(()) };
    let index =
        |name: &Option<String>| answer.events.iter().position(|it| Some(it) == name.as_ref());
    let (here, count) = (index(&app.query.event).or(index(&answer.event)), answer.events.len());
    ensure!(count > usize::from(here.is_some()), "there is no other event");
    let next = here.map_or(0, |here| (here + if is_backward { count - 1 } else { 1 }) % count);
    let event = answer.events[next].clone();
    app.ask(|query| query.event = Some(event))
}

fn cycle_value(app: &mut App) -> Result<()> {
    let is_fixed = app.query.style == Style::Pmcstat && app.listings.is_empty();
    ensure!(!is_fixed, "pmcstat's style has only percentages; m changes to perf's");
    let shown = match app.query.shown {
        Shown::Percent => Shown::Count,
        Shown::Count => Shown::Period,
        Shown::Period => Shown::Percent,
    };
    app.listing_options.shown = shown;
    app.ask(|query| query.shown = shown)?;
    app.lay_out_listings()
}

fn table_key(app: &mut App, key: KeyCode) -> Result<bool> {
    let item = app.table.current().map(|item| (item.id, item.frame.is_some()));
    let usual = match app.options.graph.order {
        Some(Order::Caller) => Direction::Callees,
        None if app.query.children && app.query.style == Style::Perf => Direction::Callees,
        _ => Direction::Callers,
    };
    match (key, item) {
        _ if app.table.cursor.take_key(key, app.table.items.len()) => {}
        (Enter | Char('a'), Some(_)) => open_line(app)?,
        (Right | Left | Char('+' | '-'), Some((_, true))) => {
            app.answer.as_ref().inspect(|it| app.table.fold(it, matches!(key, Right | Char('+'))));
        }
        (Right | Char('+' | 'E'), Some((id, _))) => {
            app.ask(|query| _ = query.expanded.entry(id).or_insert(usual))?;
            if key == Char('E') {
                app.table.unfold_all(id);
            }
        }
        (Char(arrow @ ('<' | '>')), Some((id, _))) => {
            let direction = if arrow == '<' { Direction::Callers } else { Direction::Callees };
            app.ask(|query| _ = query.expanded.insert(id, direction))?;
        }
        (Left | Char('-'), Some((id, _))) if app.query.expanded.contains_key(&id) => {
            app.ask(|query| _ = query.expanded.remove(&id))?;
        }
        (Char('C'), _) => app.ask(|query| query.expanded.clear())?,
        (Esc | Left | Backspace, _) if !app.query.search_text.is_empty() => search(app, "")?,
        (Esc | Left | Backspace, _) => app.ask(|query| _ = query.zooms.pop())?,
        (Char('t'), _) => zoom(app, &THREAD_COLUMNS, "thread")?,
        (Char('d'), _) => zoom(app, &[DSO], "object")?,
        (Char('f'), _) => app.ask(|query| query.flame = Some(Direction::Callees))?,
        (Char('s'), _) => {
            let here = app.key_sets.iter().position(|keys| *keys == app.query.keys);
            let next = here.map_or(0, |here| here + usize::from(app.query.style == Style::Perf));
            let keys = app.key_sets[next % app.key_sets.len()].clone();
            app.ask(|query| (query.keys, query.style) = (keys, Style::Perf))?;
        }
        (Char('S'), _) => app.prompt = Some(Prompt { kind: PromptKind::Keys, text: String::new() }),
        (Char('c'), _) => app.ask(Query::toggle_children)?,
        (Char('m'), _) => app.ask(Query::toggle_style)?,
        (Char('I'), _) => app.ask(|query| query.offsets ^= true)?,
        (Char('A'), _) => app.ask(|query| query.addresses ^= true)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// Lists the function under the cursor, or the hottest that its line has.
fn open_line(app: &mut App) -> Result<()> {
    let lines = app.answer.as_ref().and_then(|answer| answer.lines.as_ref());
    let Some((item, lines)) = app.table.current().zip(lines) else { return Ok(()) };
    let known = |names: &[&'static str]| -> Vec<&str> {
        names.iter().copied().filter(|name| app.schema.has(name)).collect()
    };
    let target = match &item.frame {
        Some(frame) => ListingTarget::Frame(frame.full_name.clone()),
        None if app.schema.has(SYM) => {
            ListingTarget::Line(lines.look_up(item.line, &known(&[SYM, DSO])))
        }
        None if app.schema.has(FUNC) && app.schema.has(STACK) => {
            ListingTarget::Inlined(lines.look_up(item.line, &[FUNC]))
        }
        None => {
            bail!("the table has no column `sym`, which a listing needs; it comes from psym")
        }
    };
    app.list(target, false)
}

/// Zooms by the first of these columns that the table has, or else back out.
fn zoom(app: &mut App, columns: &[&'static str], what: &str) -> Result<()> {
    if app.query.zooms.iter().any(|zoom| columns.contains(&zoom.column)) {
        return app.ask(|query| query.zooms.retain(|zoom| !columns.contains(&zoom.column)));
    }
    let column = columns.iter().copied().find(|column| app.schema.has(column));
    let column = column.with_context(|| format!("the table has no column for the {what}"))?;
    let lines = app.answer.as_ref().and_then(|answer| answer.lines.as_ref());
    let Some((item, lines)) = app.table.current().zip(lines) else { return Ok(()) };
    let alias = ([TID, PID].contains(&column) && app.schema.has(COMM)).then_some(COMM);
    let lookup = lines.look_up(item.line, &[column].into_iter().chain(alias).collect::<Vec<_>>());
    app.send(false, move |scope| Ok(TaskResult::Zoom(lookup.zoom(column, &scope)?)))
}

fn flame_key(app: &mut App, key: KeyCode, direction: Direction) -> Result<bool> {
    let flame = app.answer.as_ref().and_then(|answer| answer.flame.as_ref());
    match (key, flame) {
        (_, Some(flame)) if app.flame.key(key, flame) => {}
        (Char('a'), Some(flame)) => {
            app.list(ListingTarget::Frame(app.flame.selected(flame).full_name.to_string()), false)?;
        }
        (Char('<'), _) if direction == Direction::Callees => {
            app.ask(|query| query.flame = Some(Direction::Callers))?;
        }
        (Char('>'), _) => app.ask(|query| query.flame = Some(Direction::Callees))?,
        (Esc, _) if !app.query.search_text.is_empty() => search(app, "")?,
        (Esc | Backspace | Char('f'), _) => app.ask(|query| query.flame = None)?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn listing_key(app: &mut App, key: KeyCode) -> Result<bool> {
    let Some(view) = app.listings.last_mut() else { return Ok(false) };
    let (options, length) = (&mut app.listing_options, view.len());
    match key {
        _ if view.cursor.take_key(key, length) => {}
        Tab | BackTab => view.cycle_hot_spots(key, options)?,
        Enter | Right => {
            if let Some(target) = view.enter(options)? {
                app.list(target, false)?;
            }
        }
        Esc | Left | Backspace => {
            if !view.back(options)? {
                app.listings.pop();
                app.task = None;
            }
        }
        Char('+' | '-') => {
            ensure!(view.fold_here(options)?, "this is no long run of cold code")
        }
        Char(key @ ('n' | 'N')) => find_in_listing(app, key == 'n')?,
        Char('j') => {
            app.loops = match app.loops {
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
                    app.listings.iter_mut().for_each(|view| view.forget_folds());
                }
            }
            app.lay_out_listings()?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}
