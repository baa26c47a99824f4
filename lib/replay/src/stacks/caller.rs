//! A frame of a stack that is being built, before it has an id.

use perfpipe_unwind::AddressKind;

/// A frame outside the leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Caller {
    /// Its stack pointer at the call, or [`Self::UNPLACED`].
    pub sp: u64,
    pub address: u64,
    pub kind: AddressKind,
    /// What a language runtime has read from the frame, or 0.
    pub context: u64,
}

impl Caller {
    /// The kernel's chain does not say where its frames are.
    pub const UNPLACED: u64 = u64::MAX;

    #[inline]
    pub fn new(sp: u64, address: u64, kind: AddressKind) -> Self {
        Self { sp, address, kind, context: 0 }
    }
}
