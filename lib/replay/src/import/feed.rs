//! Hands a recording's records to the replay, and the full batches to the next stage.

use std::time::Instant;

use anyhow::Result;
use arrow_array::RecordBatch;
use perfpipe_perf::sample_type::READ;
use perfpipe_perf::{Events, Round};

use super::deferred_chains::DeferredChains;
use super::off_cpu;
use crate::host::Host;
use crate::options::Options;
use crate::replay::Replay;
use crate::samples::AmendedSample;

pub(super) struct Feed<'a> {
    pub replay: Replay,
    emit: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    /// When the last batch was emitted.
    pub flushed: Instant,
    /// `None` unless chains are deferred, and wanted.
    chains: Option<DeferredChains>,
    joined_chain: Vec<[u8; 8]>,
}

impl<'a> Feed<'a> {
    pub fn new(
        host: Box<dyn Host>,
        events: &Events,
        options: Options,
        emit: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Self {
        let mut attrs = events.list.iter().map(|event| &event.attr);
        let defers = options.stacks && attrs.clone().any(|attr| attr.defer_callchain);
        // Waits, and the counts of `:S`, are differences between one record and the next.
        let keeps_order =
            options.waiting.is_some() || options.latency || attrs.any(|attr| attr.has(READ));
        Self {
            replay: Replay::new(host, events, options),
            emit,
            flushed: Instant::now(),
            chains: defers.then(|| DeferredChains::new(keeps_order)),
            joined_chain: Vec::new(),
        }
    }

    pub fn apply_round(&mut self, round: &mut Round) -> Result<()> {
        let events = round.events;
        let is_ordinary = self.chains.is_none() && !events.has_off_cpu();
        while let Some(record) = round.next_record() {
            if is_ordinary {
                self.replay.apply(events, record);
            } else {
                self.hold_or_apply(events, record)?;
            }
            self.flush_if_full(events)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn hold_or_apply(&mut self, events: &Events, record: &[u8]) -> Result<()> {
        let is_held = self.chains.as_mut().is_some_and(|chains| chains.hold(events, record));
        if is_held {
            self.replay
                .note_time(AmendedSample::read(events, record).and_then(|it| it.sample.time));
        }
        // The samples that an exit or an exec releases come before it.
        self.release(events, false)?;
        if !is_held {
            self.apply(events, record);
        }
        Ok(())
    }

    /// Applies the held records that need wait no longer.
    pub fn release(&mut self, events: &Events, is_end: bool) -> Result<()> {
        while let Some(held) = self.chains.as_mut().and_then(|chains| chains.pop(is_end)) {
            match held.joined(events, &mut self.joined_chain) {
                None => self.apply(events, &held.bytes),
                sample => self.replay.apply_amended(events, sample),
            }
            self.flush_if_full(events)?;
        }
        Ok(())
    }

    fn apply(&mut self, events: &Events, record: &[u8]) {
        if off_cpu::is_wait(events, record) {
            let wait = off_cpu::read_wait(&mut self.replay, events, record);
            self.replay.apply_amended(events, wait);
        } else {
            self.replay.apply(events, record);
        }
    }

    #[inline]
    fn flush_if_full(&mut self, events: &Events) -> Result<()> {
        if self.replay.is_full() { self.flush(events) } else { Ok(()) }
    }

    pub fn flush(&mut self, events: &Events) -> Result<()> {
        (self.emit)(self.replay.take_batch(events))?;
        self.flushed = Instant::now();
        Ok(())
    }
}
