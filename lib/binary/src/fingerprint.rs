//! Tells apart programs that share a build id. Bazel gives all its Go programs the same one.

use std::hash::Hasher;

use twox_hash::{XxHash3_64, XxHash3_128};

use crate::elf::Elf;
use crate::symbols::function_names;

/// At most this many bytes of code are hashed, in evenly spaced pieces.
const HASHED: usize = 256 << 10;
const PIECE: usize = 4 << 10;

/// Hashes of a file's code and of its functions' names. Each is 0 if the file lacks that part, so a
/// stripped copy and a debug file still match their original.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub(crate) code: u64,
    pub(crate) names: u64,
}

impl Fingerprint {
    pub(crate) fn of(elf: &Elf) -> Self {
        let code = elf.section(".text").filter(|text| !text.data.is_empty()).map(|text| {
            let mut hasher = XxHash3_64::with_seed(text.address ^ text.size.rotate_left(32));
            let pieces = text.data.chunks(PIECE).step_by(text.data.len().div_ceil(HASHED));
            pieces.for_each(|piece| hasher.write(piece));
            hasher.finish()
        });
        // A sum, since `strip --strip-debug` puts symbols in another order.
        let hash = |(address, name)| XxHash3_64::oneshot_with_seed(address, name);
        let names = function_names(elf).map(hash).fold(0, u64::wrapping_add);
        Self { code: code.unwrap_or(0), names }
    }

    /// Whether the file can be this program, with or without parts of it.
    pub(crate) fn matches(self, elf: &Elf) -> bool {
        let other = Self::of(elf);
        let agree = |a: u64, b: u64| a == b || a == 0 || b == 0;
        agree(self.code, other.code) && agree(self.names, other.names)
    }
}

/// A hash of the read-only segments, which is the same for a file and for its image in memory.
pub(crate) fn image_hash(elf: &Elf) -> u128 {
    /// The ELF header is left out, since it says where the sections are.
    const HEADER: u64 = 64;
    let (mut hasher, mut hashed_until) = (XxHash3_128::new(), HEADER);
    for segment in elf.read_only_segments() {
        let range = segment.offset.max(hashed_until) as usize..segment.file_end() as usize;
        hasher.write(elf.data.get(range).unwrap_or_default());
        hashed_until = hashed_until.max(segment.file_end());
    }
    hasher.finish_128()
}
