//! Lets a loop over records wait for many cache misses at once.

const CACHE_LINE: usize = 64;

/// Starts to bring these bytes into the cache.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    bytes.iter().step_by(CACHE_LINE).for_each(|byte| line(std::ptr::from_ref(byte).cast()));
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it is only a hint.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

/// Stable Rust has the hint for no other processor.
#[cfg(not(target_arch = "x86_64"))]
fn line(_: *const i8) {}
