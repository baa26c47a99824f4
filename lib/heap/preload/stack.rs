//! Copies the registers and the stack, as the kernel does for a sample.

use core::arch::asm;

use crate::protocol::{COPY, REGISTERS};
use crate::sys;

/// The kernel's random bytes lie above the first thread's frames.
const AT_RANDOM: u64 = 25;

/// Returns the bytes that were copied. The frame whose registers it takes lives until then.
#[inline(never)]
pub fn capture(registers: &mut [u64; REGISTERS], copy: &mut [u8; COPY]) -> usize {
    let stack_pointer: usize;
    // SAFETY: it writes `REGISTERS` words, in the order of `REGISTER_MASK`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov [rdi], rbx", "mov [rdi + 8], rbp", "mov [rdi + 16], rsp",
            "lea rax, [rip]", "mov [rdi + 24], rax",
            "mov [rdi + 32], r12", "mov [rdi + 40], r13", "mov [rdi + 48], r14", "mov [rdi + 56], r15",
            "mov rax, rsp",
            in("rdi") registers.as_mut_ptr(),
            out("rax") stack_pointer,
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
            "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "stp x29, x30, [x0, 80]",
            "mov x1, sp", "adr x2, .", "stp x1, x2, [x0, 96]",
            in("x0") registers.as_mut_ptr(),
            out("x1") stack_pointer,
            out("x2") _,
        );
    }
    // Any other thread's stack ends below its descriptor. A coroutine's ends anywhere, so the kernel
    // is asked to copy.
    let ends = [sys::getauxval(AT_RANDOM), sys::pthread_self()];
    let length = ends.iter().map(|end| end.wrapping_sub(stack_pointer)).fold(COPY, usize::min);
    sys::read_memory(stack_pointer, &mut copy[..length.min(COPY)]).unwrap_or(0)
}
