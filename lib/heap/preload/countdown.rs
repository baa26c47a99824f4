//! How many more bytes this thread allocates before its next sample.

use core::arch::{asm, global_asm};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys;

// Stable Rust reaches thread-local storage through `__tls_get_addr`, which is slower and may call
// `malloc`. A preloaded library can have a fixed offset from the thread pointer instead.
global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".p2align 3",
    ".globl perfpipe_countdown",
    ".hidden perfpipe_countdown",
    ".type perfpipe_countdown, %object",
    "perfpipe_countdown: .zero 16",
    ".popsection",
);

/// It is 0 until one has been drawn. A second word follows it.
#[derive(Clone, Copy)]
pub struct Countdown(*mut usize);

impl Countdown {
    #[inline(always)]
    pub fn of_thread() -> Self {
        let address;
        // SAFETY: this is the ABI's initial-exec sequence, which only reads.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + perfpipe_countdown@GOTTPOFF]",
                out(reg) address,
                options(nostack, pure, readonly),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "adrp {0}, :gottprel:perfpipe_countdown",
                "ldr {0}, [{0}, :gottprel_lo12:perfpipe_countdown]",
                "mrs {1}, tpidr_el0",
                "add {0}, {0}, {1}",
                out(reg) address,
                out(reg) _,
                options(nostack, pure, readonly),
            );
        }
        Self(address)
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        // SAFETY: the word is this thread's own.
        unsafe { self.0.read_volatile() }
    }

    #[inline(always)]
    pub fn set(self, bytes: usize) {
        // SAFETY: as above.
        unsafe { self.0.write_volatile(bytes) }
    }

    /// Notes the size that the real allocator is being asked for, or 0. Gives what was noted before.
    pub fn replace_pending(self, size: usize) -> usize {
        // SAFETY: as above.
        unsafe { self.0.add(1).replace(size) }
    }
}

/// A distance from the exponential distribution, so that each byte is as likely as any other to be
/// sampled. The clock keeps a child from repeating its parent's draws.
pub fn draw(mean: u64) -> usize {
    static DRAWS: AtomicU64 = AtomicU64::new(0);
    // SplitMix64.
    let mut bits = DRAWS.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed).wrapping_add(sys::now());
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    let uniform = (((bits ^ bits >> 31) >> 11) + 1) as f64 / (1u64 << 53) as f64;
    ((-logarithm(uniform) * mean as f64) as usize).saturating_add(1)
}

/// The natural one, to six digits. The program may not have loaded libm.
fn logarithm(number: f64) -> f64 {
    let exponent = (number.to_bits() >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(number.to_bits() & ((1 << 52) - 1) | 1023 << 52);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series =
        [9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(0.0, |sum, it| sum * ratio * ratio + 1.0 / it);
    exponent as f64 * core::f64::consts::LN_2 + 2.0 * ratio * series
}
