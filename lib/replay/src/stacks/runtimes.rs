//! Lets a process's language runtimes put their frames in place of the native ones.

use std::rc::Rc;

use perfpipe_perf::Mode;
use perfpipe_runtimes::{Frame, Function, NativeFrame, Sample, Stack};
use perfpipe_table::stack::{Quality, StackFault};

use super::builder::StackBuilder;
use super::caller::Caller;
use crate::frames::objects::ObjectRole;

impl StackBuilder<'_> {
    /// The leaf can change too.
    pub fn merge_runtimes(&mut self, sample: Sample, quality: Quality) -> Quality {
        let is_user = |&id: &u32| self.resolver.frames.get(id).0.mode == Mode::User;
        let Some(first) = self.stack.iter().position(is_user) else { return quality };
        let mut stack =
            Stack { frames: std::mem::take(&mut self.stacks.spare), quality, ..Stack::default() };
        // The callers that were unwound are the last frames.
        let callers = self.stacks.callers.iter().rev().map(|it| (it.sp, it.context));
        let mut unwound = callers.chain(self.stacks.leaf);
        stack.frames.extend(self.stack[first..].iter().rev().map(|&id| {
            let (region, offset) = self.resolver.frames.get(id);
            let is_file =
                |it: &u32| self.resolver.objects.list[*it as usize].role == ObjectRole::Plain;
            let (sp, context) = unwound.next().unwrap_or((Caller::UNPLACED, 0));
            let (object, sp) = (
                region.mapped.map(|it| it.object).filter(is_file),
                Some(sp).filter(|&it| it != Caller::UNPLACED),
            );
            Frame::Native(NativeFrame { id, object, offset, sp, context })
        }));
        stack.frames.reverse();
        self.process.runtimes.iter_mut().for_each(|runtime| runtime.merge(sample, &mut stack));
        if !stack.frames.is_empty() {
            self.stack.truncate(first);
        }
        let is_source = |frame: &Frame| matches!(frame, Frame::Source(_));
        let beyond = stack.frames.iter().rev().position(is_source).filter(|_| stack.reaches_entry);
        let entry =
            beyond.and_then(|beyond| match &stack.frames[stack.frames.len() - beyond - 1] {
                Frame::Source(frame) => Some((Rc::clone(&frame.function), beyond)),
                Frame::Native(_) => None,
            });
        self.stack.extend(stack.frames.drain(..).map(|frame| match frame {
            Frame::Native(native) => native.id,
            Frame::Source(source) => self.resolver.source_frame(self.process, &source),
        }));
        self.stacks.spare = stack.frames;
        match entry.map_or(stack.quality, |entry| self.reach_root(sample.tid, entry, stack.quality))
        {
            Quality { truncated: false, .. } if stack.is_read_late => {
                Quality { truncated: false, fault: Some(StackFault::ReadLate) }
            }
            quality => quality,
        }
    }

    /// Native frames can end early while a runtime's own go on. The few that started the runtime in
    /// this thread are then taken from its last complete stack, so that it has one tree and not two.
    /// `beyond` frames follow its outermost function.
    fn reach_root(
        &mut self,
        tid: i32,
        (function, beyond): (Rc<Function>, usize),
        quality: Quality,
    ) -> Quality {
        let (entry, end) =
            (&mut self.stacks.threads.entry(tid).or_default().entry, self.stack.len() - beyond);
        match entry {
            _ if !quality.truncated => {
                let mut frames = entry.take().map(|it| it.1).unwrap_or_default();
                self.stack[end..].clone_into(&mut frames);
                *entry = Some((function, frames));
                quality
            }
            Some((known, frames)) if Rc::ptr_eq(known, &function) => {
                self.stack.truncate(end);
                self.stack.extend_from_slice(frames);
                Quality { truncated: false, ..quality }
            }
            _ => quality,
        }
    }
}
