//! Tells what an x86 instruction does with pointers.

use iced_x86::{Instruction, InstructionInfoFactory, InstructionInfoOptions};
use iced_x86::{Mnemonic, OpAccess, OpKind, Register};

use super::decode::{LOWEST_FIXED_ADDRESS, is_nop, is_thread_local};
use super::names::dwarf_number;
use crate::transfer::{Source, Sum, Transfer};

/// A bit for each register that a callee may change.
const SCRATCH_32: u32 = 0b111;
const SCRATCH_64: u32 = 0b1111_0011_0111;

pub struct Translator<'a> {
    pub instruction: &'a Instruction,
    pub bitness: u32,
}

impl Translator<'_> {
    pub fn transfer(&self, info: &mut InstructionInfoFactory) -> Transfer {
        let (instruction, width) = (self.instruction, self.bitness as u8 / 8);
        if instruction.is_invalid() || is_nop(instruction) {
            return Transfer::default();
        }
        let has_memory = instruction.mnemonic() != Mnemonic::Lea
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let memory = has_memory.then(|| self.address()).flatten();
        let size = || instruction.memory_size().size().clamp(1, 255) as u8;
        let mut transfer = Transfer {
            memory: memory.map(|it| (it, size())),
            is_explicit: true,
            ..Default::default()
        };
        let stack = self.number(if self.bitness == 64 { Register::RSP } else { Register::ESP });
        let stack = stack.unwrap_or_default();
        let on_stack = |distance: i64| Some((Sum::offset(stack, distance), width));
        let moved = |distance: i64| Some((stack, Source::Sum(Sum::offset(stack, distance))));
        let first = self.operand(0);
        if let Some(written) = first.and_then(|it| Some((it, self.source(it)?))) {
            transfer.writes[0] = Some(written);
            return transfer;
        }
        match (instruction.mnemonic(), first) {
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Jmp | Mnemonic::Ret, _) => {}
            _ if instruction.is_jcc_short_or_near() => {}
            (Mnemonic::Call, _) => {
                transfer.clobbered = if self.bitness == 64 { SCRATCH_64 } else { SCRATCH_32 };
            }
            (Mnemonic::Push, register) => {
                transfer.writes[0] = moved(-i64::from(width));
                if !has_memory {
                    (transfer.memory, transfer.stored[0]) = (on_stack(-i64::from(width)), register);
                    (transfer.is_explicit, transfer.is_store) = (false, true);
                }
            }
            (Mnemonic::Pop, Some(register)) => {
                (transfer.memory, transfer.is_explicit) = (on_stack(0), false);
                transfer.writes = [moved(width.into()), Some((register, Source::Load(0))), None];
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                transfer.is_store = true;
                transfer.stored[0] = self.operand(1).filter(|_| size() == width);
            }
            (Mnemonic::Cdqe, _) => {
                transfer.writes[0] = Some((0, Source::NarrowSum(Sum::offset(0, 0))))
            }
            (Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::And, Some(register)) => {
                transfer.clobbered = 1 << register;
            }
            _ => {
                let info = info.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
                let written = info.used_registers().iter().filter(|it| writes(it.access()));
                let written = written.filter_map(|it| self.number(it.register().full_register()));
                transfer.clobbered = written.fold(0, |bits, register| bits | 1 << register);
                transfer.is_store =
                    instruction.op0_kind() == OpKind::Memory && writes(info.op0_access());
            }
        }
        transfer
    }

    fn number(&self, register: Register) -> Option<u8> {
        register.is_gpr().then(|| dwarf_number(register, self.bitness))?.map(|it| it as u8)
    }

    fn operand(&self, operand: u32) -> Option<u8> {
        let is_register = operand < self.instruction.op_count()
            && self.instruction.op_kind(operand) == OpKind::Register;
        is_register.then(|| self.number(self.instruction.op_register(operand)))?
    }

    fn address(&self) -> Option<Sum> {
        let instruction = self.instruction;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let displacement = instruction.memory_displacement64();
        if is_thread_local(instruction) || index.is_vector_register() {
            return None;
        }
        let constant =
            if self.bitness == 32 { (displacement as i32).into() } else { displacement as i64 };
        Some(Sum {
            base: self.number(base),
            index: self.number(index).map(|it| (it, instruction.memory_index_scale() as i32)),
            constant,
            is_address: base == Register::RIP || is_fixed_address(constant),
        })
    }

    /// The new value of the first operand, which is `register`, if nothing else is written.
    fn source(&self, register: u8) -> Option<Source> {
        let instruction = self.instruction;
        let bytes = instruction.op0_register().size();
        let is_wide = bytes as u32 == self.bitness / 8;
        let last = instruction.op_count().checked_sub(1).filter(|_| bytes >= 4)?;
        let immediate = instruction.try_immediate(last).ok();
        let immediate = immediate.map(|it| if bytes == 4 { (it as i32).into() } else { it as i64 });
        let (other, loads) =
            (self.operand(1), last == 1 && instruction.op1_kind() == OpKind::Memory);
        let sum = match (instruction.mnemonic(), other, immediate) {
            (Mnemonic::Mov, ..) if loads && is_wide => return Some(Source::Load(0)),
            (Mnemonic::Add, ..) if loads && is_wide => return Some(Source::LoadPlus(register)),
            (Mnemonic::Mov, _, Some(it)) if is_fixed_address(it) => {
                return Some(Source::Sum(Sum::address(it as u64)));
            }
            (Mnemonic::Movsxd, Some(other), _) => {
                return Some(Source::NarrowSum(Sum::offset(other, 0)));
            }
            (Mnemonic::Mov, Some(other), _) => Sum::offset(other, 0),
            (Mnemonic::Mov, _, Some(constant)) => Sum::number(constant),
            (Mnemonic::Xor, ..) if other == Some(register) => Sum::number(0),
            (Mnemonic::Lea, ..) => self.address()?,
            (Mnemonic::Add, Some(other), _) => Sum::scaled(Some(register), other, 1),
            (Mnemonic::Sub, Some(other), _) => Sum::scaled(Some(register), other, -1),
            (Mnemonic::Add, _, Some(constant)) => {
                Sum { is_address: is_fixed_address(constant), ..Sum::offset(register, constant) }
            }
            (Mnemonic::Sub, _, Some(constant)) => Sum::offset(register, constant.wrapping_neg()),
            (Mnemonic::Inc, ..) => Sum::offset(register, 1),
            (Mnemonic::Dec, ..) => Sum::offset(register, -1),
            (Mnemonic::Shl, _, Some(bits @ 0..24)) => Sum::scaled(None, register, 1 << bits),
            (Mnemonic::Imul, Some(other), Some(it)) => Sum::scaled(None, other, it as i32),
            (mnemonic, Some(other), _)
                if is_wide && (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&mnemonic) =>
            {
                return Some(Source::Either(register, other));
            }
            _ => return None,
        };
        Some(if is_wide { Source::Sum(sum) } else { Source::NarrowSum(sum) })
    }
}

fn is_fixed_address(constant: i64) -> bool {
    constant >= LOWEST_FIXED_ADDRESS as i64
}

pub fn writes(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}
