//! A thread's Python frames, with their code.
//!
//! An activation is one call of `_PyEval_EvalFrameDefault`. Before 3.11 each runs one frame. Since
//! then it also runs those that Python calls without C in between.

use std::rc::Rc;

use super::code::{Code, Codes};
use super::layout::Layout;
use super::raw::{Header, RawFrame};
use crate::memory::Memory;

#[derive(Clone)]
pub struct PythonFrame {
    pub address: u64,
    /// `None` if it was freed before it could be read.
    pub code: Option<Rc<Code>>,
    /// That of its instruction in the bytecode.
    pub offset: Option<u32>,
    /// Which activation runs it, counted from the innermost.
    pub activation: usize,
}

impl PythonFrame {
    /// Whether it runs the bytecode of that code. Before 3.11, functions that compile alike share it.
    pub fn runs(&self, code: &Code) -> bool {
        self.code.as_ref().is_some_and(|own| own.start == code.start)
    }
}

#[derive(Clone, Default)]
pub struct PythonStack {
    /// Innermost first.
    pub frames: Vec<PythonFrame>,
    pub activations: usize,
    /// An address within the native frame of the innermost activation, from 3.11 on.
    pub anchor: Option<u64>,
    /// Whether there are more frames.
    pub is_truncated: bool,
    /// Whether a frame lacks its code, or is not at one of its instructions.
    pub is_damaged: bool,
}

impl PythonStack {
    pub fn new(
        (memory, layout, codes): (&Memory, &Layout, &mut Codes),
        header: Header,
        raw: impl IntoIterator<Item = RawFrame>,
        now: u64,
    ) -> Self {
        /// From 3.12 on, an activation first pushes a frame that has this owner and runs nothing.
        const FIRST_OWNER_IN_C: u8 = 3;
        let anchor = Some(header.cframe).filter(|&it| it != 0 && layout.minor == 11);
        let mut stack = Self { anchor, is_truncated: header.unread != 0, ..Self::default() };
        for frame in raw {
            if layout.minor >= 12 && frame.marker >= FIRST_OWNER_IN_C {
                stack.anchor.get_or_insert(frame.address);
                stack.activations += 1;
                continue;
            }
            let code = codes.of(memory, layout, &frame, now);
            let offset = code.as_ref().and_then(|code| codes.offset(memory, layout, &frame, code));
            stack.is_damaged |= offset.is_none();
            let (address, offset, activation) =
                (frame.address, offset.flatten(), stack.activations);
            stack.frames.push(PythonFrame { address, code, offset, activation });
            stack.activations +=
                usize::from(layout.minor < 11 || layout.minor == 11 && frame.marker != 0);
        }
        // This leaves out the frame with which 3.15 starts every thread.
        stack.activations = stack.frames.last().map_or(0, |it| it.activation + 1);
        stack
    }
}
