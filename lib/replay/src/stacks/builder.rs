//! Builds a sample's stack from the kernel's call chain, the branch records or a copy of the stack.

use perfpipe_perf::generic::TRACEPOINT;
use perfpipe_perf::{Attr, Mode, Sample, UserState, Words};
use perfpipe_table::stack::{Quality, StackFault};
use perfpipe_unwind::{AddressKind, Arch, FramePointerUse, FrameRules, StackCopy, Step, Unwinder};

use super::history::Stacks;
use super::skid::{undo_skid, with_skid};
use crate::frames::resolver::Resolver;
use crate::options::StackMethod;
use crate::processes::task::Process;

/// The kernel's `perf_event_max_stack` unless someone changes it.
const DEFAULT_MAX_STACK: u16 = 127;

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
pub(super) struct ChainRest<'a> {
    /// The user addresses, from the leaf on.
    pub user: Words<'a>,
    /// How many more addresses it had room for.
    pub room: usize,
    /// Whether it has those addresses and no others.
    is_user_only: bool,
}

impl StackBuilder<'_> {
    pub fn build(&mut self, event: usize, attr: &Attr, sample: &Sample) -> Quality {
        self.stacks.callers.clear();
        self.stacks.leaf = None;
        let Some(chain) = self.add_kernel_frames(attr, sample) else {
            return Quality::truncated_by(StackFault::FailedStep);
        };
        let (leaf, lacks_kernel) =
            (self.stack[0], sample.mode == Mode::Kernel && chain.is_user_only);
        let quality = self.add_user_frames(event, attr, sample, &chain);
        match () {
            () if self.stack[0] != leaf => undo_skid(self.resolver, self.stack, leaf, quality),
            () if lacks_kernel && attr.precise_ip > 0 => with_skid(quality),
            () => quality,
        }
    }

    fn add_user_frames(
        &mut self,
        event: usize,
        attr: &Attr,
        sample: &Sample,
        chain: &ChainRest,
    ) -> Quality {
        let own = if attr.exclude_callchain_user {
            StackMethod::Dwarf
        } else {
            StackMethod::FramePointers
        };
        let method = self.stacks.methods.get(event).copied().unwrap_or(own);
        let state = sample.user.as_ref();
        let unwinder = state.and_then(|state| new_unwinder(self.stacks.arch?, attr, state));
        let quality = match unwinder {
            _ if attr.has_branch_call_stack() => {
                return self.follow_branches(attr, sample, chain.user);
            }
            // simpleperf unwinds while it records, and stores addresses inside the calls.
            _ if attr.exclude_callchain_user
                && !chain.user.is_empty()
                && self.stacks.methods.is_empty() =>
            {
                self.add_user_leaf(attr, sample, chain.user.get(0));
                for address in chain.user.skip(1).iter() {
                    let frame = self.frame(address, AddressKind::Exact);
                    self.stack.push(frame);
                }
                return Quality::COMPLETE;
            }
            // During an exec the registers are those of the program that has gone.
            Some(unwinder)
                if sample.mode == Mode::Kernel
                    && self.process.has_called_exec
                    && self.process.maps.find(unwinder.pc()).is_none() =>
            {
                Quality::COMPLETE
            }
            Some(unwinder) if method != StackMethod::FramePointers => {
                self.add_user_leaf(attr, sample, Some(unwinder.pc()));
                return self.unwind(attr, sample, method, unwinder, chain);
            }
            // There is a user stack, on a processor that nothing here can unwind.
            None if attr.exclude_callchain_user && state.is_some() => {
                Quality::truncated_by(StackFault::FailedStep)
            }
            _ if attr.exclude_callchain_user => Quality::COMPLETE,
            _ => match self.add_user_leaf(attr, sample, chain.user.get(0)) {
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
            (chain, depth) = (chain.skip(part.len()), depth + part.len());
            if mode == Mode::User {
                // It comes last. What looks like a marker after it was read from a false frame.
                user = part;
                break;
            }
            // The chain's own first address is the leaf again, or less precise than the leaf.
            if depth > part.len() || mode != sample.mode {
                self.stack.push(self.resolver.frame(
                    self.process,
                    mode,
                    address,
                    AddressKind::Exact,
                ));
            }
            self.resolver.callers(self.process, mode, part.skip(1), self.stack);
        }
        let limit =
            if attr.sample_max_stack == 0 { DEFAULT_MAX_STACK } else { attr.sample_max_stack };
        let is_user_only = depth == user.len() && depth > 0;
        Some(ChainRest { user, room: usize::from(limit).wrapping_sub(depth), is_user_only })
    }

    /// Gives the position of the innermost user frame. In a sample of the kernel it is added, and
    /// for a precise event it takes the leaf's place.
    fn add_user_leaf(
        &mut self,
        attr: &Attr,
        sample: &Sample,
        address: Option<u64>,
    ) -> Option<usize> {
        if sample.mode == Mode::User {
            self.stack.truncate(1);
            if let Some(later) = address.filter(|_| attr.precise_ip > 0 && address != sample.ip) {
                self.stack[0] = self.frame(later, AddressKind::Exact);
            }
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

    /// Takes the user frames from branch records, which hold the calls that have not returned.
    fn follow_branches(&mut self, attr: &Attr, sample: &Sample, chain: Words) -> Quality {
        self.add_user_leaf(attr, sample, chain.get(0).or(sample.branches.get(1)));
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
