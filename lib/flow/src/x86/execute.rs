//! Applies an instruction to what is known of the registers.
//!
//! Only the few instructions that jump tables are built from are understood. Any other makes what
//! it writes unknown.

use iced_x86::{Code, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::decode;
use super::operands::{Operands, STACK_POINTER, number};
use super::transfer::writes;
use crate::abstract_state::MemorySlot;
use crate::abstract_value::AbstractValue;
use crate::isa::{CodeBytes, Effect};

const TOP_OF_STACK: MemorySlot =
    MemorySlot { base: Some(STACK_POINTER), index: None, displacement: 0 };
/// The registers that a callee may change, by their numbers in the encoding.
const SCRATCH_32: &[u8] = &[0, 1, 2];
const SCRATCH_64: &[u8] = &[0, 1, 2, 6, 7, 8, 9, 10, 11];

pub fn execute(operands: &mut Operands<'_>, info: &mut InstructionInfoFactory) -> Effect {
    let instruction = operands.instruction;
    if instruction.rflags_modified() != 0 {
        operands.state.compared = None;
    }
    let bounds = |when_taken, strictly| Effect::Bounds { when_taken, strictly };
    match instruction.mnemonic() {
        Mnemonic::Ja => return bounds(false, false),
        Mnemonic::Jae => return bounds(false, true),
        Mnemonic::Jbe => return bounds(true, false),
        Mnemonic::Jb => return bounds(true, true),
        Mnemonic::Jmp if instruction.is_jmp_near_indirect() => {
            return Effect::JumpsTo(operands.read(0));
        }
        Mnemonic::Call => call(operands),
        Mnemonic::Cmp => compare(operands),
        Mnemonic::Cdqe => {}
        _ if decode::is_nop(instruction) => {}
        _ if move_stack(operands) => {}
        _ => match result(operands) {
            Some(value) => operands.write(value),
            None => forget(operands, info),
        },
    }
    Effect::None
}

/// The new value of the first operand, for an instruction that writes nothing else.
fn result(operands: &mut Operands<'_>) -> Option<AbstractValue> {
    let instruction = operands.instruction;
    let immediate = instruction.try_immediate(1).ok();
    Some(match instruction.mnemonic() {
        Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Movsx => copy(operands),
        Mnemonic::Movzx => {
            copy(operands).narrowed(if operands.size(1) == 1 { 0xff } else { 0xffff })
        }
        Mnemonic::Lea => operands.address(),
        Mnemonic::Add => operands.sum(operands.read(0), operands.read(1)),
        Mnemonic::And => AbstractValue::UNKNOWN.narrowed(immediate?.try_into().ok()?),
        Mnemonic::Shl => operands.read(0).times(1 << immediate.filter(|&bits| bits < 12)?),
        // Without optimisation, clang checks an index by subtracting from a copy of it.
        Mnemonic::Sub => {
            compare(operands);
            AbstractValue::UNKNOWN
        }
        _ => return None,
    })
}

fn copy(operands: &mut Operands<'_>) -> AbstractValue {
    let value = operands.read(1);
    if value.is_number() && operands.instruction.op1_kind() == OpKind::Register {
        name(operands, 1).map_or(value, |_| operands.read(1))
    } else {
        value
    }
}

fn compare(operands: &mut Operands<'_>) {
    if let Ok(constant) = operands.instruction.try_immediate(1) {
        let constant = constant & (u64::MAX >> (64 - 8 * operands.size(0).clamp(1, 8)));
        operands.state.compared = name(operands, 0).zip(constant.try_into().ok());
    }
}

/// Makes an operand a number with a name. A new name is the address of this instruction.
fn name(operands: &mut Operands<'_>, operand: u32) -> Option<u32> {
    let own = operands.instruction.ip() as u32;
    let (name, value) = operands.read(operand).named(own);
    match operands.instruction.op_kind(operand) {
        OpKind::Register => {
            operands.state.refine(number(operands.instruction.op_register(operand))?, value)
        }
        _ => operands.state.store(operands.slot()?, value),
    }
    Some(name)
}

fn call(operands: &mut Operands<'_>) {
    let here = AbstractValue::Constant(operands.instruction.next_ip());
    let target = operands.instruction.near_branch_target();
    // 32-bit code learns its own address by `call 1f; 1: pop`, or from a thunk.
    if target == operands.instruction.next_ip() {
        push(operands, here);
    } else if let Some(register) = thunk_register(operands, target) {
        operands.state.set(register, here);
    } else {
        operands.state.compared = None;
        for &register in if operands.bitness == 32 { SCRATCH_32 } else { SCRATCH_64 } {
            // gcc keeps a table's address in one of these when it knows that a callee leaves it
            // alone. Code never reads a register that was overwritten, so keeping it is safe.
            if register == 0
                || !matches!(operands.state.register(register), AbstractValue::Constant(_))
            {
                operands.state.set(register, AbstractValue::UNKNOWN);
            }
        }
    }
}

/// The register into which the code at an address copies its return address.
fn thunk_register(operands: &Operands<'_>, address: u64) -> Option<u8> {
    let bytes = (operands.bitness == 32).then(|| operands.program.bytes(address))?;
    let mut thunk = decode::instructions(32, CodeBytes { address, bytes });
    let (load, leave) = (thunk.next()?, thunk.next()?);
    let is_thunk = load.code() == Code::Mov_r32_rm32
        && load.memory_base() == Register::ESP
        && load.memory_displacement64() == 0
        && leave.code() == Code::Retnd;
    number(load.op0_register()).filter(|_| is_thunk)
}

/// Handles the instructions that move the stack pointer by a known distance.
fn move_stack(operands: &mut Operands<'_>) -> bool {
    let instruction = operands.instruction;
    let is_on_pointer = number(instruction.op0_register()) == Some(STACK_POINTER);
    match (instruction.mnemonic(), instruction.try_immediate(1)) {
        (Mnemonic::Push, _) => {
            let value = operands.read(0);
            push(operands, value);
        }
        (Mnemonic::Pop, _) => {
            let value = operands.state.load(TOP_OF_STACK).unwrap_or(AbstractValue::UNKNOWN);
            operands.state.store(TOP_OF_STACK, AbstractValue::UNKNOWN);
            operands.state.advance(STACK_POINTER, (operands.bitness / 8).into());
            operands.write(value);
        }
        (Mnemonic::Add, Ok(distance)) if is_on_pointer => {
            operands.state.advance(STACK_POINTER, operands.signed(distance));
        }
        (Mnemonic::Sub, Ok(distance)) if is_on_pointer => {
            operands.state.advance(STACK_POINTER, operands.signed(distance).wrapping_neg());
        }
        _ => return false,
    }
    true
}

fn push(operands: &mut Operands<'_>, value: AbstractValue) {
    operands.state.advance(STACK_POINTER, u64::from(operands.bitness / 8).wrapping_neg());
    operands.state.store(TOP_OF_STACK, value);
}

fn forget(operands: &mut Operands<'_>, info: &mut InstructionInfoFactory) {
    // A conditional move is a join of two paths.
    let is_choice = operands.instruction.op0_kind() == OpKind::Register
        && (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&operands.instruction.mnemonic());
    if is_choice {
        return operands.write(operands.read(0).join(operands.read(1)));
    }
    let info = info.info(operands.instruction);
    if operands.instruction.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
        operands.write(AbstractValue::UNKNOWN);
    }
    for used in info.used_registers().iter().filter(|used| writes(used.access())) {
        if let Some(register) = number(used.register()) {
            operands.state.set(register, AbstractValue::UNKNOWN);
        }
    }
}
