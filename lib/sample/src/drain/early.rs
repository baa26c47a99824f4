//! Empties the rings while counters are being opened. For hundreds of threads that takes longer
//! than a ring holds, and the first counters are running already.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Result, anyhow};
use perfpipe_perf::{Attr, Event, Events, append_trimmed};

use super::{TICK, wait_for_records};
use crate::backlog::QUEUE_BYTES;
use crate::rings::Ring;

/// Runs `open`, which announces each counter to its argument. The records go to [`Ring::early`].
pub(crate) fn while_opening<T>(
    rings: &mut [Ring],
    open: impl FnOnce(&dyn Fn(u64, Attr)) -> Result<T>,
) -> Result<T> {
    let (events, (over, opening)) = (Mutex::new(Events::default()), io::pipe()?);
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("drain".into());
        let drain = thread.spawn_scoped(scope, || keep_records(rings, &events, &over))?;
        let opened = open(&|id, attr| {
            let mut events = events.lock().unwrap_or_else(PoisonError::into_inner);
            events.add(Event { attr, ..Event::default() }, [id]);
        });
        drop(opening);
        drain.join().map_err(|_| anyhow!("a sampling thread failed"))?.and(opened)
    })
}

/// Past half of the backlog's bound it stops, and the kernel counts what is lost.
fn keep_records(rings: &mut [Ring], events: &Mutex<Events>, over: &PipeReader) -> Result<()> {
    while rings.iter().map(|ring| ring.early.len()).sum::<usize>() < QUEUE_BYTES / 2
        && !wait_for_records(rings, TICK, Some(over.as_fd()))?
    {
        let events = events.lock().unwrap_or_else(PoisonError::into_inner);
        for ring in &mut *rings {
            let mut early = std::mem::take(&mut ring.early);
            ring.empty(|header, record, _| append_trimmed(&events, header, record, &mut early));
            ring.early = early;
        }
    }
    Ok(())
}
