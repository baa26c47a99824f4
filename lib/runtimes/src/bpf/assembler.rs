//! Writes the few kinds of BPF instruction that a walk of frames needs.

use std::os::fd::AsRawFd;

use super::syscall::Map;

/// A call takes R1 to R5, and destroys them. It gives R0, and keeps R6 to R9.
#[derive(Clone, Copy)]
pub struct Register(u8);

pub const R0: Register = Register(0);
pub const R1: Register = Register(1);
pub const R2: Register = Register(2);
pub const R3: Register = Register(3);
pub const R4: Register = Register(4);
pub const R5: Register = Register(5);
pub const R6: Register = Register(6);
pub const R7: Register = Register(7);
pub const R8: Register = Register(8);
pub const R9: Register = Register(9);
/// The top of the program's own stack.
pub const FP: Register = Register(10);

/// The kernel's functions, by their numbers.
pub enum Helper {
    MapLookUp = 1,
    MapUpdate = 2,
    TailCall = 12,
    CurrentIds = 14,
    PerfEventOutput = 25,
    ReadUser = 112,
    IdsInNamespace = 120,
}

/// The values are the opcodes for 64 bits and a constant.
#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x07,
    Multiply = 0x27,
    Or = 0x47,
    And = 0x57,
    ShiftLeft = 0x67,
    Move = 0xb7,
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x15,
    AtLeast = 0x35,
    NotEqual = 0x55,
}

/// The bit of an opcode that takes a register in place of the constant.
const FROM_REGISTER: u8 = 0x08;

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Assembler {
    instructions: Vec<[u8; 8]>,
    /// The index of the instruction at each label.
    labels: Vec<usize>,
    jumps: Vec<(usize, Label)>,
}

fn size_bits(bytes: u8) -> u8 {
    match bytes {
        1 => 0x10,
        4 => 0x00,
        _ => 0x18,
    }
}

impl Assembler {
    fn push(
        &mut self,
        opcode: u8,
        to: Register,
        from: Register,
        offset: i16,
        value: i32,
    ) -> &mut Self {
        let ([a, b], [c, d, e, f]) = (offset.to_le_bytes(), value.to_le_bytes());
        self.instructions.push([opcode, from.0 << 4 | to.0, a, b, c, d, e, f]);
        self
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) -> &mut Self {
        self.labels[label.0] = self.instructions.len();
        self
    }

    pub fn with_constant(&mut self, operation: Operation, to: Register, value: i32) -> &mut Self {
        self.push(operation as u8, to, R0, 0, value)
    }

    pub fn with_register(
        &mut self,
        operation: Operation,
        to: Register,
        from: Register,
    ) -> &mut Self {
        self.push(operation as u8 | FROM_REGISTER, to, from, 0, 0)
    }

    pub fn copy(&mut self, to: Register, from: Register) -> &mut Self {
        self.with_register(Operation::Move, to, from)
    }

    pub fn set(&mut self, to: Register, value: u64) -> &mut Self {
        self.push(0x18, to, R0, 0, value as i32).push(0, R0, R0, 0, (value >> 32) as i32)
    }

    pub fn map(&mut self, to: Register, map: &Map) -> &mut Self {
        // A source of 1 says that the constant is a map's descriptor.
        self.push(0x18, to, R1, 0, map.0.as_raw_fd()).push(0, R0, R0, 0, 0)
    }

    pub fn address(&mut self, to: Register, base: Register, offset: i32) -> &mut Self {
        self.copy(to, base).with_constant(Operation::Add, to, offset)
    }

    pub fn load(&mut self, bytes: u8, to: Register, base: Register, offset: i16) -> &mut Self {
        self.push(0x61 | size_bits(bytes), to, base, offset, 0)
    }

    pub fn store(&mut self, bytes: u8, base: Register, offset: i16, from: Register) -> &mut Self {
        self.push(0x63 | size_bits(bytes), base, from, offset, 0)
    }

    pub fn call(&mut self, helper: Helper) -> &mut Self {
        self.push(0x85, R0, R0, 0, helper as i32)
    }

    fn jump_by(
        &mut self,
        opcode: u8,
        registers: [Register; 2],
        value: i32,
        to: Label,
    ) -> &mut Self {
        self.jumps.push((self.instructions.len(), to));
        self.push(opcode, registers[0], registers[1], 0, value)
    }

    pub fn jump(&mut self, to: Label) -> &mut Self {
        self.jump_by(0x05, [R0, R0], 0, to)
    }

    pub fn jump_if(&mut self, left: Register, test: Test, right: i32, to: Label) -> &mut Self {
        self.jump_by(test as u8, [left, R0], right, to)
    }

    pub fn jump_if_different(&mut self, left: Register, right: Register, to: Label) -> &mut Self {
        self.jump_by(Test::NotEqual as u8 | FROM_REGISTER, [left, right], 0, to)
    }

    /// Puts in R0 the value whose key is at this place of the stack, or 0.
    pub fn look_up(&mut self, map: &Map, key: i16) -> &mut Self {
        self.map(R1, map).address(R2, FP, key.into()).call(Helper::MapLookUp)
    }

    /// Copies memory of the process to this place of the stack. If that fails, the place has zeros
    /// and R0 does not.
    pub fn read_user(&mut self, to: i16, bytes: u64, base: Register, offset: u64) -> &mut Self {
        self.address(R3, base, offset as i32).address(R1, FP, to.into());
        self.with_constant(Operation::Move, R2, bytes as i32).call(Helper::ReadUser)
    }

    /// Ends the program, and has the kernel write the sample as usual.
    pub fn keep_sample(&mut self) -> &mut Self {
        self.with_constant(Operation::Move, R0, 1).push(0x95, R0, R0, 0, 0)
    }

    pub fn finish(mut self) -> Vec<u8> {
        for &(from, to) in &self.jumps {
            let distance = self.labels[to.0] as i16 - from as i16 - 1;
            self.instructions[from][2..4].copy_from_slice(&distance.to_le_bytes());
        }
        self.instructions.concat()
    }
}
