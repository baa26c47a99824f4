//! The sampled blocks that have not been freed. Most calls of `free` read one byte of it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize};

const BUCKETS: usize = 1 << 15;
const WAYS: usize = 7;

/// Set for good once a bucket has had no room. Every free that falls in it is then reported, and the
/// reader ignores those of other blocks.
const OVERFLOWED: u8 = 1 << WAYS;

/// For each bucket, a bit for each of its places that is taken.
static TAKEN: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
static BLOCKS: [[AtomicUsize; WAYS]; BUCKETS] =
    [const { [const { AtomicUsize::new(0) }; WAYS] }; BUCKETS];

#[inline(always)]
fn bucket(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())
}

#[inline(always)]
pub fn may_contain(address: usize) -> bool {
    TAKEN[bucket(address)].load(Relaxed) != 0
}

pub fn insert(address: usize) {
    let bucket = bucket(address);
    let way = BLOCKS[bucket]
        .iter()
        .position(|it| it.compare_exchange(0, address, Acquire, Relaxed).is_ok());
    TAKEN[bucket].fetch_or(way.map_or(OVERFLOWED, |way| 1 << way), Relaxed);
}

/// Tells whether the block may have been sampled.
pub fn remove(address: usize) -> bool {
    let bucket = bucket(address);
    match BLOCKS[bucket].iter().zip(0..).find(|it| it.0.load(Relaxed) == address) {
        _ if address == 0 => false,
        Some((block, way)) => {
            TAKEN[bucket].fetch_and(!(1 << way), Relaxed);
            block.store(0, Release);
            true
        }
        None => TAKEN[bucket].load(Relaxed) & OVERFLOWED != 0,
    }
}
