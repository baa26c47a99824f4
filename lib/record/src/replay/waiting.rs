//! Holds back live samples in code that a jitdump does not list yet.
//!
//! V8 writes its dump through a buffer of megabytes, so the function that it compiled last, which
//! is usually the hottest, may be listed only when the process ends.

use foldhash::HashMap;
use perfpipe_table::stack::Quality;

use super::resolve::Resolver;
use super::rows::{Row, Rows};
use super::tasks::Tasks;

/// Beyond these a process's rows go without names, and `psym` tries the dump again.
const LONGEST: u64 = 30_000_000_000;
const MOST_ROWS: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Waiting(HashMap<i32, Held>);

#[derive(Default)]
struct Held {
    /// Each with its time, and the end of its stack in `frames`.
    rows: Vec<(Row, Quality, u64, usize)>,
    frames: Vec<u32>,
}

impl Waiting {
    pub fn hold(&mut self, pid: i32, row: Row, stack: &[u32], quality: Quality, time: u64) {
        let held = self.0.entry(pid).or_default();
        held.frames.extend(stack);
        held.rows.push((row, quality, time, held.frames.len()));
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
        self.0.retain(|&pid, held| {
            let mut process = tasks.find(pid).filter(|process| process.jit.is_some());
            let is_over =
                now.saturating_sub(held.rows[0].2) > LONGEST || held.rows.len() > MOST_ROWS;
            if !process.as_mut().is_none_or(|it| resolver.refresh_jit(it)) && !is_over {
                return true;
            }
            let (jit, mut start) = (process.and_then(|it| it.jit.as_deref()), 0);
            for (row, quality, time, end) in &mut held.rows {
                let stack = &mut held.frames[std::mem::replace(&mut start, *end)..*end];
                if let Some(jit) = jit {
                    let frames = stack.iter_mut().chain([&mut row.leaf]);
                    frames.for_each(|frame| *frame = resolver.name_late(*frame, jit, *time));
                }
                out.push(row, Some(stack), *quality);
            }
            false
        });
    }
}
