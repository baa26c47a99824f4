//! Builds a sample's stack from the kernel's call chain, the branch records or a copy of the stack.

use perfpipe_perf::generic::TRACEPOINT;
use perfpipe_perf::{Attr, Mode, Sample, UserState, prefetch};
use perfpipe_table::stack::{Quality, TruncationReason};
use perfpipe_unwind::{
    AddressKind, Arch, FramePointerUse, FrameRules, StackCopy, Step, StepError, Unwinder,
};

use super::resolver::Resolver;
use crate::processes::task::Process;

/// The kernel's `perf_event_max_stack` unless someone changes it.
const DEFAULT_MAX_STACK: u16 = 127;

/// Far more frames than the largest copy of a stack holds, so only a cycle reaches it.
const MAX_UNWOUND: usize = 1 << 14;

/// Values from here up are not addresses: they say whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;

pub(crate) struct StackBuilder<'a> {
    pub resolver: &'a mut Resolver,
    pub process: &'a mut Process,
    pub arch: Option<Arch>,
    /// How many calls the branch records can hold.
    pub branch_depth: usize,
    /// The frames, leaf first. It starts with the leaf.
    pub stack: &'a mut Vec<u32>,
}

impl StackBuilder<'_> {
    pub fn build(mut self, attr: &Attr, sample: &Sample) -> Quality {
        let (user, quality) = self.follow_chain(attr, sample);
        let unwinder = sample.user.as_ref().and_then(|state| new_unwinder(self.arch?, attr, state));
        let user_quality = match (unwinder, user) {
            _ if attr.has_branch_call_stack() => return self.follow_branches(sample, user),
            (Some(unwinder), _) if attr.exclude_callchain_user => {
                // Without this the unwinder would wait for one cache miss after another.
                let copy = sample.user.as_ref().map_or(&[][..], |state| state.stack);
                prefetch(&copy[..copy.len().min(4096)]);
                self.unwind(unwinder, user)
            }
            // There is a user stack, on a processor that nothing here can unwind.
            (None, _) if attr.exclude_callchain_user && sample.user.is_some() => {
                Quality::truncated_by(TruncationReason::FailedStep)
            }
            (unwinder, Some(user)) if !attr.exclude_callchain_user => {
                self.check_chain(attr, unwinder, user)
            }
            _ => Quality::COMPLETE,
        };
        if quality.truncated && !user_quality.truncated { quality } else { user_quality }
    }

    fn frame(&mut self, address: u64, kind: AddressKind) -> u32 {
        self.resolver.frame(self.process, Mode::User, address, kind)
    }

    fn rules(&self) -> &FrameRules {
        self.resolver.rules.as_ref().expect("rules are kept whenever stacks are built")
    }

    /// Appends the kernel's chain. Gives the position of the first user frame.
    fn follow_chain(&mut self, attr: &Attr, sample: &Sample) -> (Option<usize>, Quality) {
        let mut user = (sample.mode == Mode::User).then_some(0);
        let (mut mode, mut chain, mut depth) = (sample.mode, sample.chain, 0);
        while let Some(address) = chain.get(0) {
            chain = chain.skip(1);
            if address >= FIRST_MARKER {
                mode = match address as i64 {
                    -32 => Mode::Hypervisor,
                    -128 => Mode::Kernel,
                    -512 => Mode::User,
                    -2048 | -2176 => Mode::Guest,
                    -2560 => Mode::GuestUser,
                    // The user part comes later, in a record of its own.
                    _ => return (user, Quality::truncated_by(TruncationReason::FailedStep)),
                };
                continue;
            }
            // The chain's own first address is the leaf again, or less precise than the leaf.
            if depth > 0 || mode != sample.mode {
                user = user.or((mode == Mode::User).then_some(self.stack.len()));
                self.stack.push(self.resolver.frame(
                    self.process,
                    mode,
                    address,
                    AddressKind::Exact,
                ));
            }
            let callers = chain.iter().take_while(|&address| address < FIRST_MARKER).count();
            self.resolver.callers(self.process, mode, chain.take(callers), self.stack);
            (chain, depth) = (chain.skip(callers), depth + 1 + callers);
        }
        let limit =
            if attr.sample_max_stack == 0 { DEFAULT_MAX_STACK } else { attr.sample_max_stack };
        let full = depth == usize::from(limit);
        (
            user,
            if full {
                Quality::truncated_by(TruncationReason::DepthLimit)
            } else {
                Quality::COMPLETE
            },
        )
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
                    return Quality::truncated_by(TruncationReason::NoFramePointer);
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
                FramePointerUse::Unknown | FramePointerUse::CallersFrame => run = 0,
            }
            mapped += 1;
        }
        // One last function without a frame pointer is the C library's, which called `main`.
        if run >= 2
            || mapped == 1 && self.rules().frame_pointer_use(leaf) == FramePointerUse::NoFrame
        {
            Quality::truncated_by(TruncationReason::NoFramePointer)
        } else {
            Quality { truncated: false, fault: skipped.then_some(TruncationReason::NoFramePointer) }
        }
    }

    /// Appends the user frames, stepping through the copy of the stack.
    fn unwind(&mut self, mut unwinder: Unwinder, user: Option<usize>) -> Quality {
        self.stack.truncate(user.map_or(usize::MAX, |user| user + 1));
        // A precise event's address can differ from the one that these registers belong to.
        let mut frame = self.frame(unwinder.pc(), AddressKind::Exact);
        if user.is_none() {
            self.stack.push(frame);
        }
        let mut has_switched = false;
        while self.stack.len() < MAX_UNWOUND {
            let (address, kind) = match unwinder.step(self.rules(), frame) {
                Step::Root => return Quality::COMPLETE,
                Step::Failed(error) => return Quality::truncated_by(truncation_reason(error)),
                // What lies at the top of the other stack is not a return address.
                Step::Caller(..) if has_switched => {
                    return Quality::truncated_by(TruncationReason::FailedStep);
                }
                Step::Caller(address, kind) => (address, kind),
            };
            frame = self.frame(address, kind);
            has_switched = kind == AddressKind::Return
                && self.rules().frame_pointer_use(frame) == FramePointerUse::CallersFrame;
            if self.rules().frame_pointer_use(frame) == FramePointerUse::Unmapped {
                return Quality::truncated_by(TruncationReason::FailedStep);
            }
            self.stack.push(frame);
        }
        Quality::truncated_by(TruncationReason::DepthLimit)
    }

    /// Takes the user frames from branch records, which hold the calls that have not returned.
    fn follow_branches(&mut self, sample: &Sample, user: Option<usize>) -> Quality {
        self.stack.truncate(user.map_or(usize::MAX, |user| user + 1));
        let innermost = sample.branches.get(1).filter(|_| user.is_none());
        for address in innermost.into_iter().chain(sample.branches.iter().step_by(3)) {
            let frame = self.frame(address, AddressKind::Exact);
            self.stack.push(frame);
        }
        let full = sample.branches.len() / 3 >= self.branch_depth;
        if full { Quality::truncated_by(TruncationReason::DepthLimit) } else { Quality::COMPLETE }
    }
}

/// `None` if the sample lacks the registers to start from, or its processor is not supported.
#[inline]
fn new_unwinder<'a>(arch: Arch, attr: &Attr, state: &UserState<'a>) -> Option<Unwinder<'a>> {
    let arch = if state.is_32_bit { arch.in_32_bit_mode()? } else { arch };
    let stack = StackCopy { bytes: state.stack, is_full: state.stack_is_full };
    Unwinder::new(arch, attr.sample_regs_user, state.registers.iter(), stack)
}

fn truncation_reason(error: StepError) -> TruncationReason {
    match error {
        StepError::EndOfCopy => TruncationReason::CopySize,
        StepError::Invalid => TruncationReason::FailedStep,
    }
}
