//! Everything that goes to standard error: errors, warnings and progress.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};
use perfpipe_table::printable;

use crate::flags::Common;

/// Work that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);

/// The progress line that is showing, which other lines must make way for.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

type Diversion = Box<dyn Fn(String) + Send>;

static DIVERSION: Mutex<Option<Diversion>> = Mutex::new(None);

/// Sends all but errors there in place of standard error, whose terminal shows a screen.
pub fn divert_warnings(diversion: Option<Diversion>) {
    *DIVERSION.lock().unwrap_or_else(PoisonError::into_inner) = diversion;
}

struct Logger {
    stage: &'static str,
    color: bool,
}

/// Sends the libraries' messages to standard error. `Info` is progress, and needs a terminal.
pub(crate) fn start(stage: &'static str, common: &Common) {
    let is_terminal = io::stderr().is_terminal();
    let logger = Logger { stage, color: common.color.unwrap_or_default().applies(is_terminal) };
    log::set_boxed_logger(Box::new(logger)).expect("a stage starts once");
    log::set_max_level(match (common.quiet, is_terminal) {
        (true, _) => LevelFilter::Error,
        (false, false) => LevelFilter::Warn,
        (false, true) => LevelFilter::Info,
    });
}

/// Writes one line of text that came from anywhere.
pub(crate) fn say(line: &str) {
    write_line(&printable(line));
}

/// In one write, because all stages share the terminal. Nothing can be done if that fails.
fn write_line(line: &str) {
    let write = || drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
    match bar().as_ref() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // Other crates' messages are about their own workings.
        let origin = metadata.target().split("::").next().unwrap_or_default();
        origin.starts_with("perfpipe") || origin == self.stage
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let style = match record.level() {
                _ if !self.color => Style::new(),
                Level::Error => AnsiColor::Red.on_default().bold(),
                _ => Style::new().bold(),
            };
            let text = record.args().to_string();
            match &*DIVERSION.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(divert) if record.level() != Level::Error => divert(text),
                _ => write_line(&format!("{style}{}:{style:#} {}", self.stage, printable(&text))),
            }
        }
    }

    fn flush(&self) {}
}

/// A line that counts work, on a terminal and once it has lasted a second. Dropping it clears it.
pub struct Progress {
    /// What is counted. `None` shows nothing.
    what: Option<&'static str>,
    began: Instant,
}

impl Progress {
    pub fn new(what: &'static str, is_wanted: bool) -> Self {
        let shows = is_wanted && log::max_level() >= Level::Info;
        Self { what: shows.then_some(what), began: Instant::now() }
    }

    pub fn set(&self, count: u64) {
        let Some(what) = self.what.filter(|_| self.began.elapsed() >= PATIENCE) else { return };
        let new = || {
            let style = ProgressStyle::with_template("{spinner} {human_pos} {wide_msg}");
            ProgressBar::new_spinner().with_style(style.expect("it is valid")).with_message(what)
        };
        bar().get_or_insert_with(new).set_position(count);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.what.is_some() {
            clear_progress();
        }
    }
}

pub(crate) fn clear_progress() {
    if let Some(bar) = bar().take() {
        bar.finish_and_clear();
    }
}
