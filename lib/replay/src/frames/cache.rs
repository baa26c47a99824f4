//! The frames of recent addresses. A stack has tens, so this is the hottest lookup of a source.

use std::hint::select_unpredictable;

use perfpipe_table::intern::NONE;
use perfpipe_unwind::AddressKind;

const BITS: u32 = 16;

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    /// The version of the address space, then a bit for the kind of address.
    tag: u32,
    frame: u32,
}

pub(super) struct AddressCache(Box<[Entry; 1 << BITS]>);

impl Default for AddressCache {
    fn default() -> Self {
        let entries = vec![Entry { address: 0, tag: 0, frame: NONE }; 1 << BITS];
        Self(entries.try_into().ok().expect("it has that length"))
    }
}

/// The tag of an address, and its slot in the cache.
#[inline]
fn locate(address: u64, version: u32, kind: AddressKind) -> (u32, usize) {
    let tag = version << 1 | kind as u32;
    let hash = (address ^ u64::from(tag) << 44).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (tag, (hash >> (64 - BITS)) as usize)
}

impl AddressCache {
    /// The frame, or [`NONE`].
    #[inline]
    pub fn get(&self, address: u64, version: u32, kind: AddressKind) -> u32 {
        let (tag, slot) = locate(address, version, kind);
        let entry = self.0[slot];
        select_unpredictable((entry.address == address) & (entry.tag == tag), entry.frame, NONE)
    }

    #[inline]
    pub fn insert(&mut self, address: u64, version: u32, kind: AddressKind, frame: u32) {
        let (tag, slot) = locate(address, version, kind);
        self.0[slot] = Entry { address, tag, frame };
    }
}
