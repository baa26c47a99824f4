//! Defers live samples in code that a jitdump does not list yet.
//!
//! V8 writes its dump through a buffer of megabytes, so the function that it compiled last, which
//! is usually the hottest, may be listed only when the process ends.

use foldhash::HashMap;
use perfpipe_table::stack::Quality;

use super::row::{OptionalValues, Row};
use super::row_buffer::RowBuffer;
use crate::frames::resolver::Resolver;
use crate::id_ref::IdRef;
use crate::processes::Processes;

/// Beyond these a process's rows go without names, and `psym` tries the dump again.
const MAX_DELAY: u64 = 30_000_000_000;
const MAX_ROWS: usize = 1 << 18;

#[derive(Default)]
/// A queue for each process.
pub(super) struct DeferredSamples(HashMap<i32, Queue>);

#[derive(Default)]
struct Queue {
    rows: Vec<Entry>,
    frames: Vec<u32>,
}

struct Entry {
    row: Row,
    quality: Quality,
    optional: OptionalValues,
    time: u64,
    /// Where its stack ends in the queue's frames.
    end: usize,
}

impl DeferredSamples {
    pub fn push(
        &mut self,
        row: Row,
        stack: &[u32],
        quality: Quality,
        optional: &OptionalValues,
        time: u64,
    ) {
        let queue = self.0.entry(row.task.map_or(-1, |task| task.0)).or_default();
        queue.frames.extend(stack);
        let (optional, end) = (optional.clone(), queue.frames.len());
        queue.rows.push(Entry { row, quality, optional, time, end });
    }

    /// Names and releases the rows of each process whose dump has grown, or that has waited too
    /// long by the time `now`.
    pub fn release(
        &mut self,
        now: u64,
        processes: &mut Processes,
        resolver: &mut Resolver,
        out: &mut RowBuffer,
    ) {
        self.0.retain(|&pid, queue| {
            let mut process = processes.find(pid).filter(|process| process.jit.is_some());
            let is_over =
                now.saturating_sub(queue.rows[0].time) > MAX_DELAY || queue.rows.len() > MAX_ROWS;
            if !process.as_mut().is_none_or(|it| resolver.refresh_jit(it)) && !is_over {
                return true;
            }
            let mut start = 0;
            for Entry { row, quality, optional, time, end } in &mut queue.rows {
                let stack = &mut queue.frames[std::mem::replace(&mut start, *end)..*end];
                if let Some(process) = &mut process {
                    let frames = stack.iter_mut().chain([&mut row.leaf]).chain(optional.frames());
                    frames
                        .for_each(|frame| *frame = resolver.name_deferred(*frame, process, *time));
                }
                out.push(row, Some(stack), *quality, optional);
            }
            false
        });
    }

    pub fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        for Queue { rows, frames } in self.0.values_mut() {
            frames.iter_mut().for_each(|frame| visit(IdRef::Frame(frame)));
            for Entry { row, optional, .. } in rows {
                visit(IdRef::Frame(&mut row.leaf));
                visit(IdRef::Name(&mut row.comm));
                optional.visit(visit);
            }
        }
    }
}
