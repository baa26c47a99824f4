//! Splits bytes into instructions where objdump does, and tells how each passes control on.

use iced_x86::{Code, CodeSize, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use iced_x86::{OpKind, Register};

use super::vectors::vector_use;
use crate::graph::Flow;
use crate::isa::{CodeBytes, Decoded, Target};

pub const FWAIT: u8 = 0x9b;
/// Executables that are not position-independent are linked here or above. A lower immediate that
/// equals an address does so by chance.
pub const LOWEST_FIXED_ADDRESS: u64 = 0x20_0000;

/// Covers every byte. One that starts no instruction becomes an invalid instruction of its own.
pub fn instructions(bitness: u32, code: CodeBytes<'_>) -> impl Iterator<Item = Instruction> {
    let mut decoder = Decoder::with_ip(bitness, code.bytes, code.address, DecoderOptions::NONE);
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = code.bytes.get(offset..).filter(|rest| !rest.is_empty())?;
        let address = code.address.wrapping_add(offset as u64);
        // objdump reads `fwait` as a prefix of the x87 instruction after it.
        let waits = usize::from(matches!(rest, [FWAIT, 0xd8..=0xdf, _, ..]));
        decoder.set_position(offset + waits).ok()?;
        decoder.set_ip(address.wrapping_add(waits as u64));
        let mut instruction = decoder.decode();
        if instruction.is_invalid() {
            instruction = Instruction::default();
            instruction.set_len(1);
        } else {
            instruction.set_len(instruction.len() + waits);
        }
        instruction.set_ip(address);
        offset += instruction.len();
        Some(instruction)
    })
}

pub fn first(bitness: u32, code: CodeBytes<'_>) -> Instruction {
    instructions(bitness, code).next().unwrap_or_default()
}

pub fn classify(instruction: &Instruction, bytes: &[u8]) -> Decoded {
    let flow = flow(instruction);
    let target = match (flow, instruction.op0_kind()) {
        (Flow::Next | Flow::Return | Flow::Stop, _) => Target::None,
        (_, OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64) => {
            Target::Direct(instruction.near_branch_target())
        }
        (_, OpKind::Memory) => fixed_address(instruction).map_or(Target::Computed, Target::Slot),
        _ => Target::Computed,
    };
    let is_zeros = bytes[..instruction.len()].iter().all(|&byte| byte == 0);
    let is_epilogue = match instruction.mnemonic() {
        Mnemonic::Leave => true,
        // A pop into a scratch register only drops the argument of a call.
        Mnemonic::Pop => {
            !matches!(instruction.op0_register(), Register::EAX | Register::ECX | Register::EDX)
        }
        // 32-bit code adds to its stack pointer after every call.
        Mnemonic::Add => instruction.op0_register() == Register::RSP,
        _ => false,
    };
    Decoded {
        address: instruction.ip(),
        length: instruction.len() as u8,
        flow,
        target,
        is_filler: is_zeros || is_nop(instruction) || instruction.code() == Code::Int3,
        is_epilogue,
        vectors: vector_use(instruction),
    }
}

fn flow(instruction: &Instruction) -> Flow {
    match instruction.mnemonic() {
        // The kernel waits with it. Anywhere else it faults, and C libraries use it for that.
        Mnemonic::Hlt if instruction.ip() >> 63 == 0 => return Flow::Stop,
        Mnemonic::Int3 => return Flow::Stop,
        Mnemonic::Xbegin => return Flow::Branch,
        _ => {}
    }
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
        FlowControl::ConditionalBranch => Flow::Branch,
        // iced counts `syscall` and its kind as calls.
        FlowControl::Call | FlowControl::IndirectCall if instruction.op_count() > 0 => Flow::Call,
        FlowControl::Return => Flow::Return,
        FlowControl::Exception => Flow::Stop,
        _ => Flow::Next,
    }
}

/// Includes the moves of a register to itself with which 32-bit code is aligned. In 64-bit code
/// those clear the register's upper half.
pub fn is_nop(instruction: &Instruction) -> bool {
    let is_32_bit = instruction.code_size() == CodeSize::Code32;
    match instruction.code() {
        Code::Lea_r32_m if is_32_bit => {
            instruction.memory_base() == instruction.op0_register()
                && instruction.memory_index() == Register::None
                && instruction.memory_displacement64() == 0
        }
        Code::Mov_rm32_r32 if is_32_bit => instruction.op0_register() == instruction.op1_register(),
        _ => instruction.mnemonic() == Mnemonic::Nop,
    }
}

pub fn is_thread_local(instruction: &Instruction) -> bool {
    matches!(instruction.segment_prefix(), Register::FS | Register::GS)
}

/// The address of the memory operand, if no register but the instruction pointer goes into it.
pub fn fixed_address(instruction: &Instruction) -> Option<u64> {
    let is_fixed = matches!(instruction.memory_base(), Register::None | Register::RIP)
        && instruction.memory_index() == Register::None
        && !is_thread_local(instruction);
    is_fixed.then(|| instruction.memory_displacement64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Vec<(u8, Flow, Target)> {
        let all = instructions(64, CodeBytes { address: 0x1000, bytes });
        let all = all.map(|it| classify(&it, &bytes[it.ip() as usize - 0x1000..]));
        all.map(|it| (it.length, it.flow, it.target)).collect()
    }

    #[test]
    fn each_kind_of_jump_has_its_target() {
        // jne .; call *0x10(%rip); jmp *%rax; syscall; ret
        let found = decoded(b"\x75\xfe\xff\x15\x10\0\0\0\xff\xe0\x0f\x05\xc3");
        let expected = [
            (2, Flow::Branch, Target::Direct(0x1000)),
            (6, Flow::Call, Target::Slot(0x1018)),
            (2, Flow::Jump, Target::Computed),
            (2, Flow::Next, Target::None),
            (1, Flow::Return, Target::None),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn an_invalid_byte_stands_alone_and_fwait_joins_the_next_instruction() {
        let found = decoded(b"\x06\x9b\xd9\x38");
        assert_eq!(found, [(1, Flow::Stop, Target::None), (3, Flow::Next, Target::None)]);
    }
}
