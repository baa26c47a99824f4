//! The errors and warnings that go to standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;
use log::{Level, LevelFilter, Log, Metadata, Record};
use perfpipe_pipeline::stages::WarningSink;
use perfpipe_table::printable;

use crate::flags::Common;

struct State {
    program: &'static str,
    color: bool,
    /// The line of progress that is showing.
    bar: Option<ProgressBar>,
    diversion: Option<WarningSink>,
}

struct Logger(Mutex<State>);

static LOGGER: Logger =
    Logger(Mutex::new(State { program: "", color: false, bar: None, diversion: None }));

fn state() -> MutexGuard<'static, State> {
    LOGGER.0.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends the libraries' messages to standard error.
pub fn start(program: &'static str) {
    state().program = program;
    log::set_logger(&LOGGER).expect("a program starts once");
    log::set_max_level(LevelFilter::Warn);
}

/// `Info` is for progress and hints, and needs a terminal.
pub fn configure(common: &Common) {
    let is_terminal = io::stderr().is_terminal();
    state().color = common.color.unwrap_or_default().forced().unwrap_or(is_terminal);
    log::set_max_level(match (common.quiet, is_terminal) {
        (true, _) => LevelFilter::Error,
        (false, false) => LevelFilter::Warn,
        (false, true) => LevelFilter::Info,
    });
}

/// Sends all but errors there in place of standard error, whose terminal shows a screen.
pub fn divert_warnings(diversion: Option<WarningSink>) {
    state().diversion = diversion;
}

/// Has messages clear this line of progress, and draw it again below them.
pub fn make_way_for(bar: Option<ProgressBar>) {
    state().bar = bar;
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // Other crates' messages are about their own workings.
        metadata.target().starts_with("perfpipe")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (text, state) = (record.args().to_string(), state());
        let style = match record.level() {
            _ if !state.color => Style::new(),
            Level::Error => AnsiColor::Red.on_default().bold(),
            _ => Style::new().bold(),
        };
        let line = format!("{style}{}:{style:#} {}\n", state.program, printable(&text));
        // In one write, because all stages share the terminal. Nothing can be done if that fails.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        match (&state.diversion, &state.bar) {
            (Some(divert), _) if record.level() != Level::Error => divert(text),
            (_, Some(bar)) => bar.suspend(write),
            (_, None) => write(),
        }
    }

    fn flush(&self) {}
}
