//! Reads from a function's prologue where its frame pointer points, for a thread of which only the
//! stack pointer is known.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use crate::arch::Arch;

/// How far the frame pointer is above the stack pointer in the body of the function that starts with
/// this code. It is further while the function has pushed arguments, or has used `alloca`.
pub(crate) fn frame_pointer_distance(arch: Arch, code: &[u8]) -> u64 {
    // There a frame's record is its lowest part.
    if arch == Arch::Aarch64 {
        return 0;
    }
    let is = |register: Register, whole| register.full_register() == whole;
    let decoder = Decoder::new(u32::from(arch.word_size()) * 8, code, DecoderOptions::NONE);
    let body = decoder.into_iter().take(64).skip_while(|it| {
        it.mnemonic() != Mnemonic::Mov
            || !is(it.op0_register(), Register::RBP)
            || !is(it.op1_register(), Register::RSP)
    });
    let mut distance = 0;
    for instruction in body.take_while(|it| it.flow_control() == FlowControl::Next) {
        let immediate = instruction.try_immediate(1).map_or(0, |it| i64::from(it as i32));
        match instruction.mnemonic() {
            Mnemonic::Push => distance += i64::from(arch.word_size()),
            Mnemonic::Sub if is(instruction.op0_register(), Register::RSP) => distance += immediate,
            Mnemonic::Add if is(instruction.op0_register(), Register::RSP) => distance -= immediate,
            _ => {}
        }
    }
    distance.max(0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_the_setting_of_the_frame_pointer_counts() {
        // push %rbp; mov %rsp, %rbp; push %rbx; sub $0x28, %rsp; call .; push %rax
        let code = [0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x83, 0xec, 0x28, 0xe8, 0, 0, 0, 0, 0x50];
        assert_eq!(frame_pointer_distance(Arch::X86_64, &code), 0x30);
    }
}
