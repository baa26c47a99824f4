//! Moves the registers of one sample outwards, a frame at a time.

use crate::arch::{Arch, REGISTERS, SpecialRegisters};
use crate::epilogue;
use crate::expression::evaluate;
use crate::frame_rules::FrameRules;
use crate::rule::{AddressKind, CfaRule, CfiRule, RegisterRule, SimpleCfiRule, UnwindRule};
use crate::state::{StackCopy, StepError, ThreadState};

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Caller(u64, AddressKind),
    /// The frame has no caller.
    Root,
    Failed(StepError),
}

#[derive(Clone)]
pub struct Unwinder<'a> {
    special: SpecialRegisters,
    state: ThreadState<'a>,
}

impl<'a> Unwinder<'a> {
    /// `values` has a register for each bit of `mask`, which numbers them as perf's
    /// `sample_regs_user` does. `None` without a stack pointer and a program counter.
    #[inline]
    pub fn new(
        arch: Arch,
        mut mask: u64,
        values: impl IntoIterator<Item = u64>,
        stack: StackCopy<'a>,
    ) -> Option<Self> {
        let mut state = ThreadState { arch, values: [0; REGISTERS], known: 0, stack, base: 0 };
        for value in values {
            if let Some(register) = arch.dwarf_number(mask.trailing_zeros()) {
                state.set(register, Some(value));
            }
            mask &= mask.wrapping_sub(1);
        }
        let special = arch.special_registers();
        // `perf record -g` saves the link register alone, which is all that a leaf needs.
        if special.ra != special.pc && state.known == 1 << special.ra {
            [special.sp, special.pc].into_iter().for_each(|it| state.set(it, Some(0)));
        }
        state.base = state.register(special.sp).ok()?;
        state.register(special.pc).ok().map(|_| Self { special, state })
    }

    /// The same registers, over another copy that starts at the same address.
    pub fn with_copy<'b>(&self, stack: StackCopy<'b>) -> Unwinder<'b> {
        let ThreadState { arch, values, known, base, .. } = self.state;
        Unwinder { special: self.special, state: ThreadState { arch, values, known, stack, base } }
    }

    #[inline]
    pub fn pc(&self) -> u64 {
        self.state.values[usize::from(self.special.pc)]
    }

    #[inline]
    pub fn frame_pointer(&self) -> Option<u64> {
        self.state.register(self.special.fp).ok()
    }

    pub fn set_frame_pointer(&mut self, value: u64) {
        self.state.set(self.special.fp, Some(value));
    }

    #[inline]
    pub fn stack_pointer(&self) -> u64 {
        self.state.values[usize::from(self.special.sp)]
    }

    #[inline]
    pub fn word_size(&self) -> u64 {
        self.state.arch.word_size().into()
    }

    /// The word at an address, if the copy has it.
    #[inline]
    pub fn read(&self, address: u64) -> Option<u64> {
        self.state.read(address).ok()
    }

    /// Like [`Self::read`], but tells why the copy does not have it.
    #[inline]
    pub fn try_read(&self, address: u64) -> Result<u64, StepError> {
        self.state.read(address)
    }

    /// The value of the register with this DWARF number. Beyond the leaf, only those that a call
    /// preserves mean anything.
    #[inline]
    pub fn register(&self, number: u8) -> Option<u64> {
        self.state.register(number).ok()
    }

    /// Moves to a caller that has been found by other means, which restore no other registers.
    pub fn move_to(&mut self, pc: u64, sp: u64, fp: u64) {
        self.state.known = 0;
        let SpecialRegisters { pc: pc_number, sp: sp_number, fp: fp_number, .. } = self.special;
        for (number, value) in [(pc_number, pc), (sp_number, sp), (fp_number, fp)] {
            self.state.set(number, Some(value));
        }
    }

    /// Whether a word of this stack memory is that address, signed or not.
    pub fn has_address(&self, bytes: &[u8], address: u64) -> bool {
        let length = if self.state.arch == Arch::Aarch64 { 6 } else { self.word_size() as usize };
        let mut words = bytes.rchunks_exact(self.word_size() as usize);
        words.any(|word| word[..length] == address.to_le_bytes()[..length])
    }

    /// Where a frame that sets the frame pointer keeps its caller's, below its return address.
    /// The register cannot always tell: a prologue sets it late, and assembly may use it for data.
    #[inline]
    pub fn frame_record(&self, rules: &FrameRules, frame: u32) -> Option<u64> {
        match rules.rule(frame) {
            UnwindRule::Cfi(CfiRule { cfa: CfaRule::Register(base, size), saved, .. })
                if *base == self.special.sp =>
            {
                let slot = saved.iter().find_map(|it| match *it {
                    (register, RegisterRule::Offset(at)) if register == self.special.fp => Some(at),
                    _ => None,
                });
                Some(self.stack_pointer().wrapping_add_signed(size.wrapping_add(slot?)))
            }
            _ => self.frame_pointer(),
        }
    }

    /// Moves from `frame`, where the registers are, to its caller.
    #[inline(always)]
    pub fn step(&mut self, rules: &FrameRules, frame: u32) -> Step {
        match rules.simple_rule(frame).and_then(|rule| self.follow_simple(rule)) {
            Some(0) => Step::Root,
            Some(address) => Step::Caller(address, AddressKind::Return),
            None => self.follow(rules.rule(frame)),
        }
    }

    /// Gives the return address. `None`, with nothing changed, if the step is at all unusual.
    #[inline(always)]
    fn follow_simple(&mut self, rule: &SimpleCfiRule) -> Option<u64> {
        let SpecialRegisters { sp, ra, pc, .. } = self.special;
        let cfa = self.state.register(rule.cfa.0).ok()?.wrapping_add_signed(rule.cfa.1);
        let end = cfa.checked_sub(self.state.base)?;
        let pushed =
            self.state.stack.bytes.get(end.checked_sub(rule.depth)? as usize..end as usize)?;
        let is_usual = rule.registers & (1 << ra | 1 << sp) == 1 << ra;
        if !is_usual || self.state.arch == Arch::X86 || cfa <= self.state.register(sp).ok()? {
            return None;
        }
        let ThreadState { arch, values, known, .. } = &mut self.state;
        for &(register, offset) in &rule.slots {
            let word = pushed[offset.into()..]
                .first_chunk()
                .expect("every slot is at least a word below the frame address");
            values[usize::from(register)] = u64::from_le_bytes(*word);
        }
        let address = values[usize::from(ra)] & arch.address_mask();
        (values[usize::from(sp)], values[usize::from(pc)]) = (cfa, address);
        *known |= rule.registers;
        Some(address)
    }

    /// Steps as if the frame pointer were the frame's own.
    pub fn step_by_frame_pointer(&mut self) -> Step {
        self.follow(&UnwindRule::FramePointer)
    }

    /// Steps as if the frame had not touched the stack.
    pub fn step_from_leaf(&mut self) -> Step {
        self.follow(&UnwindRule::Cfi(CfiRule::just_return(self.state.arch)))
    }

    /// Steps as the function's own instructions will when it returns. It has this code from `start` on.
    pub fn step_by_epilogue(&mut self, start: u64, code: &[u8]) -> Step {
        let from =
            |address: u64| code.get(address.wrapping_sub(start) as usize..).unwrap_or_default();
        match epilogue::infer(self.state.arch, self.pc(), &from) {
            Some((rule, _)) => self.follow(&UnwindRule::Inferred(rule)),
            None => Step::Failed(StepError::Invalid),
        }
    }

    #[inline(never)]
    fn follow(&mut self, rule: &UnwindRule) -> Step {
        let before = (self.state.register(self.special.sp), self.pc());
        let stepped = match rule {
            UnwindRule::Root => return Step::Root,
            UnwindRule::FramePointer if self.frame_pointer() == Some(0) => return Step::Root,
            UnwindRule::FramePointer => self.follow_frame_pointer(),
            UnwindRule::Cfi(rule) | UnwindRule::Inferred(rule) => self.follow_cfi(rule),
        };
        let (address, kind) = match stepped {
            Ok((0, _)) => return Step::Root,
            Ok((address, kind)) => (address & self.state.arch.address_mask(), kind),
            Err(error) => return Step::Failed(error),
        };
        self.state.set(self.special.pc, Some(address));
        // Only a signal handler can have run on another stack.
        let (sp, old_sp) = (self.state.register(self.special.sp).ok(), before.0.ok());
        if kind == AddressKind::Return && (sp < old_sp || sp == old_sp && address == before.1) {
            return Step::Failed(StepError::Invalid);
        }
        Step::Caller(address, kind)
    }

    fn follow_frame_pointer(&mut self) -> Result<(u64, AddressKind), StepError> {
        let (record, word) =
            (self.state.register(self.special.fp)?, u64::from(self.state.arch.word_size()));
        let (outer, address) =
            (self.state.read(record)?, self.state.read(record.wrapping_add(word))?);
        self.state.set(self.special.fp, Some(outer));
        self.state.set(self.special.sp, Some(record.wrapping_add(2 * word)));
        Ok((address, AddressKind::Return))
    }

    #[inline]
    fn follow_cfi(&mut self, rule: &CfiRule) -> Result<(u64, AddressKind), StepError> {
        let cfa = match &rule.cfa {
            CfaRule::Register(register, offset) => {
                self.state.register(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(code) => evaluate(&self.state, code, None)?,
        };
        let has_pc = rule.signal && rule.saved.iter().any(|it| it.0 == self.special.pc);
        let target = if has_pc { self.special.pc } else { self.special.ra };
        // Copying the registers takes as long as the rest, and nearly no rule reads them.
        let is_plain = |it: &(u8, RegisterRule)| {
            matches!(
                it.1,
                RegisterRule::Undefined | RegisterRule::Offset(_) | RegisterRule::ValOffset(_)
            )
        };
        let callee = (!rule.saved.iter().all(is_plain)).then(|| Box::new(self.state.clone()));
        let mut address = self.state.register(target);
        self.state.set(self.special.sp, Some(cfa));
        for (register, saved) in &rule.saved {
            let callee = callee.as_deref().unwrap_or(&self.state);
            let value = match saved {
                RegisterRule::Undefined => Err(StepError::Invalid),
                // Tables still name the slot of a register that an epilogue has popped.
                RegisterRule::Offset(offset)
                    if cfa.wrapping_add_signed(*offset) < self.state.base =>
                {
                    continue;
                }
                RegisterRule::Offset(offset) => self.state.read(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => callee.register(*other),
                RegisterRule::Expression(code) => {
                    evaluate(callee, code, Some(cfa)).and_then(|it| self.state.read(it))
                }
                RegisterRule::ValExpression(code) => evaluate(callee, code, Some(cfa)),
            };
            self.state.set(*register, value.ok());
            if *register == target {
                address = value;
            }
        }
        Ok((address?, if rule.signal { AddressKind::Exact } else { AddressKind::Return }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::FramePointerUse;

    const FP: u8 = 6;
    const SP: u8 = 7;
    const RA: u8 = 16;
    const BASE: u64 = 0x7000;

    fn cfi(cfa: CfaRule, saved: &[(u8, RegisterRule)]) -> UnwindRule {
        UnwindRule::Cfi(CfiRule { cfa, saved: saved.into(), signal: false })
    }

    /// Takes a step by each rule, on x86-64, through a stack of these words that starts at `BASE`.
    fn steps(rules: &[UnwindRule], frame_pointer: u64, stack: &[u64], is_full: bool) -> Vec<Step> {
        let mut frames = FrameRules::default();
        rules.iter().for_each(|rule| frames.push_plain(rule.clone(), FramePointerUse::Unknown));
        let bytes: Vec<u8> = stack.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (arch, stack) = (Arch::X86_64, StackCopy { bytes: &bytes, is_full });
        let registers = [frame_pointer, BASE, 0x1000];
        let mut unwinder = Unwinder::new(arch, arch.leaf_registers(), registers, stack).unwrap();
        (0..frames.next_id()).map(|frame| unwinder.step(&frames, frame)).collect()
    }

    fn caller(address: u64) -> Step {
        Step::Caller(address, AddressKind::Return)
    }

    #[test]
    fn a_restored_register_serves_the_next_step() {
        let pushed = [(RA, RegisterRule::Offset(-8)), (FP, RegisterRule::Offset(-16))];
        let rules = [
            cfi(CfaRule::Register(SP, 24), &pushed),
            cfi(CfaRule::Register(FP, 16), &pushed),
            UnwindRule::Root,
        ];
        let stack = [0xdead, BASE + 32, 0x2000, 0xdead, 0, 0x3000];
        assert_eq!(steps(&rules, 0, &stack, false), [caller(0x2000), caller(0x3000), Step::Root]);
    }

    #[test]
    fn code_without_tables_follows_the_frame_pointer_until_it_is_null() {
        let rules = vec![UnwindRule::FramePointer; 3];
        let stack = [BASE + 16, 0x2000, 0, 0x3000];
        assert_eq!(
            steps(&rules, BASE, &stack, false),
            [caller(0x2000), caller(0x3000), Step::Root]
        );
    }

    #[test]
    fn a_cycle_of_frame_pointers_fails() {
        let found = steps(&vec![UnwindRule::FramePointer; 2], BASE, &[BASE, 0x2000], false);
        assert_eq!(found, [caller(0x2000), Step::Failed(StepError::Invalid)]);
    }

    #[test]
    fn only_a_full_copy_can_be_too_short() {
        let rules = [cfi(CfaRule::Register(SP, 64), &[(RA, RegisterRule::Offset(-8))])];
        assert_eq!(steps(&rules, 0, &[0], true), [Step::Failed(StepError::EndOfCopy)]);
        assert_eq!(steps(&rules, 0, &[0], false), [Step::Failed(StepError::Hole(BASE + 56))]);
    }

    #[test]
    fn an_expression_can_read_the_frame_address_from_the_stack() {
        const BREG_SP: u8 = 0x70 + SP;
        const DEREF: u8 = 0x06;
        let cfa = CfaRule::Expression([BREG_SP, 0, DEREF].into());
        let rules = [cfi(cfa, &[(RA, RegisterRule::Offset(-8))])];
        assert_eq!(steps(&rules, 0, &[BASE + 24, 0, 0x2000], false), [caller(0x2000)]);
    }

    #[test]
    fn a_signal_frame_gives_the_exact_address() {
        // `rsp` and `rip` are the last two of the 17 registers, which start 5 words up.
        let mut stack = [0; 24];
        stack[20..].copy_from_slice(&[BASE + 23 * 8, 0x2000, 0, 0x3000]);
        let rules = [CfiRule::signal_return, CfiRule::just_return]
            .map(|it| UnwindRule::Cfi(it(Arch::X86_64)));
        let interrupted = Step::Caller(0x2000, AddressKind::Exact);
        assert_eq!(steps(&rules, 0, &stack, false), [interrupted, caller(0x3000)]);
    }

    #[test]
    fn an_aarch64_leaf_returns_through_its_link_register() {
        let (arch, mut frames) = (Arch::Aarch64, FrameRules::default());
        frames.push_plain(UnwindRule::Cfi(CfiRule::just_return(arch)), FramePointerUse::NoFrame);
        let (signed, stack) = (0x5a << 48 | 0x2000, StackCopy { bytes: &[], is_full: false });
        let unwinder = Unwinder::new(arch, arch.leaf_registers(), [0, signed, BASE, 0x1000], stack);
        assert_eq!(unwinder.unwrap().step(&frames, 0), caller(0x2000));
    }
}
