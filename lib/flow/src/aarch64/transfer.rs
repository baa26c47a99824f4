//! Tells what an aarch64 instruction does with pointers.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand};

use super::decode::Word;
use super::operands::{Memory, immediate, is_wide, left_shift, outputs, register, shifted};
use crate::graph::Flow;
use crate::transfer::{Source, Sum, Transfer};

/// A bit for each register that a callee may change: x0 to x18, and the link register.
const SCRATCH: u32 = 0x4007_ffff;

pub fn transfer(word: &Word) -> Transfer {
    let Some(instruction) = &word.instruction else {
        // Where any instruction has its result. SVE's loads and stores write no general register.
        let is_memory = word.is_sve() && word.bits >> 31 == 1;
        let clobbered = if is_memory { 0 } else { 1 << (word.bits & 31) & u32::MAX >> 1 };
        return Transfer { clobbered, ..Transfer::default() };
    };
    let operands = instruction.operands;
    let written = operands[outputs(instruction)].iter().fold(0, |bits, &it| match it {
        Operand::RegisterPair(_, first @ ..30) => bits | 3 << first,
        _ => register(it).map_or(bits, |register| bits | 1 << register),
    });
    let clobbered = if word.flow() == Flow::Call { SCRATCH } else { written };
    let mut transfer = Transfer { clobbered, is_explicit: true, ..Transfer::default() };
    match Memory::of(instruction) {
        Some(memory) => access(instruction, memory, &mut transfer),
        None => transfer.writes[0] = register(operands[0]).and_then(|it| Some((it, source(word)?))),
    }
    transfer
}

fn access(instruction: &Instruction, memory: Memory, transfer: &mut Transfer) {
    use Opcode::{LDAPR, LDAR, LDNP, LDP, LDR, LDUR, STNP, STP};
    let Memory { base, offset, bytes, .. } = memory;
    let index = memory.index.map(|(register, bits)| (register, 1 << bits));
    let pointers = [0, 1].map(|at| {
        register(instruction.operands[at]).filter(|_| at < memory.position && bytes == 8)
    });
    let is_pair = matches!(instruction.opcode, STP | STNP | LDP | LDNP);
    let size = if is_pair { 2 * bytes } else { bytes };
    transfer.memory = Some((Sum { index, ..Sum::offset(base, offset) }, size));
    if !memory.is_load {
        (transfer.is_store, transfer.stored) = (true, pointers);
    } else if matches!(instruction.opcode, LDR | LDUR | LDAR | LDAPR | LDP | LDNP) {
        transfer.writes[0] = pointers[0].map(|it| (it, Source::Load(0)));
        transfer.writes[1] = pointers[1].map(|it| (it, Source::Load(8)));
    }
    match memory.step {
        Some(Some(step)) => transfer.writes[2] = Some((base, Source::Sum(Sum::offset(base, step)))),
        Some(None) => transfer.clobbered |= 1 << base,
        None => {}
    }
}

/// The new value of the first operand.
fn source(word: &Word) -> Option<Source> {
    use Opcode::*;
    let instruction = word.instruction.as_ref()?;
    let [result, first, second, third] = instruction.operands;
    let is_zero = |it| matches!(it, Operand::Register(_, 31) | Operand::RegShift(_, _, _, 31));
    let sum = match instruction.opcode {
        ADRP => return word.relative_address().map(Source::Page),
        ADR => Sum::address(word.relative_address()?),
        MOVZ => Sum::number(immediate(first)? as i64),
        ORR if is_zero(first) && is_zero(second) => Sum::number(0),
        ORR if is_zero(first) => {
            let (register, _, bits) = shifted(second)?;
            if bits == 0 {
                Sum::offset(register, 0)
            } else {
                Sum::scaled(None, register, 1 << bits)
            }
        }
        ADD | ADDS | SUB | SUBS => {
            let sign = if matches!(instruction.opcode, ADD | ADDS) { 1 } else { -1 };
            match (immediate(second), shifted(second)) {
                (Some(it), _) => Sum::offset(register(first)?, i64::from(sign) * it as i64),
                (_, Some((index, _, bits))) => Sum::scaled(register(first), index, sign << bits),
                _ => return None,
            }
        }
        UBFM | SBFM => {
            let factor = 1 << left_shift(instruction)?;
            return Some(Source::NarrowSum(Sum::scaled(None, register(first)?, factor)));
        }
        MADD | SMADDL | UMADDL => {
            let (left, right) = (register(first)?, register(second)?);
            return Some(Source::Product { left, right, addend: register(third) });
        }
        CSEL if is_wide(result) => {
            return Some(Source::Either(register(first)?, register(second)?));
        }
        _ => return None,
    };
    Some(if is_wide(result) { Source::Sum(sum) } else { Source::NarrowSum(sum) })
}
