//! The user frames of a sample that has a copy of its stack: first from the copy, then from the
//! kernel's chain, and last from the thread's previous sample.

use perfpipe_perf::generic::TRACEPOINT;
use perfpipe_perf::{Attr, Mode, Sample, prefetch};
use perfpipe_table::stack::{Quality, StackFault};
use perfpipe_unwind::{AddressKind, StackCopy, StepError, Unwinder};

use super::builder::{ChainRest, StackBuilder};
use super::caller::Caller;
use super::chain::UserChain;
use super::history::Stacks;
use super::walk::{Stop, Walk};
use crate::options::StackMethod;

/// The nanoseconds after which a thread may have been sampled on a CPU that another replay has.
const MAX_UNSEEN: u64 = 5_000_000;

/// How many bytes beyond a hole are read.
const BEYOND_HOLE: u64 = 8192;

impl StackBuilder<'_> {
    /// Appends the callers of the innermost user frame.
    pub(super) fn unwind(
        &mut self,
        attr: &Attr,
        sample: &Sample,
        method: StackMethod,
        start: Unwinder,
        chain: &ChainRest,
    ) -> Quality {
        let (is_auto, base) = (method == StackMethod::Auto, start.stack_pointer());
        let copy = sample.user.as_ref().map_or(&[][..], |state| state.stack);
        // Without this the unwinder would wait for one cache miss after another.
        prefetch(&copy[..copy.len().min(4096)]);
        let frame = self.resolver.frame(self.process, Mode::User, start.pc(), AddressKind::Exact);

        let Stacks { threads, callers, leaf, needs, sees_all_cpus, .. } = &mut *self.stacks;
        let (tid, now) = (sample.task.map_or(-1, |task| task.1), self.resolver.now);
        let thread = threads.entry(tid).or_default();
        let unseen = now.saturating_sub(std::mem::replace(&mut thread.time, now));
        if unseen > MAX_UNSEEN && !*sees_all_cpus {
            thread.previous.clear();
        }
        let addresses =
            if self.process.runtimes.need_every_step() { Default::default() } else { chain.user };
        let (resolver, process, stack) =
            (&mut *self.resolver, &mut *self.process, &mut *self.stack);
        let mut walk = Walk::new(resolver, process, (stack, callers), &thread.probed, frame);
        // A join needs to know where the frames are, so near the kernel's limit the copy is read.
        let prefers_chain = is_auto && chain.room > chain.user.len() / 4;
        let may_be_uprobe = attr.kind == TRACEPOINT && sample.mode == Mode::User;
        let user_chain = UserChain::new(addresses, &start, may_be_uprobe);
        let mut outcome = walk.unwind(start.clone(), user_chain, prefers_chain);

        if matches!(outcome, Err(Stop { error: StepError::Invalid, .. }))
            && walk.callers.is_empty()
            && walk.resolver.infer_rule(frame)
        {
            outcome = walk.unwind(start.clone(), user_chain, prefers_chain);
        }
        if let Err(Stop { error: StepError::Hole(address), .. }) = outcome
            && (walk.resolver.rules().is_listed(walk.frame)
                || walk.resolver.rules().is_inferred(walk.frame))
            && now >= thread.hole_read_at
        {
            read_past_hole(&mut walk, tid, (&start, frame), copy, address);
            thread.hole_read_at = walk.resolver.host.now();
        }
        *leaf = Some((base, walk.leaf_context));
        let in_copy = walk.position();
        if let Err(Stop { error, chain: Some(rest) }) = outcome
            && (is_auto || error != StepError::EndOfCopy)
            && walk.follow_chain(rest, false).is_ok()
        {
            outcome = Ok(());
        }
        let outermost = walk.callers[..in_copy.0].iter().rfind(|it| it.sp != Caller::UNPLACED);
        let reached = outermost.map_or(base, |it| it.sp);
        let (quality, needed) = match outcome.map_err(|stop| stop.error) {
            Ok(()) => {
                let fault = walk.has_skipped().then_some(StackFault::NoFramePointer);
                (Quality { truncated: false, fault }, reached.saturating_sub(base))
            }
            Err(StepError::EndOfCopy) => {
                (Quality::truncated_by(StackFault::CopySize), copy.len() as u64 + 1)
            }
            Err(_) => (Quality::truncated_by(StackFault::FailedStep), 0),
        };
        if !is_auto {
            return quality;
        }
        needs.push(needed.try_into().unwrap_or(u32::MAX));
        if thread.check.has_changed_unseen(now, if quality.truncated { reached } else { u64::MAX })
        {
            thread.previous.clear();
        }
        if !quality.truncated {
            thread.previous.replace(walk.callers);
        } else if quality.fault == Some(StackFault::CopySize)
            && let Some(outer) = thread.previous.join(&walk.callers[..in_copy.0])
            && thread.check.allows(&mut *walk.resolver.host, (tid, now), &start, outer)
        {
            walk.rewind(in_copy);
            outer.iter().rev().for_each(|&caller| walk.push(caller));
            return Quality::JOINED;
        }
        quality
    }
}

/// A sample cannot take a page fault, so its copy ends at a buffer that the program has never
/// touched. Reading that from outside maps the page of zeros there, as a read by the program would,
/// and later copies go on.
///
/// The stack may have changed since the sample, so of what is read only the frames that start the
/// thread are kept.
#[cold]
fn read_past_hole(walk: &mut Walk, tid: i32, start: (&Unwinder, u32), copy: &[u8], needed: u64) {
    let end = start.0.stack_pointer().wrapping_add(copy.len() as u64);
    let later = walk.resolver.host.read_memory(tid, end..needed.saturating_add(BEYOND_HOLE));
    let bytes = [copy, &later].concat();
    let unwinder = start.0.with_copy(StackCopy { bytes: &bytes, is_full: true });
    let chain = UserChain::new(Default::default(), &unwinder, false);
    let (resolver, process, frame) = (&mut *walk.resolver, &mut *walk.process, start.1);
    let (stack, callers) = (&mut Vec::new(), &mut Vec::new());
    let _ =
        Walk::new(resolver, process, (stack, callers), &[], frame).unwind(unwinder, chain, false);
}
