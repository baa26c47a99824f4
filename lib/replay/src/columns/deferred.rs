//! Holds back live samples in code that a jitdump does not list yet.
//!
//! V8 writes its dump through a buffer of megabytes, so the function that it compiled last, which
//! is usually the hottest, may be listed only when the process ends.

use foldhash::HashMap;
use perfpipe_table::stack::Quality;

use super::optional_values::Further;
use super::rows::{Row, Rows};
use crate::frames::resolver::Resolver;
use crate::processes::Tasks;
use crate::sweep::Reference;

/// Beyond these a process's rows go without names, and `psym` tries the dump again.
const LONGEST: u64 = 30_000_000_000;
const MOST_ROWS: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Held(HashMap<i32, Queue>);

#[derive(Default)]
struct Queue {
    rows: Vec<Entry>,
    frames: Vec<u32>,
}

struct Entry {
    row: Row,
    quality: Quality,
    further: Further,
    time: u64,
    /// Where its stack ends in the queue's frames.
    end: usize,
}

impl Held {
    pub fn hold(
        &mut self,
        row: Row,
        stack: &[u32],
        quality: Quality,
        further: &Further,
        time: u64,
    ) {
        let queue = self.0.entry(row.task.map_or(-1, |task| task.0)).or_default();
        queue.frames.extend(stack);
        let (further, end) = (further.clone(), queue.frames.len());
        queue.rows.push(Entry { row, quality, further, time, end });
    }

    /// Names and gives up the rows of each process whose dump has grown, or that has waited too
    /// long by the time `now`.
    pub fn release(
        &mut self,
        now: u64,
        tasks: &mut Tasks,
        resolver: &mut Resolver,
        out: &mut Rows,
    ) {
        self.0.retain(|&pid, queue| {
            let mut process = tasks.find(pid).filter(|process| process.jit.is_some());
            let is_over =
                now.saturating_sub(queue.rows[0].time) > LONGEST || queue.rows.len() > MOST_ROWS;
            if !process.as_mut().is_none_or(|it| resolver.refresh_jit(it)) && !is_over {
                return true;
            }
            let (mut jit, mut start) = (process.and_then(|it| it.jit.as_deref_mut()), 0);
            for Entry { row, quality, further, time, end } in &mut queue.rows {
                let stack = &mut queue.frames[std::mem::replace(&mut start, *end)..*end];
                if let Some(jit) = &mut jit {
                    let frames = stack.iter_mut().chain([&mut row.leaf]).chain(further.frames());
                    frames.for_each(|frame| *frame = resolver.name_late(*frame, jit, *time));
                }
                out.push(row, Some(stack), *quality, further);
            }
            false
        });
    }

    pub fn visit(&mut self, visit: &mut impl FnMut(Reference)) {
        for Queue { rows, frames } in self.0.values_mut() {
            frames.iter_mut().for_each(|frame| visit(Reference::Frame(frame)));
            for Entry { row, further, .. } in rows {
                visit(Reference::Frame(&mut row.leaf));
                visit(Reference::Name(&mut row.comm));
                further.visit(visit);
            }
        }
    }
}
