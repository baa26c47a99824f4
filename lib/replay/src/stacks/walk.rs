//! Finds each user frame's caller by the best means that the sample has: an unwind table, the
//! code's own epilogue, the frame pointer, or the top of the stack.

use perfpipe_perf::{Mode, Words};
use perfpipe_runtimes::Stepped;
use perfpipe_unwind::{AddressKind, FramePointerUse, FrameRules, Site, Step, StepError, Unwinder};

use super::caller::Caller;
use super::chain::UserChain;
use crate::frames::resolver::Resolver;
use crate::processes::maps::Mapping;
use crate::processes::startup;
use crate::processes::task::Process;

/// Far more frames than the largest copy of a stack holds, so only a cycle reaches it.
const MAX_UNWOUND: usize = 1 << 14;

/// Where the walk through the copy stopped.
pub(super) struct Stop<'a> {
    pub error: StepError,
    /// The kernel's return addresses from the last frame on, if it passed through that.
    pub chain: Option<Words<'a>>,
}

pub(super) struct Walk<'a> {
    pub resolver: &'a mut Resolver,
    pub process: &'a mut Process,
    /// It ends with a frame for each of `callers`.
    pub stack: &'a mut Vec<u32>,
    pub callers: &'a mut Vec<Caller>,
    /// The callers whose return addresses a probe has replaced.
    probed: &'a [Caller],
    /// The frame that has been reached.
    pub frame: u32,
    /// How many callers it had when it first passed one that it could not find.
    skipped_at: Option<usize>,
    /// What a language runtime has read from the first frame, or 0.
    pub leaf_context: u64,
}

/// Whether a return address can be the frame's. A table can be wrong too, as in assembly that
/// pushes more than it declares.
#[inline]
fn may_be_returned_to(rules: &FrameRules, frame: u32) -> bool {
    rules.frame_pointer_use(frame) != FramePointerUse::Unmapped && rules.site(frame) != Site::Inside
}

impl<'a> Walk<'a> {
    pub fn new(
        resolver: &'a mut Resolver,
        process: &'a mut Process,
        (stack, callers): (&'a mut Vec<u32>, &'a mut Vec<Caller>),
        probed: &'a [Caller],
        frame: u32,
    ) -> Self {
        Self { resolver, process, stack, callers, probed, frame, skipped_at: None, leaf_context: 0 }
    }

    pub fn has_skipped(&self) -> bool {
        self.skipped_at.is_some()
    }

    fn rules(&self) -> &FrameRules {
        self.resolver.rules()
    }

    fn resolve(&mut self, address: u64, kind: AddressKind) -> u32 {
        self.resolver.frame(self.process, Mode::User, address, kind)
    }

    #[inline]
    pub fn push(&mut self, caller: Caller) {
        let frame = self.resolve(caller.address, caller.kind);
        self.push_resolved(caller, frame);
    }

    #[inline]
    fn push_resolved(&mut self, caller: Caller, frame: u32) {
        self.stack.push(frame);
        self.callers.push(caller);
        self.frame = frame;
    }

    /// Goes back to where it had this many callers, and had reached this frame.
    pub fn rewind(&mut self, (callers, frame): (usize, u32)) {
        self.stack.truncate(self.stack.len() - (self.callers.len() - callers));
        self.callers.truncate(callers);
        self.skipped_at.take_if(|it| *it >= callers);
        self.frame = frame;
    }

    pub fn position(&self) -> (usize, u32) {
        (self.callers.len(), self.frame)
    }

    /// Walks to the root. With `prefers_chain`, it leaves the copy as soon as the kernel's chain
    /// has the rest.
    pub fn unwind<'c>(
        &mut self,
        mut unwinder: Unwinder,
        mut chain: UserChain<'c>,
        prefers_chain: bool,
    ) -> Result<(), Stop<'c>> {
        let unwinder = &mut unwinder;
        // The chain is tried again only beyond the frame at which it failed.
        let mut untried = if prefers_chain { usize::MAX } else { 0 };
        while self.callers.len() < MAX_UNWOUND {
            if !self.process.runtimes.is_empty()
                && let Some(result) = self.step_in_runtime(unwinder)
            {
                result.map_err(|error| Stop { error, chain: None })?;
                continue;
            } else if self.callers.is_empty() && self.guess_at_leaf(unwinder, chain) {
                continue;
            }
            let usage = self.rules().frame_pointer_use(self.frame);
            if usage == FramePointerUse::OwnFrame && unwinder.frame_pointer().is_none() {
                self.find_frame_pointer(unwinder).inspect(|&it| unwinder.set_frame_pointer(it));
            }
            let record =
                self.leads_on(usage).then(|| unwinder.frame_record(self.rules(), self.frame));
            let rest = record.flatten().and_then(|record| chain.seek(record, unwinder));
            if let Some(rest) = rest.filter(|rest| rest.len() <= untried) {
                let start = self.position();
                match self.follow_chain(rest, true) {
                    Ok(()) => return Ok(()),
                    Err(unused) => untried = unused,
                }
                self.rewind(start);
            }
            match self.step(unwinder, usage) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) => return Err(Stop { error, chain: rest }),
            }
        }
        Err(Stop { error: StepError::Invalid, chain: None })
    }

    /// `/proc` does not tell a blocked thread's frame pointer. It is where the prologue has put it,
    /// or else below the first address that returns from a call of this very function.
    #[cold]
    fn find_frame_pointer(&mut self, unwinder: &Unwinder) -> Option<u64> {
        let (start, distance) = self.resolver.prologue(self.frame)?;
        let (first, word) = (unwinder.stack_pointer().checked_add(distance)?, unwinder.word_size());
        let records = (first..u64::MAX - word).step_by(word as usize);
        let mut records = records.map_while(|record| Some((record, unwinder.read(record + word)?)));
        let found = records.find(|&(record, address)| {
            if self.process.maps.find(address).is_none_or(|it| record > first && !it.is_file_code())
            {
                return false;
            }
            let caller = self.resolve(address, AddressKind::Return);
            match self.rules().site(caller) {
                _ if record == first => may_be_returned_to(self.rules(), caller),
                Site::DirectCall(distance) => {
                    let called = self
                        .resolve(address.wrapping_add_signed(distance.into()), AddressKind::Exact);
                    self.resolver.frames.get(called).1 == start
                }
                _ => false,
            }
        });
        found.map(|it| it.0)
    }

    /// Shows the frame to the process's runtimes. `None` unless one of them steps out of it.
    fn step_in_runtime(&mut self, unwinder: &mut Unwinder) -> Option<Result<(), StepError>> {
        let kind = self.callers.last().map_or(AddressKind::Exact, |it| it.kind);
        let now = self.resolver.now;
        let stepped = self.process.runtimes.iter_mut().find_map(|it| it.step(unwinder, kind, now));
        let Stepped { context, result } = stepped?;
        *self.callers.last_mut().map_or(&mut self.leaf_context, |it| &mut it.context) = context;
        if result == Err(StepError::EndOfCopy) && context == 0 && !self.callers.is_empty() {
            // What the frame ran may lie beyond the copy too, and a join can bring it back whole.
            self.rewind((self.callers.len() - 1, self.stack[self.stack.len() - 2]));
        }
        Some(result.and_then(|()| {
            let step = Step::Caller(unwinder.pc(), AddressKind::Return);
            let (caller, frame) = self.caller_after(step, unwinder)?.ok_or(StepError::Invalid)?;
            self.push_resolved(caller, frame);
            Ok(())
        }))
    }

    /// Whether the frame pointer, as it is in the frame at hand, leads to the next frames.
    #[inline]
    fn leads_on(&self, usage: FramePointerUse) -> bool {
        matches!(usage, FramePointerUse::OwnFrame | FramePointerUse::Unknown)
            || self.hides_its_caller(usage)
    }

    /// Whether the function has made a call with the frame pointer still at its caller's frame.
    #[inline]
    fn hides_its_caller(&self, usage: FramePointerUse) -> bool {
        usage == FramePointerUse::Switch
            || usage == FramePointerUse::CallersFrame
                && self.callers.last().is_some_and(|it| it.kind == AddressKind::Return)
    }

    /// Adds a caller that the frame pointer has led to. If that pointer was not the frame's own, it
    /// was that of the function that this caller called, which is added first.
    #[inline]
    fn push_by_pointer(&mut self, usage: FramePointerUse, caller: Caller, frame: u32) {
        let (is_hidden, site) = (self.hides_its_caller(usage), self.rules().site(frame));
        let may_be_hidden = is_hidden || self.rules().site(self.frame) == Site::Unread;
        if let (true, Site::DirectCall(distance)) = (may_be_hidden, site) {
            let address = caller.address.wrapping_add_signed(distance.into());
            let called = self.resolve(address, AddressKind::Exact);
            if is_hidden || self.rules().is_listed(called) {
                self.push_resolved(Caller { address, kind: AddressKind::Exact, ..caller }, called);
            }
        } else if is_hidden {
            self.skipped_at.get_or_insert(self.callers.len());
        }
        self.push_resolved(caller, frame);
    }

    /// Generated code cannot be read, and a leaf there may have no frame. Then the top of the
    /// stack follows an indirect call. In a frame, such a word may be left from an earlier call,
    /// so the guess is not made where the frame pointer leads to more code without tables. Tells
    /// whether it was made.
    fn guess_at_leaf(&mut self, unwinder: &mut Unwinder, mut chain: UserChain) -> bool {
        if self.rules().site(self.frame) != Site::Unread {
            return false;
        }
        let mut guess = unwinder.clone();
        let Step::Caller(address, kind) = guess.step_from_leaf() else { return false };
        // Most words are no addresses, and looking those up would fill the store of frames.
        if !self.process.maps.find(address).is_some_and(Mapping::is_file_code) {
            return false;
        }
        let by_pointer = unwinder.frame_pointer().and_then(|it| chain.seek(it, unwinder));
        let by_pointer = by_pointer.and_then(|it| it.get(0)).map(|it| self.resolve(it, kind));
        let (caller, rules) = (self.resolve(address, kind), self.rules());
        let is_likely = rules.site(caller) == Site::IndirectCall
            && rules.is_listed(caller)
            && by_pointer.is_none_or(|it| rules.frame_pointer_use(it) != FramePointerUse::Unknown);
        if is_likely {
            *unwinder = guess;
            self.push(Caller::new(unwinder.stack_pointer(), address, kind));
        }
        is_likely
    }

    /// Adds the next caller. Tells whether there may be more.
    #[inline]
    fn step(&mut self, unwinder: &mut Unwinder, usage: FramePointerUse) -> Result<bool, StepError> {
        if !self.rules().is_listed(self.frame) {
            return self.step_without_table(unwinder, usage);
        }
        let step = unwinder.step(self.rules(), self.frame);
        match self.caller_after(step, unwinder)? {
            Some((caller, frame)) => {
                self.push_resolved(caller, frame);
                Ok(caller.kind == AddressKind::Exact || self.rules().site(frame) != Site::Entry)
            }
            // A null return address ends a stack, but in a leaf it is more often a wrong table.
            None if self.callers.is_empty() && usage != FramePointerUse::Root => {
                Err(StepError::Invalid)
            }
            None => {
                self.learn_startup();
                Ok(false)
            }
        }
    }

    #[inline(never)]
    fn step_without_table(
        &mut self,
        unwinder: &mut Unwinder,
        usage: FramePointerUse,
    ) -> Result<bool, StepError> {
        if self.rules().is_inferred(self.frame) {
            let mut trial = unwinder.clone();
            let step = trial.step(self.rules(), self.frame);
            match self.caller_after(step, &trial) {
                Ok(Some((caller, frame))) if self.rules().site(frame) != Site::Entry => {
                    *unwinder = trial;
                    self.push_resolved(caller, frame);
                    return Ok(true);
                }
                Err(error @ (StepError::EndOfCopy | StepError::Hole(_))) => return Err(error),
                _ => {}
            }
        }
        let step = unwinder.step_by_frame_pointer();
        match self.caller_after(step, unwinder)? {
            Some((caller, frame)) => {
                self.push_by_pointer(usage, caller, frame);
                Ok(true)
            }
            None if !self.may_be_root() => Err(StepError::Invalid),
            None => Ok(false),
        }
    }

    /// A null frame pointer marks the root, but not in code that returns. Where the code cannot be
    /// read, the null must have been saved by a frame before.
    fn may_be_root(&self) -> bool {
        let is_unread = |frame: u32| self.rules().site(frame) == Site::Unread;
        let inner = self.stack.iter().nth_back(1).filter(|_| !self.callers.is_empty());
        !self.rules().is_inferred(self.frame)
            && (!is_unread(self.frame) || inner.is_some_and(|&it| is_unread(it)))
    }

    /// The caller that a step has found and its frame, or `None` at the root.
    #[inline(always)]
    fn caller_after(
        &mut self,
        step: Step,
        unwinder: &Unwinder,
    ) -> Result<Option<(Caller, u32)>, StepError> {
        let caller = match step {
            Step::Root => return Ok(None),
            Step::Failed(error) => return Err(error),
            Step::Caller(address, kind) => Caller::new(unwinder.stack_pointer(), address, kind),
        };
        let mut mapped = |caller: Caller| {
            let frame = self.resolver.frame(self.process, Mode::User, caller.address, caller.kind);
            (caller.kind == AddressKind::Exact || may_be_returned_to(self.resolver.rules(), frame))
                .then_some((caller, frame))
        };
        let probed = || self.probed.iter().find(|it| it.sp == caller.sp).copied();
        mapped(caller).or_else(|| mapped(probed()?)).map(Some).ok_or(StepError::Invalid)
    }

    /// Adds the callers that the kernel found, as far as each frame has led it to the next. Unless
    /// they reach the root, it tells how many of the addresses are left. With `has_copy`, it stops
    /// at a frame whose caller the kernel has skipped and a table can find.
    pub fn follow_chain(&mut self, chain: Words, has_copy: bool) -> Result<(), usize> {
        let unplaced = |address| Caller::new(Caller::UNPLACED, address, AddressKind::Return);
        let mut usage = self.rules().frame_pointer_use(self.frame);
        for (index, address) in chain.iter().enumerate() {
            if has_copy && usage == FramePointerUse::CallersFrame {
                return Err(chain.len() - index);
            }
            let (frame, left) =
                (self.resolve(address, AddressKind::Return), chain.len() - index - 1);
            let (next, site) = (self.rules().frame_pointer_use(frame), self.rules().site(frame));
            let is_certain = usage == FramePointerUse::OwnFrame;
            if !may_be_returned_to(self.rules(), frame) {
                return Err(left);
            }
            self.push_by_pointer(usage, unplaced(address), frame);
            usage = next;
            if usage == FramePointerUse::Root || site == Site::Entry && is_certain {
                return Ok(());
            } else if !self.leads_on(usage) {
                let rest = self.process.startup.beyond(address).ok_or(left)?;
                let mut addresses = [0; startup::MAX_FRAMES];
                let addresses = &mut addresses[..rest.len()];
                addresses.copy_from_slice(rest);
                addresses.iter().for_each(|&address| self.push(unplaced(address)));
                return Ok(());
            }
        }
        Err(0)
    }

    /// The root has been reached through the copy. The frames before it that are in one object are
    /// those of the C library.
    fn learn_startup(&mut self) {
        let count = self.callers.len().min(startup::MAX_FRAMES);
        let [inner @ .., outer, root] = &self.stack[self.stack.len() - count..] else { return };
        let uses = [*outer, *root].map(|frame| self.rules().frame_pointer_use(frame));
        if uses == [FramePointerUse::NoFrame, FramePointerUse::Root] {
            let region = |frame| self.resolver.frames.get(frame).0;
            let others = inner.iter().rev().take_while(|&&it| region(it) == region(*outer)).count();
            let callers = &self.callers[self.callers.len() - 2 - others..];
            self.process.startup.learn(callers.iter().map(|it| it.address));
        }
    }
}
