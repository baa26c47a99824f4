//! The registers and stack memory of one sample, moving outwards a frame at a time.

use perfpipe_table::stack::TruncationReason;

use super::arch::{Arch, REGISTERS, Roles};
use super::expression::evaluate;
use super::rule::{Cfa, Pops, Recipe, Rule, Rules, Saved};
use crate::format::{Attr, UserState};
use crate::prefetch::prefetch;
use crate::replay::resolve::Address;

pub(crate) enum Step {
    Caller(u64, Address),
    Root,
    Failed(TruncationReason),
}

#[derive(Clone, Copy)]
struct Registers {
    values: [u64; REGISTERS],
    /// A bit for each register whose value is known.
    known: u64,
}

impl Registers {
    #[inline]
    fn set(&mut self, register: u8, value: Option<u64>) {
        self.values[usize::from(register)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
    }
}

#[derive(Clone)]
pub(crate) struct Walk<'a> {
    arch: Arch,
    roles: Roles,
    registers: Registers,
    stack: &'a [u8],
    /// The address that the copy starts at: the sampled stack pointer.
    base: u64,
    stack_is_full: bool,
}

impl<'a> Walk<'a> {
    /// `None` when the sample lacks a copy of the stack or the registers to start from.
    pub fn new(arch: Arch, attr: &Attr, state: &UserState<'a>) -> Option<Self> {
        let arch = match arch {
            Arch::X86_64 if state.is_32_bit => Arch::X86,
            Arch::Aarch64 if state.is_32_bit => return None,
            arch => arch,
        };
        let mut registers = Registers { values: [0; REGISTERS], known: 0 };
        let mut bits = attr.sample_regs_user;
        for value in state.registers.iter() {
            if let Some(register) = arch.dwarf_number(bits.trailing_zeros()) {
                registers.set(register, Some(value));
            }
            bits &= bits.wrapping_sub(1);
        }
        let (roles, stack, stack_is_full) = (arch.roles(), state.stack, state.stack_is_full);
        let base = registers.values[usize::from(roles.sp)];
        let walk = Self { arch, roles, registers, stack, base, stack_is_full };
        walk.register(roles.sp).and(walk.register(roles.pc)).ok().map(|_| walk)
    }

    pub fn pc(&self) -> u64 {
        self.registers.values[usize::from(self.roles.pc)]
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.register(self.roles.fp).ok()
    }

    pub(super) fn word_size(&self) -> u8 {
        self.arch.word_size()
    }

    #[inline]
    pub(super) fn register(&self, register: u8) -> Result<u64, TruncationReason> {
        let value = self.registers.values.get(usize::from(register));
        value
            .filter(|_| self.registers.known >> register & 1 == 1)
            .copied()
            .ok_or(TruncationReason::FailedStep)
    }

    #[inline]
    pub(super) fn read(&self, address: u64) -> Result<u64, TruncationReason> {
        let offset = address.checked_sub(self.base).ok_or(TruncationReason::FailedStep)?;
        let bytes = self.stack.get(offset as usize..).unwrap_or_default();
        let value = match self.arch {
            Arch::X86 => bytes.first_chunk().map(|bytes| u32::from_le_bytes(*bytes).into()),
            _ => bytes.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)),
        };
        // No stack is this much larger than its copy: that address is garbage, or another stack.
        const NEAR: u64 = 16 << 20;
        let beyond = self.stack_is_full && offset < NEAR;
        value.ok_or(if beyond { TruncationReason::CopySize } else { TruncationReason::FailedStep })
    }

    /// Moves from `frame`, where the registers are, to its caller.
    #[inline(always)]
    pub fn step(&mut self, rules: &Rules, frame: u32) -> Step {
        match rules.pops(frame).and_then(|pops| self.pop(pops)) {
            Some(0) => Step::Root,
            Some(address) => Step::Caller(address, Address::Return),
            None => self.step_by_rule(rules, frame),
        }
    }

    /// Gives the return address. `None`, with nothing changed, if the step is at all unusual.
    #[inline(always)]
    fn pop(&mut self, pops: &Pops) -> Option<u64> {
        let Roles { sp, ra, pc, .. } = self.roles;
        let cfa = self.register(pops.cfa.0).ok()?.wrapping_add_signed(pops.cfa.1);
        let end = cfa.checked_sub(self.base)?;
        let pushed = self.stack.get(end.checked_sub(pops.depth)? as usize..end as usize)?;
        let is_usual = pops.registers & (1 << ra | 1 << sp) == 1 << ra;
        if !is_usual || self.arch == Arch::X86 || cfa <= self.register(sp).ok()? {
            return None;
        }
        let Registers { values, known } = &mut self.registers;
        for &(register, place) in &pops.slots {
            let word = pushed[place.into()..].first_chunk().expect("each lies a word deep or more");
            values[usize::from(register)] = u64::from_le_bytes(*word);
        }
        let address = values[usize::from(ra)] & self.arch.address_mask();
        (values[usize::from(sp)], values[usize::from(pc)]) = (cfa, address);
        *known |= pops.registers;
        Some(address)
    }

    /// Fetches the top of the stack in one go. A walk would wait for one cache miss after another.
    pub fn warm(&self) {
        prefetch(&self.stack[..self.stack.len().min(4096)]);
    }

    #[inline(never)]
    fn step_by_rule(&mut self, rules: &Rules, frame: u32) -> Step {
        let before = (self.register(self.roles.sp), self.pc());
        let stepped = match rules.get(frame) {
            Rule::Root => return Step::Root,
            Rule::FramePointer if self.frame_pointer() == Some(0) => return Step::Root,
            Rule::FramePointer => self.follow_frame_pointer(),
            Rule::Table(recipe) => self.follow(recipe),
        };
        let (address, kind) = match stepped {
            Ok((0, _)) => return Step::Root,
            Ok((address, kind)) => (address & self.arch.address_mask(), kind),
            Err(fault) => return Step::Failed(fault),
        };
        self.registers.set(self.roles.pc, Some(address));
        // Only a signal handler can have run on another stack.
        let (sp, old_sp) = (self.register(self.roles.sp).ok(), before.0.ok());
        if kind == Address::Return && (sp < old_sp || sp == old_sp && address == before.1) {
            return Step::Failed(TruncationReason::FailedStep);
        }
        Step::Caller(address, kind)
    }

    fn follow_frame_pointer(&mut self) -> Result<(u64, Address), TruncationReason> {
        let (record, word) = (self.register(self.roles.fp)?, u64::from(self.word_size()));
        let (outer, address) = (self.read(record)?, self.read(record.wrapping_add(word))?);
        self.registers.set(self.roles.fp, Some(outer));
        self.registers.set(self.roles.sp, Some(record.wrapping_add(2 * word)));
        Ok((address, Address::Return))
    }

    #[inline]
    fn follow(&mut self, recipe: &Recipe) -> Result<(u64, Address), TruncationReason> {
        let cfa = match &recipe.cfa {
            Cfa::Register(register, offset) => {
                self.register(*register)?.wrapping_add_signed(*offset)
            }
            Cfa::Expression(code) => evaluate(self, code, None)?,
        };
        let has_pc = recipe.signal && recipe.saved.iter().any(|it| it.0 == self.roles.pc);
        let target = if has_pc { self.roles.pc } else { self.roles.ra };
        // Copying the registers takes as long as the rest, and nearly no rule reads them.
        let is_plain = |it: &(u8, Saved)| matches!(it.1, Saved::Lost | Saved::At(_) | Saved::Is(_));
        let callee = (!recipe.saved.iter().all(is_plain)).then(|| Box::new(self.clone()));
        let mut address = self.register(target);
        self.registers.set(self.roles.sp, Some(cfa));
        for (register, saved) in &recipe.saved {
            let callee = callee.as_deref().unwrap_or(self);
            let value = match saved {
                Saved::Lost => Err(TruncationReason::FailedStep),
                // Tables still name the slot of a register that an epilogue has popped.
                Saved::At(offset) if cfa.wrapping_add_signed(*offset) < self.base => continue,
                Saved::At(offset) => self.read(cfa.wrapping_add_signed(*offset)),
                Saved::Is(offset) => Ok(cfa.wrapping_add_signed(*offset)),
                Saved::InRegister(other) => callee.register(*other),
                Saved::AtExpression(code) => {
                    evaluate(callee, code, Some(cfa)).and_then(|it| self.read(it))
                }
                Saved::IsExpression(code) => evaluate(callee, code, Some(cfa)),
            };
            self.registers.set(*register, value.ok());
            if *register == target {
                address = value;
            }
        }
        Ok((address?, if recipe.signal { Address::Exact } else { Address::Return }))
    }
}
