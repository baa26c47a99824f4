//! Builds a sample's stack from the kernel's call chain, the branch records or a copy of the stack.

use perfpipe_table::stack::{Quality, TruncationReason};

use super::resolve::{Address, Resolver};
use super::tasks::Process;
use crate::format::generic::TRACEPOINT;
use crate::format::{Attr, Mode, Sample};
use crate::unwind::{Arch, Linkage, Rules, Step, Walk};

/// The kernel's `perf_event_max_stack` unless someone changes it.
const DEFAULT_MAX_STACK: u16 = 127;

/// Far more frames than the largest copy of a stack holds, so only a cycle reaches it.
const MAX_UNWOUND: usize = 1 << 14;

/// Values from here up are no addresses: they say whose addresses follow.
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
        let walk = sample.user.as_ref().and_then(|state| Walk::new(self.arch?, attr, state));
        let user_quality = match (walk, user) {
            _ if attr.has_branch_call_stack() => return self.follow_branches(sample, user),
            (Some(walk), _) if attr.exclude_callchain_user => self.unwind(walk, user),
            // There is a user stack, on a processor that nothing here can unwind.
            (None, _) if attr.exclude_callchain_user && sample.user.is_some() => {
                Quality::truncated_by(TruncationReason::FailedStep)
            }
            (walk, Some(user)) if !attr.exclude_callchain_user => {
                self.check_chain(attr, walk, user)
            }
            _ => Quality::COMPLETE,
        };
        if quality.truncated && !user_quality.truncated { quality } else { user_quality }
    }

    fn frame(&mut self, address: u64, kind: Address) -> u32 {
        self.resolver.frame(self.process, Mode::User, address, kind)
    }

    fn rules(&self) -> &Rules {
        self.resolver.rules.as_ref().expect("rules are kept whenever stacks are built")
    }

    /// Appends the kernel's chain. Gives the place of the first user frame.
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
                self.stack.push(self.resolver.frame(self.process, mode, address, Address::Exact));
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

    /// Repairs and judges a chain that the kernel made by following frame pointers.
    fn check_chain(&mut self, attr: &Attr, walk: Option<Walk>, user: usize) -> Quality {
        let leaf = self.stack[user];
        let mut recovered = false;
        // The frame pointer still belongs to the caller of a leaf that set up no frame, so the
        // kernel went straight to the caller's caller.
        let has_no_frame =
            matches!(self.rules().linkage(leaf), Linkage::Frameless | Linkage::Borrowed);
        if let Some(mut walk) = walk.filter(|_| has_no_frame) {
            let followed = walk.frame_pointer();
            if let Step::Caller(address, Address::Return) = walk.step(self.rules(), leaf) {
                let caller = self.frame(address, Address::Return);
                // Newer kernels do the same for a uprobe at the start of a function.
                let is_uprobe = attr.kind == TRACEPOINT && user == 0;
                if !is_uprobe || self.stack.get(1) != Some(&caller) {
                    self.stack.insert(user + 1, caller);
                }
                recovered = true;
                if walk.frame_pointer() != followed {
                    // The leaf used that register for something else, which the kernel followed.
                    self.stack.truncate(user + 2);
                    return Quality::truncated_by(TruncationReason::NoFramePointer);
                }
            }
        }
        // A leaf needs no frame of its own, unless it is all there is.
        let first_checked = usize::from(!recovered);
        let linkages = self.stack[user..].iter().map(|&frame| self.rules().linkage(frame));
        let (mut run, mut skipped, mut mapped) = (0, false, 0);
        for (index, linkage) in linkages.enumerate().skip_while(|it| it.1 != Linkage::Frameless) {
            match linkage {
                Linkage::Unmapped => continue,
                Linkage::Frameless => run += usize::from(index >= first_checked),
                Linkage::Framed => {
                    skipped |= std::mem::take(&mut run) > usize::from(recovered && index == 1)
                }
                Linkage::Other | Linkage::Borrowed => run = 0,
            }
            mapped += 1;
        }
        // One last function without a frame pointer is the C library's, which called `main`.
        if run >= 2 || mapped == 1 && self.rules().linkage(leaf) == Linkage::Frameless {
            Quality::truncated_by(TruncationReason::NoFramePointer)
        } else {
            Quality { truncated: false, fault: skipped.then_some(TruncationReason::NoFramePointer) }
        }
    }

    /// Appends the user frames, stepping through the copy of the stack.
    fn unwind(&mut self, mut walk: Walk, user: Option<usize>) -> Quality {
        self.stack.truncate(user.map_or(usize::MAX, |user| user + 1));
        // A precise event's address can differ from the one that these registers belong to.
        let mut frame = self.frame(walk.pc(), Address::Exact);
        if user.is_none() {
            self.stack.push(frame);
        }
        walk.warm();
        let mut has_switched = false;
        while self.stack.len() < MAX_UNWOUND {
            let (address, kind) = match walk.step(self.rules(), frame) {
                Step::Root => return Quality::COMPLETE,
                Step::Failed(fault) => return Quality::truncated_by(fault),
                // What lies at the top of the other stack is no return address.
                Step::Caller(..) if has_switched => {
                    return Quality::truncated_by(TruncationReason::FailedStep);
                }
                Step::Caller(address, kind) => (address, kind),
            };
            frame = self.frame(address, kind);
            has_switched =
                kind == Address::Return && self.rules().linkage(frame) == Linkage::Borrowed;
            if self.rules().linkage(frame) == Linkage::Unmapped {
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
            let frame = self.frame(address, Address::Exact);
            self.stack.push(frame);
        }
        let full = sample.branches.len() / 3 >= self.branch_depth;
        if full { Quality::truncated_by(TruncationReason::DepthLimit) } else { Quality::COMPLETE }
    }
}
