//! Tells apart programs that share a build id. Bazel gives all its Go programs the same one.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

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
