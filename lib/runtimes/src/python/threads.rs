//! Copies a thread's frames from outside, while it runs. `program.rs` does the same with BPF.

use super::layout::Layout;
use super::raw::{CODE_MASK, Header, MAX_FRAMES, MAX_THREADS, RawFrame, fingerprint};
use crate::memory::{Fields, Memory};

const PAGE: u64 = 4096;

pub struct ThreadReader<'a> {
    pub memory: &'a Memory,
    pub layout: &'a Layout,
    /// The address of `_PyRuntime`.
    pub runtime: u64,
}

impl ThreadReader<'_> {
    /// `state` is the thread state that served last time, and gets the one that does now.
    pub fn read(&self, own_id: i32, state: &mut u64) -> Option<(Header, Vec<RawFrame>)> {
        let (cframe, frame) = self.current_frame(*state, own_id).or_else(|| {
            let (found, current) = self.search(own_id)?;
            *state = found;
            Some(current)
        })?;
        let (mut frames, unread) = self.frames(frame)?;
        // Only now, so that the frames themselves are read as close together as can be.
        let mut last = (0, 0);
        for frame in &mut frames {
            if last.0 != frame.code {
                let words = self.memory.bytes(frame.code.wrapping_add(self.layout.identity()), 32);
                last = (frame.code, words.map_or(0, |it| fingerprint(&it.0)));
            }
            frame.fingerprint = last.1;
        }
        Some((Header { runtime: self.runtime, cframe, unread }, frames))
    }

    fn search(&self, own_id: i32) -> Option<(u64, (u64, u64))> {
        let Self { memory, layout, runtime } = *self;
        let (mut interpreter, mut state) = (memory.u64(runtime, layout.interpreters)?, 0);
        for _ in 0..MAX_THREADS {
            if state == 0 {
                state = memory.u64(interpreter, layout.threads)?;
                interpreter = memory.u64(interpreter, layout.next_interpreter)?;
            } else if let Some(current) = self.current_frame(state, own_id) {
                return Some((state, current));
            } else {
                state = memory.u64(state, layout.next_thread)?;
            }
        }
        None
    }

    /// The `_PyCFrame` and the frame of a state, if that is this thread's and runs anything.
    fn current_frame(&self, state: u64, own_id: i32) -> Option<(u64, u64)> {
        let Self { memory, layout, .. } = *self;
        let field = memory.u64(state, layout.thread_id.field)?;
        let id = layout.thread_id.in_pthread.map_or(Some(field as u32), |it| memory.u32(field, it));
        id.filter(|&id| id as i32 == own_id)?;
        let cframe = layout.cframe.map_or(Some(0), |offset| memory.u64(state, offset))?;
        let frame = memory.u64(if cframe == 0 { state } else { cframe }, layout.current_frame)?;
        (frame != 0).then_some((cframe, frame))
    }

    /// The frames from this one outwards, and the first that there was no room for.
    fn frames(&self, mut address: u64) -> Option<(Vec<RawFrame>, u64)> {
        let Self { memory, layout, .. } = *self;
        let (mut frames, mut start, mut copy) = (Vec::new(), 0, Fields(Vec::new()));
        while address != 0 && frames.len() < MAX_FRAMES {
            let end = address.checked_add(layout.frame_size())?;
            if address < start || end > start + copy.0.len() as u64 {
                // From 3.11 on its callers mostly lie just below it, and come with the same read.
                start = if layout.minor < 11 { address } else { address / PAGE * PAGE };
                copy = memory.bytes(start, end - start)?;
            }
            let field = |offset, size| copy.number(address - start + offset, size);
            frames.push(RawFrame {
                address,
                code: field(layout.code, 8)? & CODE_MASK as u64,
                instruction: field(layout.instruction, layout.instruction_size().into())?,
                fingerprint: 0,
                marker: layout.marker.map_or(Some(0), |offset| field(offset, 1))? as u8,
            });
            address = field(layout.previous, 8)?;
        }
        Some((frames, address))
    }
}
