//! Applies an instruction to what is known of the registers on the way to an indirect jump.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, ShiftStyle};

use super::decode::Word;
use super::operands::{Memory, STACK_POINTER, after_movk, immediate, register, shifted};
use super::transfer::transfer;
use crate::abstract_state::{AbstractState, MemorySlot};
use crate::abstract_value::AbstractValue::{self, Constant, Entry, Number, Scaled};
use crate::abstract_value::JumpTable;
use crate::graph::Flow;
use crate::isa::Effect;
use crate::program::Program;
use crate::transfer::{Source, Sum};

pub fn execute(word: &Word, state: &mut AbstractState, program: &dyn Program) -> Effect {
    use Opcode::*;
    let bounds = |when_taken, strictly| Effect::Bounds { when_taken, strictly };
    let (transfer, own_name) = (transfer(word), word.address as u32);
    let mut results = Vec::new();
    if let Some(instruction @ Instruction { opcode, operands }) = &word.instruction {
        match (opcode, register(operands[0])) {
            (Bcc(2), _) => return bounds(false, true),
            (Bcc(3), _) => return bounds(true, true),
            (Bcc(8), _) => return bounds(false, false),
            (Bcc(9), _) => return bounds(true, false),
            (_, Some(target)) if word.flow() == Flow::Jump => {
                return Effect::JumpsTo(state.register(target));
            }
            (SUBS, _) => {
                let limit = immediate(operands[2]).and_then(|it| it.try_into().ok());
                let compared = register(operands[1]).zip(limit);
                state.compared = compared.map(|(it, limit)| (name(state, it, own_name), limit));
            }
            (ADDS | ANDS | BICS | CCMP | CCMN | FCMP | FCMPE | BL | BLR, _) => {
                state.compared = None
            }
            _ => {}
        }
        match Memory::of(instruction) {
            Some(memory) => results = access(instruction, memory, state, program),
            None => {
                let written = transfer.writes[0].map(|it| it.1);
                let result = result(instruction, written, state, own_name);
                results.extend(register(operands[0]).zip(result));
            }
        }
    }
    if let Some((STACK_POINTER, Source::Sum(sum))) = transfer.writes[2].or(transfer.writes[0])
        && let Sum { base: Some(STACK_POINTER), index: None, constant, .. } = sum
    {
        results.retain(|it| it.0 != STACK_POINTER);
        state.advance(STACK_POINTER, constant as u64);
    } else if let Some((base, _)) = transfer.writes[2] {
        state.set(base, AbstractValue::UNKNOWN);
    }
    for register in (0..STACK_POINTER).filter(|it| transfer.clobbered >> it & 1 == 1) {
        // gcc keeps a table's address in a scratch register when it knows that a callee leaves it alone.
        let is_kept = word.flow() == Flow::Call && matches!(state.register(register), Constant(_));
        if register == 0 || !is_kept {
            state.set(register, AbstractValue::UNKNOWN);
        }
    }
    results.into_iter().for_each(|(register, value)| state.set(register, value));
    Effect::None
}

/// Makes a register a number with a name.
fn name(state: &mut AbstractState, register: u8, fresh: u32) -> u32 {
    let (name, value) = state.register(register).named(fresh);
    state.refine(register, value);
    name
}

fn result(
    instruction @ Instruction { opcode, operands }: &Instruction,
    source: Option<Source>,
    state: &mut AbstractState,
    own_name: u32,
) -> Option<AbstractValue> {
    let sum = match source {
        Some(Source::Page(page)) => return Some(Constant(page)),
        Some(Source::Either(a, b)) => return Some(state.register(a).join(state.register(b))),
        Some(Source::Sum(sum) | Source::NarrowSum(sum)) => sum,
        _ if *opcode == Opcode::MOVK => {
            let Constant(old) = state.register(register(operands[0])?) else { return None };
            return Some(Constant(after_movk(instruction, old)?.0));
        }
        _ if *opcode == Opcode::AND => {
            let mask = immediate(operands[2])?.try_into().ok()?;
            let index = Some(state.register(register(operands[1])?)).filter(|_| mask >= 0xff);
            return Some(index.unwrap_or(AbstractValue::UNKNOWN).narrowed(mask));
        }
        _ => return None,
    };
    if let Sum { base: Some(it), index: None, constant: 0, .. }
    | Sum { base: None, index: Some((it, 1)), .. } = sum
    {
        if state.register(it).is_number() {
            name(state, it, own_name);
        }
        return Some(state.register(it));
    }
    let constant = Constant(sum.constant as u64);
    let base = sum.base.map_or(constant, |it| state.register(it).plus(constant));
    let Some((index, factor)) = sum.index else { return Some(base) };
    Some(match (state.register(index), shifted(operands[2])) {
        // The compilers' tables hold distances in instructions, as bytes where those are enough.
        (Entry(table), Some((_, style, shift))) if factor > 0 && table.base == 0 => {
            let is_signed = table.is_signed
                || matches!(style, ShiftStyle::SXTB | ShiftStyle::SXTH | ShiftStyle::SXTW);
            Entry(JumpTable { is_signed, shift, ..table }).plus(base)
        }
        (index, _) => base.plus(index.times(factor.try_into().ok()?)),
    })
}

/// Returns the registers that it loads.
fn access(
    instruction: &Instruction,
    memory: Memory,
    state: &mut AbstractState,
    program: &dyn Program,
) -> Vec<(u8, AbstractValue)> {
    use Opcode::*;
    let mut loaded = Vec::new();
    let is_plain = matches!(
        instruction.opcode,
        LDR | LDUR | LDRB | LDRH | LDRSB | LDRSH | LDRSW | LDURSW | LDP
    );
    for (position, &operand) in (0..).zip(&instruction.operands[..memory.position]) {
        let offset = (memory.offset + position * i64::from(memory.bytes)) as u64;
        let slot =
            MemorySlot { base: Some(memory.base), index: memory.index, displacement: offset };
        if !memory.is_load {
            state.store(
                slot,
                register(operand).map_or(AbstractValue::UNKNOWN, |it| state.register(it)),
            );
        } else if let Some(register) = register(operand).filter(|_| is_plain) {
            let value = state.load(slot).unwrap_or_else(|| load(memory, offset, state, program));
            loaded.push((register, value));
        }
    }
    loaded
}

fn load(
    memory: Memory,
    offset: u64,
    state: &AbstractState,
    program: &dyn Program,
) -> AbstractValue {
    let base = state.register(memory.base).plus(Constant(offset));
    let address = match memory.index.map(|(it, bits)| (state.register(it), bits)) {
        Some((index @ Number { .. }, 0)) => {
            base.plus(Scaled { start: Some(0), stride: 1, bound: index.bound() })
        }
        Some((index, bits)) => base.plus(index.times(1 << bits)),
        None => base,
    };
    match address {
        Scaled { start: Some(start), stride, bound } => {
            let table = JumpTable::new(start, stride, memory.bytes, bound);
            Entry(JumpTable { is_signed: memory.is_signed, ..table })
        }
        Scaled { start: None, .. } if memory.bytes == 8 => AbstractValue::AnyEntry,
        Constant(slot) if memory.bytes == 8 => {
            program.pointer(slot).map_or(AbstractValue::UNKNOWN, Constant)
        }
        _ if memory.bytes < 4 => AbstractValue::UNKNOWN.narrowed((1 << (8 * memory.bytes)) - 1),
        _ => AbstractValue::UNKNOWN,
    }
}
