//! The bytes of DWARF, as a reader that fails before the thread's stack does.
//!
//! addr2line recurses once for each level of inlining and has no limit. Looking at the depth first
//! would mean reading every unit twice. But each level starts with a LEB128 number, so reading one
//! checks how much of the stack is in use.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Deref;

use gimli::{EndianSlice, Error, Reader, ReaderOffsetId, Result, RunTimeEndian};

/// Half of a thread's stack, and room for about a thousand levels.
const MAX_STACK_BYTES: usize = 1 << 20;

/// The lifetime is really that of the `Sections` that made it, and must not leave `dwarf`.
/// A reader that counts references would be safe, but it is cloned for every attribute.
type Plain = EndianSlice<'static, RunTimeEndian>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice(Plain);

impl Slice {
    pub fn new(bytes: &'static [u8], endian: RunTimeEndian) -> Self {
        Self(Plain::new(bytes, endian))
    }
}

impl Deref for Slice {
    type Target = Plain;

    fn deref(&self) -> &Plain {
        &self.0
    }
}

/// How far the stack has grown since this thread's shallowest call.
#[inline]
fn stack_in_use() -> usize {
    thread_local!(static TOP: Cell<usize> = const { Cell::new(0) });
    let local = 0_u8;
    let here = (&raw const local).addr();
    TOP.set(TOP.get().max(here));
    TOP.get() - here
}

macro_rules! forward {
    ($(fn $name:ident(&mut self $(, $argument:ident: $kind:ty)?) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&mut self $(, $argument: $kind)?) -> $result {
            Reader::$name(&mut self.0 $(, $argument)?)
        }
    )*};
    ($(fn $name:ident(&self $(, $argument:ident: $kind:ty)?) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self $(, $argument: $kind)?) -> $result {
            Reader::$name(&self.0 $(, $argument)?)
        }
    )*};
}

impl Reader for Slice {
    type Endian = RunTimeEndian;
    type Offset = usize;

    #[inline]
    fn read_uleb128(&mut self) -> Result<u64> {
        if stack_in_use() > MAX_STACK_BYTES {
            Err(Error::TooManyIterations)
        } else {
            self.0.read_uleb128()
        }
    }

    #[inline]
    fn split(&mut self, len: usize) -> Result<Self> {
        self.0.split(len).map(Self)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(base.0)
    }

    forward! {
        fn empty(&mut self) -> ();
        fn truncate(&mut self, len: usize) -> Result<()>;
        fn skip(&mut self, len: usize) -> Result<()>;
        fn read_u8(&mut self) -> Result<u8>;
        fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()>;
    }

    forward! {
        fn endian(&self) -> RunTimeEndian;
        fn len(&self) -> usize;
        fn offset_id(&self) -> ReaderOffsetId;
        fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize>;
        fn find(&self, byte: u8) -> Result<usize>;
        fn to_slice(&self) -> Result<Cow<'_, [u8]>>;
        fn to_string(&self) -> Result<Cow<'_, str>>;
        fn to_string_lossy(&self) -> Result<Cow<'_, str>>;
    }
}
