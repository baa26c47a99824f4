//! Builds a sample's stack from the kernel's call chain, the branch records or a copy of the stack.

use perfpipe_perf::generic::TRACEPOINT;
use perfpipe_perf::{Attr, Mode, Sample, UserState, Words, prefetch};
use perfpipe_table::stack::{Quality, StackFault};
use perfpipe_unwind::{
    AddressKind, Arch, FramePointerUse, FrameRules, StackCopy, Step, StepError, Unwinder,
};

use super::chain::UserChain;
use super::walk::{Stop, Walk};
use super::{Caller, StackMethod, Stacks, ThreadHistory};
use crate::frames::resolver::Resolver;
use crate::processes::task::Process;

/// The kernel's `perf_event_max_stack` unless someone changes it.
const DEFAULT_MAX_STACK: u16 = 127;

/// The nanoseconds after which a thread may have been sampled on a CPU that another replay has.
const MAX_UNSEEN: u64 = 5_000_000;

/// Values from here up are not addresses: they say whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;

pub(crate) struct StackBuilder<'a> {
    pub resolver: &'a mut Resolver,
    pub process: &'a mut Process,
    pub stacks: &'a mut Stacks,
    /// The frames, leaf first. It starts with the leaf.
    pub stack: &'a mut Vec<u32>,
}

/// What is left of the kernel's chain once the kernel's own frames are on the stack.
struct ChainRest<'a> {
    /// The user addresses, from the leaf on.
    user: Words<'a>,
    /// How many more addresses it had room for.
    room: usize,
}

impl StackBuilder<'_> {
    pub fn build(mut self, event: usize, attr: &Attr, sample: &Sample) -> Quality {
        let Some(chain) = self.add_kernel_frames(attr, sample) else {
            return Quality::truncated_by(StackFault::FailedStep);
        };
        let own = if attr.exclude_callchain_user {
            StackMethod::Dwarf
        } else {
            StackMethod::FramePointers
        };
        let method = self.stacks.methods.get(event).copied().unwrap_or(own);
        let state = sample.user.as_ref();
        let unwinder = state.and_then(|state| new_unwinder(self.stacks.arch?, attr, state));
        let quality = match unwinder {
            _ if attr.has_branch_call_stack() => return self.follow_branches(sample, chain.user),
            Some(unwinder) if method != StackMethod::FramePointers => {
                return self.unwind(attr, sample, method, unwinder, &chain);
            }
            // There is a user stack, on a processor that nothing here can unwind.
            None if attr.exclude_callchain_user && state.is_some() => {
                Quality::truncated_by(StackFault::FailedStep)
            }
            _ if attr.exclude_callchain_user => Quality::COMPLETE,
            _ => match self.add_user_leaf(sample, chain.user.get(0)) {
                Some(leaf) => {
                    self.resolver.callers(self.process, Mode::User, chain.user.skip(1), self.stack);
                    self.check_chain(attr, unwinder, leaf)
                }
                None => Quality::COMPLETE,
            },
        };
        let is_full = chain.room == 0 && !quality.truncated;
        if is_full { Quality::truncated_by(StackFault::DepthLimit) } else { quality }
    }

    fn frame(&mut self, address: u64, kind: AddressKind) -> u32 {
        self.resolver.frame(self.process, Mode::User, address, kind)
    }

    fn rules(&self) -> &FrameRules {
        self.resolver.rules()
    }

    /// Appends the chain up to its user part. `None` if that comes later, in a record of its own.
    fn add_kernel_frames<'a>(&mut self, attr: &Attr, sample: &Sample<'a>) -> Option<ChainRest<'a>> {
        let (mut mode, mut chain, mut depth) = (sample.mode, sample.chain, 0);
        let mut user = Words::default();
        while let Some(address) = chain.get(0) {
            if address >= FIRST_MARKER {
                mode = match address as i64 {
                    -32 => Mode::Hypervisor,
                    -128 => Mode::Kernel,
                    -512 => Mode::User,
                    -2048 | -2176 => Mode::Guest,
                    -2560 => Mode::GuestUser,
                    _ => return None,
                };
                chain = chain.skip(1);
                continue;
            }
            let part = chain.take(chain.iter().take_while(|&it| it < FIRST_MARKER).count());
            if mode == Mode::User {
                user = part;
            } else {
                // The chain's own first address is the leaf again, or less precise than the leaf.
                if depth > 0 || mode != sample.mode {
                    let exact = AddressKind::Exact;
                    self.stack.push(self.resolver.frame(self.process, mode, address, exact));
                }
                self.resolver.callers(self.process, mode, part.skip(1), self.stack);
            }
            (chain, depth) = (chain.skip(part.len()), depth + part.len());
        }
        let limit =
            if attr.sample_max_stack == 0 { DEFAULT_MAX_STACK } else { attr.sample_max_stack };
        Some(ChainRest { user, room: usize::from(limit).wrapping_sub(depth) })
    }

    /// Gives the position of the innermost user frame, which in a sample of the kernel is added.
    fn add_user_leaf(&mut self, sample: &Sample, address: Option<u64>) -> Option<usize> {
        if sample.mode == Mode::User {
            self.stack.truncate(1);
        } else {
            let frame = self.frame(address?, AddressKind::Exact);
            self.stack.push(frame);
        }
        Some(self.stack.len() - 1)
    }

    /// Repairs a chain that the kernel made by following frame pointers, and tells whether it is
    /// complete.
    fn check_chain(&mut self, attr: &Attr, unwinder: Option<Unwinder>, user: usize) -> Quality {
        let leaf = self.stack[user];
        let mut recovered = false;
        // The frame pointer still belongs to the caller of a leaf that set up no frame, so the
        // kernel went straight to the caller's caller.
        let has_no_frame = matches!(
            self.rules().frame_pointer_use(leaf),
            FramePointerUse::NoFrame | FramePointerUse::CallersFrame
        );
        if let Some(mut unwinder) = unwinder.filter(|_| has_no_frame) {
            let followed = unwinder.frame_pointer();
            if let Step::Caller(address, AddressKind::Return) = unwinder.step(self.rules(), leaf) {
                let caller = self.frame(address, AddressKind::Return);
                // Newer kernels do the same for a uprobe at the start of a function.
                let is_uprobe = attr.kind == TRACEPOINT && user == 0;
                if !is_uprobe || self.stack.get(1) != Some(&caller) {
                    self.stack.insert(user + 1, caller);
                }
                recovered = true;
                if unwinder.frame_pointer() != followed {
                    // The leaf used that register for something else, which the kernel followed.
                    self.stack.truncate(user + 2);
                    return Quality::truncated_by(StackFault::NoFramePointer);
                }
            }
        }
        // A leaf needs no frame of its own, unless it is all there is.
        let first_checked = usize::from(!recovered);
        let frame_pointer_uses =
            self.stack[user..].iter().map(|&frame| self.rules().frame_pointer_use(frame));
        let (mut run, mut skipped, mut mapped) = (0, false, 0);
        for (index, frame_pointer_use) in
            frame_pointer_uses.enumerate().skip_while(|it| it.1 != FramePointerUse::NoFrame)
        {
            match frame_pointer_use {
                FramePointerUse::Unmapped => continue,
                FramePointerUse::NoFrame => run += usize::from(index >= first_checked),
                FramePointerUse::OwnFrame => {
                    skipped |= std::mem::take(&mut run) > usize::from(recovered && index == 1)
                }
                _ => run = 0,
            }
            mapped += 1;
        }
        // One last function without a frame pointer is the C library's, which called `main`.
        if run >= 2
            || mapped == 1 && self.rules().frame_pointer_use(leaf) == FramePointerUse::NoFrame
        {
            Quality::truncated_by(StackFault::NoFramePointer)
        } else {
            Quality { truncated: false, fault: skipped.then_some(StackFault::NoFramePointer) }
        }
    }

    /// Appends the user frames, stepping through the copy of the stack.
    fn unwind(
        &mut self,
        attr: &Attr,
        sample: &Sample,
        method: StackMethod,
        mut unwinder: Unwinder,
        chain: &ChainRest,
    ) -> Quality {
        let (is_auto, base) = (method == StackMethod::Auto, unwinder.stack_pointer());
        let copy = sample.user.as_ref().map_or(&[][..], |state| state.stack);
        // Without this the unwinder would wait for one cache miss after another.
        prefetch(&copy[..copy.len().min(4096)]);
        self.add_user_leaf(sample, Some(unwinder.pc()));
        // A precise event's address can differ from the one that these registers belong to.
        let frame = self.frame(unwinder.pc(), AddressKind::Exact);

        let Stacks { threads, callers, needs, sees_all_cpus, .. } = &mut *self.stacks;
        let (tid, now) = (sample.task.map_or(-1, |task| task.1), self.resolver.now);
        let mut unkept = ThreadHistory::default();
        let thread = if is_auto {
            threads.entry(tid).or_default()
        } else {
            threads.get_mut(&tid).unwrap_or(&mut unkept)
        };
        if now.saturating_sub(std::mem::replace(&mut thread.time, now)) > MAX_UNSEEN
            && !*sees_all_cpus
        {
            thread.previous.clear();
        }
        callers.clear();
        let (resolver, process, stack) =
            (&mut *self.resolver, &mut *self.process, &mut *self.stack);
        let mut walk = Walk { resolver, process, stack, callers, probed: &thread.probed, frame };
        // A join needs to know where the frames are, so near the kernel's limit the copy is read.
        let prefers_chain = is_auto && chain.room > chain.user.len() / 4;
        let may_be_uprobe = attr.kind == TRACEPOINT && sample.mode == Mode::User;
        let user_chain = UserChain::new(chain.user, &unwinder, may_be_uprobe);
        let mut outcome = walk.unwind(&mut unwinder, user_chain, prefers_chain);

        let in_copy = walk.position();
        let is_at_end = |stop: &Stop| stop.error == StepError::EndOfCopy;
        if let Err(stop @ Stop { chain: Some(rest), .. }) = &outcome
            && (is_auto || !is_at_end(stop))
            && walk.follow_chain(*rest).is_ok()
        {
            outcome = Ok(());
        }
        let outermost = walk.callers[..in_copy.0].iter().rfind(|it| it.sp != Caller::UNPLACED);
        let (quality, needed) = match outcome.map_err(|stop| stop.error) {
            Ok(()) => (Quality::COMPLETE, outermost.map_or(base, |it| it.sp)),
            Err(StepError::EndOfCopy) => (Quality::truncated_by(StackFault::CopySize), u64::MAX),
            Err(StepError::Hole(address)) => {
                if walk.resolver.rules().is_listed(in_copy.1) {
                    needs.add_hole(tid, base.wrapping_add(copy.len() as u64)..address);
                }
                (Quality::truncated_by(StackFault::FailedStep), base)
            }
            Err(StepError::Invalid) => (Quality::truncated_by(StackFault::FailedStep), base),
        };
        if !is_auto {
            return quality;
        }
        needs.sizes.push(needed.saturating_sub(base).try_into().unwrap_or(u32::MAX));
        if !quality.truncated {
            thread.previous.replace(walk.callers);
        } else if let Some(outer) = thread.previous.join(&walk.callers[..in_copy.0]) {
            walk.rewind(in_copy);
            outer.iter().rev().for_each(|&caller| walk.push(caller));
            return Quality::JOINED;
        }
        quality
    }

    /// Takes the user frames from branch records, which hold the calls that have not returned.
    fn follow_branches(&mut self, sample: &Sample, chain: Words) -> Quality {
        self.add_user_leaf(sample, chain.get(0).or(sample.branches.get(1)));
        for address in sample.branches.iter().step_by(3) {
            let frame = self.frame(address, AddressKind::Exact);
            self.stack.push(frame);
        }
        let full = sample.branches.len() / 3 >= self.stacks.branch_depth;
        if full { Quality::truncated_by(StackFault::DepthLimit) } else { Quality::COMPLETE }
    }
}

/// `None` if the sample lacks the registers to start from, or its processor is not supported.
#[inline]
fn new_unwinder<'a>(arch: Arch, attr: &Attr, state: &UserState<'a>) -> Option<Unwinder<'a>> {
    let arch = if state.is_32_bit { arch.in_32_bit_mode()? } else { arch };
    let stack = StackCopy { bytes: state.stack, is_full: state.stack_is_full };
    Unwinder::new(arch, attr.sample_regs_user, state.registers.iter(), stack)
}
