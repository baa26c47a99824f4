//! Starts the threads, and passes their messages to the screen until it is closed.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use perfpipe_annotate::Annotator;
use ratatui::crossterm::event::{self, Event};
use signal_hook::consts::*;
use signal_hook::iterator::Signals;

use crate::data::engine::serve;
use crate::data::schema::InputSchema;
use crate::message::{EngineMessage, Feed, Message, spawn};
use crate::options::Options;
use crate::terminal::{LastResort, Terminal};
use crate::ui;
use crate::ui::app::{App, TerminalRequest};

/// How often the screen is painted anew while other processes may write to it.
const REPAINT: Duration = Duration::from_millis(500);

/// How long a key waits for its answer, before the screen shows that it is being worked out.
const ANSWER_WAIT: Duration = Duration::from_millis(10);

/// How the screen was closed.
#[derive(Default)]
pub struct Ending {
    pub signal: Option<i32>,
    /// Each warning that was shown, once.
    pub warnings: Vec<String>,
}

/// Shows what `read` feeds it, until the user quits. `read` runs on a thread of its own, and tells
/// whether the input was complete. `on_screen` is called as the terminal is taken over, with a function
/// that gives it back if the process must end without unwinding.
pub fn view(
    mut terminal: Terminal,
    options: Options,
    annotator: Annotator,
    read: impl FnOnce(&Feed) -> Result<bool> + Send + 'static,
    on_screen: impl FnOnce(LastResort),
) -> Result<Ending> {
    let ((screen, messages), (work, inbox)) = (channel(), channel());
    let feed = Feed { screen: screen.clone(), work };
    let source = feed.clone();
    spawn("read", &screen, move |screen| {
        let is_complete = read(&source).unwrap_or_else(|error| {
            drop(screen.send(Message::Broken(error)));
            false
        });
        drop(source.work.send(EngineMessage::End { is_complete }));
        Ok(())
    })?;

    // Until there is something to show, the stages before may ask for a password, or fail.
    let mut early = Vec::new();
    let mut wait = || loop {
        match messages.recv()? {
            Message::Broken(error) | Message::Fatal(error) => return Err(error),
            Message::Panic(panic) => resume_unwind(panic),
            warning @ Message::Warning(_) => early.push(warning),
            message => return Ok(message),
        }
    };
    let Message::Columns(columns) = wait()? else { unreachable!("the columns come first") };
    let schema = InputSchema::new(columns, &options)?;
    let mut app = App::new(schema.clone(), options.clone(), feed, annotator)?;
    let (query, is_piped) = (app.query().clone(), options.is_piped);
    spawn("sum", &screen, move |screen| serve(schema, options, query, &inbox, screen))?;
    let first = wait()?;

    listen(&screen)?;
    // Otherwise crossterm reads NO_COLOR itself, and then drops every style at each colour.
    ratatui::crossterm::style::force_color_output(true);
    terminal.enter()?;
    on_screen(terminal.last_resort()?);
    spawn("keys", &screen, read_keys)?;
    early.into_iter().chain([first]).try_for_each(|message| ui::handle(&mut app, message))?;
    let (signal, failure) = run(&mut terminal, &mut app, &messages, is_piped)?;
    let ending = Ending { signal, warnings: app.warnings().to_vec() };
    // Freeing a large profile span by span would only hold up the exit.
    std::mem::forget(app);
    failure.filter(|_| signal.is_none()).map_or(Ok(ending), Err)
}

fn listen(screen: &Sender<Message>) -> Result<()> {
    let ending = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGXFSZ];
    let mut signals = Signals::new(ending.into_iter().chain([SIGTSTP, SIGCONT]))?;
    spawn("signals", screen, move |screen| {
        signals.forever().for_each(|signal| drop(screen.send(Message::Signal(signal))));
        Ok(())
    })
}

fn read_keys(screen: &Sender<Message>) -> Result<()> {
    loop {
        match event::read()? {
            Event::Key(key) => drop(screen.send(Message::Key(key))),
            Event::Resize(..) => drop(screen.send(Message::Resize)),
            _ => {}
        }
    }
}

/// Gives the signal that ended it, and the error that ended the input.
fn run(
    terminal: &mut Terminal,
    app: &mut App,
    messages: &Receiver<Message>,
    is_piped: bool,
) -> Result<(Option<i32>, Option<Error>)> {
    let (mut failure, mut painted) = (None, Instant::now());
    loop {
        if is_piped && painted.elapsed() >= REPAINT {
            terminal.enter()?;
            painted = Instant::now();
        }
        terminal.draw(|buffer| ui::screen::draw(app, buffer))?;
        let wait = if is_piped { REPAINT.saturating_sub(painted.elapsed()) } else { Duration::MAX };
        let (mut next, began) = (messages.recv_timeout(wait).ok(), Instant::now());
        while let Some(message) = next {
            match message {
                Message::Signal(SIGTSTP) => terminal.suspend(false)?,
                Message::Signal(SIGCONT) | Message::Resize => terminal.enter()?,
                Message::Signal(signal) => return Ok((Some(signal), failure)),
                Message::Fatal(error) => return Err(error),
                Message::Panic(panic) => resume_unwind(panic),
                Message::Broken(error) => {
                    app.say(format!("{error:#}"));
                    failure = Some(error);
                }
                message => ui::handle(app, message)?,
            }
            match app.request.take() {
                Some(TerminalRequest::Quit) => return Ok((None, failure)),
                Some(TerminalRequest::Suspend) => terminal.suspend(true)?,
                Some(TerminalRequest::Repaint) => terminal.enter()?,
                None => {}
            }
            next = match ANSWER_WAIT.checked_sub(began.elapsed()) {
                Some(left) if app.is_busy() => messages.recv_timeout(left).ok(),
                Some(_) => messages.try_recv().ok(),
                None => None,
            };
        }
    }
}
