//! Applies an instruction to what is known of the registers.
//!
//! Only the few instructions that jump tables are built from are understood. Any other makes what
//! it writes unknown.

use iced_x86::{Code, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::decode;
use super::operands::{Execution, STACK_POINTER, number};
use crate::indirect::{Slot, Value};
use crate::isa::{Effect, Encoded};

const TOP_OF_STACK: Slot = Slot { base: Some(STACK_POINTER), index: None, displacement: 0 };
/// The registers that a callee may change, by their numbers in the encoding.
const SCRATCH_32: &[u8] = &[0, 1, 2];
const SCRATCH_64: &[u8] = &[0, 1, 2, 6, 7, 8, 9, 10, 11];

impl Execution<'_> {
    pub fn run(mut self, info: &mut InstructionInfoFactory) -> Effect {
        let instruction = self.instruction;
        if instruction.rflags_modified() != 0 {
            self.state.compared = None;
        }
        let bounds = |when_taken, strictly| Effect::Bounds { when_taken, strictly };
        match instruction.mnemonic() {
            Mnemonic::Ja => return bounds(false, false),
            Mnemonic::Jae => return bounds(false, true),
            Mnemonic::Jbe => return bounds(true, false),
            Mnemonic::Jb => return bounds(true, true),
            Mnemonic::Jmp if instruction.is_jmp_near_indirect() => {
                return Effect::JumpsTo(self.read(0));
            }
            Mnemonic::Call => self.call(),
            Mnemonic::Cmp => self.compare(),
            Mnemonic::Cdqe => {}
            _ if decode::is_nop(instruction) => {}
            _ if self.move_stack() => {}
            _ => match self.result() {
                Some(value) => self.write(value),
                None => self.forget(info),
            },
        }
        Effect::None
    }

    /// The new value of the first operand, for an instruction that writes nothing else.
    fn result(&mut self) -> Option<Value> {
        let instruction = self.instruction;
        let immediate = instruction.try_immediate(1).ok();
        Some(match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Movsx => self.copy(),
            Mnemonic::Movzx => self.copy().narrowed(if self.size(1) == 1 { 0xff } else { 0xffff }),
            Mnemonic::Lea => self.address(),
            Mnemonic::Add => self.sum(self.read(0), self.read(1)),
            Mnemonic::And => Value::UNKNOWN.narrowed(immediate?.try_into().ok()?),
            Mnemonic::Shl => self.read(0).times(1 << immediate.filter(|&bits| bits < 12)?),
            // Without optimisation, clang checks an index by subtracting from a copy of it.
            Mnemonic::Sub => {
                self.compare();
                Value::UNKNOWN
            }
            _ => return None,
        })
    }

    fn copy(&mut self) -> Value {
        let value = self.read(1);
        if value.is_number() && self.instruction.op1_kind() == OpKind::Register {
            self.name(1).map_or(value, |_| self.read(1))
        } else {
            value
        }
    }

    fn compare(&mut self) {
        if let Ok(constant) = self.instruction.try_immediate(1) {
            let constant = constant & (u64::MAX >> (64 - 8 * self.size(0).clamp(1, 8)));
            self.state.compared = self.name(0).zip(constant.try_into().ok());
        }
    }

    /// Makes an operand a number with a name. A new name is the address of this instruction.
    fn name(&mut self, operand: u32) -> Option<u32> {
        let own = self.instruction.ip() as u32;
        let (name, value) = self.read(operand).named(own);
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                self.state.refine(number(self.instruction.op_register(operand))?, value)
            }
            _ => self.state.store(self.slot()?, value),
        }
        Some(name)
    }

    fn call(&mut self) {
        let here = Value::Constant(self.instruction.next_ip());
        let target = self.instruction.near_branch_target();
        // 32-bit code learns its own address by `call 1f; 1: pop`, or from a thunk.
        if target == self.instruction.next_ip() {
            self.push(here);
        } else if let Some(register) = self.thunk_register(target) {
            self.state.set(register, here);
        } else {
            self.state.compared = None;
            for &register in if self.bitness == 32 { SCRATCH_32 } else { SCRATCH_64 } {
                // gcc keeps a table's address in one of these when it knows that a callee leaves it
                // alone. Code never reads a register that was overwritten, so keeping it is safe.
                if register == 0 || !matches!(self.state.register(register), Value::Constant(_)) {
                    self.state.set(register, Value::UNKNOWN);
                }
            }
        }
    }

    /// The register into which the code at an address copies its return address.
    fn thunk_register(&self, address: u64) -> Option<u8> {
        let bytes = (self.bitness == 32).then(|| self.program.bytes(address))?;
        let mut thunk = decode::instructions(32, Encoded { address, bytes });
        let (load, leave) = (thunk.next()?, thunk.next()?);
        let is_thunk = load.code() == Code::Mov_r32_rm32
            && load.memory_base() == Register::ESP
            && load.memory_displacement64() == 0
            && leave.code() == Code::Retnd;
        number(load.op0_register()).filter(|_| is_thunk)
    }

    /// Handles the instructions that move the stack pointer by a known distance.
    fn move_stack(&mut self) -> bool {
        let instruction = self.instruction;
        let is_on_pointer = number(instruction.op0_register()) == Some(STACK_POINTER);
        match (instruction.mnemonic(), instruction.try_immediate(1)) {
            (Mnemonic::Push, _) => self.push(self.read(0)),
            (Mnemonic::Pop, _) => {
                let value = self.state.load(TOP_OF_STACK).unwrap_or(Value::UNKNOWN);
                self.state.store(TOP_OF_STACK, Value::UNKNOWN);
                self.state.advance(STACK_POINTER, (self.bitness / 8).into());
                self.write(value);
            }
            (Mnemonic::Add, Ok(distance)) if is_on_pointer => {
                self.state.advance(STACK_POINTER, self.signed(distance));
            }
            (Mnemonic::Sub, Ok(distance)) if is_on_pointer => {
                self.state.advance(STACK_POINTER, self.signed(distance).wrapping_neg());
            }
            _ => return false,
        }
        true
    }

    fn push(&mut self, value: Value) {
        self.state.advance(STACK_POINTER, u64::from(self.bitness / 8).wrapping_neg());
        self.state.store(TOP_OF_STACK, value);
    }

    fn forget(&mut self, info: &mut InstructionInfoFactory) {
        let writes = |access| {
            use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
            matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
        };
        // A conditional move is a join of two paths.
        let is_choice = self.instruction.op0_kind() == OpKind::Register
            && (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&self.instruction.mnemonic());
        if is_choice {
            return self.write(self.read(0).join(self.read(1)));
        }
        let info = info.info(self.instruction);
        if self.instruction.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
            self.write(Value::UNKNOWN);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            if let Some(register) = number(used.register()) {
                self.state.set(register, Value::UNKNOWN);
            }
        }
    }
}
