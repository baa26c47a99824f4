//! Reads and writes an instruction's operands, in terms of what is known of their values.

use iced_x86::{Instruction, OpKind, Register};

use super::decode;
use crate::abstract_state::{AbstractState, MemorySlot};
use crate::abstract_value::{AbstractValue, JumpTable};
use crate::program::Program;

pub const STACK_POINTER: u8 = 4;
const FRAME_POINTER: u8 = 5;

/// One instruction, and the state that it changes.
pub struct Operands<'a> {
    pub instruction: &'a Instruction,
    pub state: &'a mut AbstractState,
    pub program: &'a dyn Program,
    pub bitness: u32,
    /// The GOT's address in 32-bit code.
    pub got: Option<u64>,
}

impl Operands<'_> {
    pub fn read(&self, operand: u32) -> AbstractValue {
        let instruction = self.instruction;
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => self.load(),
            _ => instruction
                .try_immediate(operand)
                .map_or(AbstractValue::UNKNOWN, AbstractValue::Constant),
        }
    }

    fn register(&self, register: Register) -> AbstractValue {
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        number(register)
            .filter(|_| !is_high_byte)
            .map_or(AbstractValue::UNKNOWN, |n| self.state.register(n))
    }

    fn load(&self) -> AbstractValue {
        if let Some(value) = self.slot().and_then(|slot| self.state.load(slot)) {
            return value;
        }
        let width = self.instruction.memory_size().size() as u8;
        let is_pointer = u32::from(width) * 8 == self.bitness;
        match self.address() {
            _ if decode::is_thread_local(self.instruction) => AbstractValue::UNKNOWN,
            AbstractValue::Scaled { start: Some(start), stride, bound }
                if width == 4 || is_pointer =>
            {
                AbstractValue::Entry(JumpTable::new(start, stride, width, bound))
            }
            AbstractValue::Scaled { start: None, .. } if is_pointer => AbstractValue::AnyEntry,
            AbstractValue::Constant(address) if is_pointer => {
                let pointer = self.program.pointer(address).filter(|&pointer| pointer != 0);
                pointer.map_or(AbstractValue::UNKNOWN, AbstractValue::Constant)
            }
            _ => AbstractValue::UNKNOWN,
        }
    }

    pub fn write(&mut self, value: AbstractValue) {
        if self.instruction.op0_kind() == OpKind::Register {
            if let Some(register) = number(self.instruction.op0_register()) {
                let is_full_width = self.size(0) >= 4 || value.is_number();
                self.state
                    .set(register, if is_full_width { value } else { AbstractValue::UNKNOWN });
            }
        } else if let Some(slot) = self.slot() {
            let is_local = matches!(slot.base, Some(STACK_POINTER | FRAME_POINTER));
            self.state.store(slot, if is_local { value } else { AbstractValue::UNKNOWN });
        }
    }

    pub fn address(&self) -> AbstractValue {
        let instruction = self.instruction;
        let base = match instruction.memory_base() {
            Register::None | Register::RIP => AbstractValue::Constant(0),
            base => self.register(base),
        };
        let registers = match instruction.memory_index() {
            Register::None => base,
            index if index == instruction.memory_base() => {
                base.times(instruction.memory_index_scale() as u16 + 1)
            }
            index => {
                self.sum(self.register(index).times(instruction.memory_index_scale() as u16), base)
            }
        };
        self.wrapped(registers.plus(AbstractValue::Constant(instruction.memory_displacement64())))
    }

    /// 32-bit code keeps the GOT's address in any register or stack slot, where it is easily lost.
    /// An unknown term is taken to be that address; if it is not, the table leads nowhere.
    pub fn sum(&self, a: AbstractValue, b: AbstractValue) -> AbstractValue {
        let is_partial =
            |value| matches!(value, AbstractValue::Scaled { .. } | AbstractValue::Entry(_));
        self.wrapped(match self.got {
            Some(got) if is_partial(a) && b.is_number() => a.plus(AbstractValue::Constant(got)),
            Some(got) if is_partial(b) && a.is_number() => b.plus(AbstractValue::Constant(got)),
            _ => a.plus(b),
        })
    }

    fn wrapped(&self, value: AbstractValue) -> AbstractValue {
        if self.bitness == 32 { value.truncated() } else { value }
    }

    pub fn slot(&self) -> Option<MemorySlot> {
        let instruction = self.instruction;
        let scale = instruction.memory_index_scale() as u8;
        (!decode::is_thread_local(instruction)).then(|| MemorySlot {
            base: number(instruction.memory_base()),
            index: number(instruction.memory_index()).map(|index| (index, scale)),
            displacement: self.signed(instruction.memory_displacement64()),
        })
    }

    pub fn signed(&self, value: u64) -> u64 {
        if self.bitness == 32 { value as i32 as u64 } else { value }
    }

    pub fn size(&self, operand: u32) -> usize {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        }
    }
}

/// The number of the general register that this is, or is a part of.
pub fn number(register: Register) -> Option<u8> {
    register.is_gpr().then(|| register.full_register().number() as u8)
}
