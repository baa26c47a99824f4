//! Puts Python frames in place of the native ones that ran them.

use std::rc::Rc;

use super::roles::{Role, Roles};
use super::stack::{PythonFrame, PythonStack};
use crate::frame::{Frame, Function, SourceFrame};
use crate::runtime::Stack;

/// The native frames of a sample, as the interpreter sees them.
#[derive(Default)]
pub struct NativeStack {
    /// For each frame. `None` outside the interpreter's object.
    roles: Vec<Option<Role>>,
    /// The index and the stack pointer of each activation, innermost first.
    pub activations: Vec<(usize, Option<u64>)>,
    pub is_complete: bool,
    /// The room that the next merge writes to.
    spare: Vec<Frame>,
}

impl NativeStack {
    pub fn read(&mut self, stack: &Stack, object: u32, roles: &Roles) {
        self.roles.clear();
        self.activations.clear();
        self.is_complete = !stack.quality.truncated;
        for (index, frame) in stack.frames.iter().enumerate() {
            let native = frame.native();
            let mut role =
                native.filter(|it| it.object == Some(object)).map(|it| roles.at(it.offset));
            if role == Some(Role::Eval) {
                self.activations.push((index, native.and_then(|it| it.sp)));
            } else if self.roles.last() == Some(&Some(Role::Eval))
                && native.is_some_and(|it| it.object.is_none())
            {
                // The trampoline of `-X perf`, which would name the function a second time.
                role = Some(Role::Dispatch);
            }
            self.roles.push(role);
        }
    }

    /// Whether the innermost activation has yet to link its frames, or has unlinked them already.
    pub fn has_extra_activation(&self, python: &PythonStack) -> bool {
        match (python.anchor, self.activations.get(1)) {
            (Some(anchor), Some(&(_, Some(second)))) => anchor >= second,
            _ => {
                self.is_complete
                    && !python.is_truncated
                    && self.activations.len() == python.activations + 1
            }
        }
    }

    /// `skipped` activations come before that of the first frame. Frames whose activations lie beyond
    /// the end of a truncated stack are appended.
    pub fn merge(
        &mut self,
        stack: &mut Stack,
        python: &[PythonFrame],
        skipped: usize,
        unknown: &Rc<Function>,
    ) {
        let (Some(first), Some(last)) = (python.first(), python.last()) else { return };
        let position =
            |frame: &PythonFrame| self.activations.get(frame.activation + skipped).map(|it| it.0);
        let (innermost, outermost) = (position(first), position(last));
        if innermost.is_none() && self.is_complete {
            return;
        }
        let source = |frame: &PythonFrame| match &frame.code {
            Some(code) if code.is_trampoline() => None,
            Some(code) => Some(Frame::Source(code.frame(frame.offset))),
            None => Some(Frame::Source(SourceFrame::new(Rc::clone(unknown), None))),
        };
        let (mut rest, merged) = (python, &mut self.spare);
        for (index, (frame, role)) in stack.frames.drain(..).zip(&self.roles).enumerate() {
            let is_within = outermost.is_none_or(|it| index <= it);
            let count = rest.iter().take_while(|it| position(it) == Some(index)).count();
            merged.extend(rest[..count].iter().filter_map(source));
            rest = &rest[count..];
            let gives_way = match role {
                Some(Role::Eval) => count > 0 || is_within,
                Some(Role::Dispatch) => true,
                // Between two Python frames nearly all of these are dispatch too.
                Some(Role::Unnamed) => is_within && innermost.is_some_and(|it| index > it),
                Some(Role::Work) | None => false,
            };
            merged.extend((!gives_way).then_some(frame));
        }
        merged.extend(rest.iter().filter(|_| !self.is_complete).filter_map(source));
        std::mem::swap(&mut stack.frames, merged);
    }
}
