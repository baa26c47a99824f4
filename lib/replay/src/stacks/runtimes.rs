//! Lets a process's language runtimes put their frames in place of the native ones.

use perfpipe_perf::Mode;
use perfpipe_runtimes::{Frame, NativeFrame, Sample, Stack};
use perfpipe_table::stack::Quality;

use super::builder::StackBuilder;
use super::caller::Caller;
use crate::frames::objects::ObjectRole;

impl StackBuilder<'_> {
    /// The leaf can change too.
    pub fn merge_runtimes(&mut self, sample: Sample, quality: Quality) -> Quality {
        let is_user = |&id: &u32| self.resolver.frames.get(id).0.mode == Mode::User;
        let Some(first) = self.stack.iter().position(is_user) else { return quality };
        let mut stack = Stack { frames: std::mem::take(&mut self.stacks.spare), quality };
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
        self.stack.extend(stack.frames.drain(..).map(|frame| match frame {
            Frame::Native(native) => native.id,
            Frame::Source(source) => self.resolver.source_frame(self.process, &source),
        }));
        self.stacks.spare = stack.frames;
        stack.quality
    }
}
