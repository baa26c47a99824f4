//! A thread's frames as they are copied, by BPF or from outside: addresses, and no names yet.

/// A capture is a [`Header`], and then each frame from the innermost on. Each has four words.
pub const RECORD_SIZE: usize = 32;

/// As many as Python's own limit on recursion allows, unless a program raises it.
pub const MAX_FRAMES: usize = 1020;

/// How many thread states are looked at for one thread.
pub const MAX_THREADS: usize = 1024;

/// From 3.14 on, the low bits of a frame's pointer to its code are tags.
pub const CODE_MASK: i32 = !3;

/// What [`fingerprint`] multiplies by.
pub const FACTOR: i32 = 0x2545_f491;

#[derive(Clone, Copy, Default)]
pub struct Header {
    /// The address of `_PyRuntime` that the walk began at.
    pub runtime: u64,
    /// The thread's `_PyCFrame`, in the versions that have one.
    pub cframe: u64,
    /// The frame at which the walk gave up, or 0.
    pub unread: u64,
}

#[derive(Clone, Copy)]
pub struct RawFrame {
    pub address: u64,
    pub code: u64,
    pub instruction: u64,
    /// That of the code.
    pub fingerprint: u64,
    pub marker: u8,
}

/// A hash of the words at `Layout::identity`. Its low byte is 0, so that it can share a word with
/// the marker.
pub fn fingerprint(words: &[u8]) -> u64 {
    let words = words.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    words.fold(0, |hash: u64, word| hash.wrapping_mul(FACTOR as u64).wrapping_add(word)) << 8
}

pub fn parse(capture: &[u8]) -> Option<(Header, impl Iterator<Item = RawFrame>)> {
    let mut records = capture.as_chunks::<RECORD_SIZE>().0.iter().map(|record| -> [u64; 4] {
        std::array::from_fn(|index| u64::from_ne_bytes(record.as_chunks().0[index]))
    });
    let [runtime, cframe, unread, _] = records.next()?;
    let frames = records.map(|[address, code, instruction, last]| RawFrame {
        address,
        code,
        instruction,
        fingerprint: last & !0xff,
        marker: last as u8,
    });
    Some((Header { runtime, cframe, unread }, frames))
}
