//! The bounded queue between two stages of one process.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use perfpipe_table::RecordBatch;

use crate::context::Context;

/// Enough that neither stage waits for each batch of the other.
const BATCHES: usize = 2;

/// The stage at the other end has gone. Its own outcome says why.
#[derive(Debug, thiserror::Error)]
#[error("a neighbouring stage has ended")]
pub struct Disconnected;

/// What a table has besides the columns that its batches carry.
#[derive(Clone, Default)]
pub struct Header {
    /// The names of all its columns, needed or not.
    pub columns: Vec<String>,
    /// An input that has no weights, and a column of it that may hold them under another name.
    pub unnamed_weights: Option<(String, String)>,
}

/// A queue that ends without `End` held a truncated table.
pub enum Message {
    Header(Header),
    Batch(RecordBatch),
    End,
}

#[derive(Clone)]
pub struct QueueWriter {
    messages: Sender<Message>,
    opened: Receiver<()>,
    closed: Receiver<Infallible>,
    has_ended: Arc<AtomicBool>,
}

/// Dropping it closes the queue, even while a thread of the stage still holds the reading end. If
/// the table has not ended by then, the pipeline is cancelled.
pub struct QueueGuard {
    _closer: Sender<Infallible>,
    has_ended: Arc<AtomicBool>,
    context: Context,
}

impl Drop for QueueGuard {
    fn drop(&mut self) {
        if !self.has_ended.load(Ordering::Relaxed) {
            self.context.cancel();
        }
    }
}

pub fn queue(context: &Context) -> (QueueWriter, QueueReader, QueueGuard) {
    let ((messages, receiver), (closer, closed)) = (bounded(BATCHES), bounded(0));
    let has_ended = Arc::new(AtomicBool::new(false));
    let guard =
        QueueGuard { _closer: closer, has_ended: has_ended.clone(), context: context.clone() };
    let (opener, opened) = bounded(1);
    (QueueWriter { messages, opened, closed, has_ended }, QueueReader { receiver, opener }, guard)
}

pub struct QueueReader {
    receiver: Receiver<Message>,
    opener: Sender<()>,
}

impl QueueReader {
    pub fn open(&self) -> Receiver<Message> {
        let _ = self.opener.try_send(());
        self.receiver.clone()
    }
}

impl QueueWriter {
    /// Waits until the next stage is ready to read. So a command is not even started if the
    /// pipeline's output cannot be written.
    pub fn open(&self) -> Result<(), Disconnected> {
        self.opened.recv().map_err(|_| Disconnected)
    }

    pub fn end(self) -> Result<(), Disconnected> {
        self.has_ended.store(true, Ordering::Relaxed);
        self.send(Message::End)
    }

    pub fn send(&self, message: Message) -> Result<(), Disconnected> {
        select_biased! {
            recv(self.closed) -> _ => Err(Disconnected),
            send(self.messages, message) -> sent => sent.map_err(|_| Disconnected),
        }
    }
}
