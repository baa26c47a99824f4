//! Joins the small batches of a slow source on their way into a file, which nobody is waiting for.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::Metadata;

use super::encoder::{Encoder, Ending};
use crate::coalesce::Coalescer;

/// What a `kill -9` can cost: rows wait for a twentieth of the time so far, and at most this long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const SHARE: u32 = 20;

pub(super) struct CoalescingEncoder {
    state: Arc<Mutex<State>>,
    /// Wakes the thread that writes rows when no batch follows them. Made when rows first wait.
    timer: Option<Sender<Instant>>,
    began: Instant,
}

struct State {
    encoder: Box<dyn Encoder>,
    waiting: Coalescer,
    /// That of the timer's last write.
    result: Result<()>,
}

impl State {
    fn flush(&mut self) -> Result<()> {
        std::mem::replace(&mut self.result, Ok(()))?;
        self.waiting.take()?.map_or(Ok(()), |batch| self.encoder.write(&batch))
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CoalescingEncoder {
    pub fn new(encoder: impl Encoder + 'static) -> Self {
        let state =
            State { encoder: Box::new(encoder), waiting: Coalescer::default(), result: Ok(()) };
        Self { state: Arc::new(Mutex::new(state)), timer: None, began: Instant::now() }
    }

    fn flush_at(&mut self, deadline: Instant) -> Result<()> {
        if self.timer.is_none() {
            let ((timer, deadlines), state) = (channel::<Instant>(), Arc::downgrade(&self.state));
            thread::Builder::new().name("flush".into()).spawn(move || {
                for deadline in deadlines {
                    thread::sleep(deadline.saturating_duration_since(Instant::now()));
                    let Some(state) = state.upgrade() else { return };
                    let mut state = lock(&state);
                    state.result = state.flush();
                }
            })?;
            self.timer = Some(timer);
        }
        Ok(self.timer.iter().try_for_each(|timer| timer.send(deadline))?)
    }
}

impl Encoder for CoalescingEncoder {
    fn set_metadata(&mut self, metadata: Metadata) {
        lock(&self.state).encoder.set_metadata(metadata);
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut state = lock(&self.state);
        std::mem::replace(&mut state.result, Ok(()))?;
        let was_empty = state.waiting.is_empty();
        if was_empty && batch.num_rows() == 0 {
            return state.encoder.write(batch);
        }
        let ready = state.waiting.push(batch.clone())?;
        ready.iter().try_for_each(|batch| state.encoder.write(batch))?;
        let starts_to_wait = (was_empty || !ready.is_empty()) && !state.waiting.is_empty();
        drop(state);
        if starts_to_wait {
            self.flush_at(Instant::now() + LONGEST_WAIT.min(self.began.elapsed() / SHARE))?;
        }
        Ok(())
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        let mut state = lock(&self.state);
        let flushed = state.flush();
        let finished =
            state.encoder.finish(if flushed.is_ok() { ending } else { Ending::Truncated });
        flushed.and(finished)
    }
}
