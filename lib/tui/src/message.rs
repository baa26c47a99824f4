//! What the threads tell each other.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::{Error, Result};
use perfpipe_table::RecordBatch;
use ratatui::crossterm::event::KeyEvent;

use crate::data::answer::Answer;
use crate::data::listing::ListedFunction;
use crate::data::query::Query;
use crate::data::zoom::Zoom;

/// For the thread that draws.
pub enum Message {
    /// The input has these columns. Nothing about its rows comes before this.
    Columns(Vec<String>),
    Answer(Box<Answer>),
    /// The result of the task with this number.
    Done(u64, Result<TaskResult>),
    Warning(String),
    /// The input failed. What came before is still there to be seen.
    Broken(Error),
    Fatal(Error),
    Panic(Box<dyn Any + Send>),
    Key(KeyEvent),
    Resize,
    Signal(i32),
}

pub enum TaskResult {
    Zoom(Zoom),
    Listing(Box<ListedFunction>),
}

/// For the thread that sums.
pub enum EngineMessage {
    Batch(RecordBatch, Instant),
    End { is_complete: bool },
    Query(Box<Query>),
}

/// Takes the input. None of its methods waits.
#[derive(Clone)]
pub struct Feed {
    pub(crate) screen: Sender<Message>,
    pub(crate) work: Sender<EngineMessage>,
}

// A send fails only when the screen has closed, and the process is about to end.
impl Feed {
    /// Comes before the first batch.
    pub fn open(&self, columns: &[String]) {
        drop(self.screen.send(Message::Columns(columns.to_vec())));
    }

    pub fn add(&self, batch: &RecordBatch) {
        drop(self.work.send(EngineMessage::Batch(batch.clone(), Instant::now())));
    }

    /// Shows a line under the table.
    pub fn warn(&self, text: String) {
        drop(self.screen.send(Message::Warning(text)));
    }
}

/// Runs `work` on a new thread. Its error or panic goes to the one that can restore the terminal.
pub fn spawn(
    name: &str,
    screen: &Sender<Message>,
    work: impl FnOnce(&Sender<Message>) -> Result<()> + Send + 'static,
) -> Result<()> {
    let screen = screen.clone();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        match catch_unwind(AssertUnwindSafe(|| work(&screen))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => drop(screen.send(Message::Fatal(error))),
            Err(panic) => drop(screen.send(Message::Panic(panic))),
        }
    })?;
    Ok(())
}
