//! The addresses that make up one function.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

/// A function with all of its code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// As in a frame's `sym`.
    pub name: Arc<str>,
    /// The part that starts at the entry, then the `.cold` parts in address order.
    pub parts: Vec<Range<u64>>,
    /// The name without a suffix such as `.isra.0`, if the symbol is that of a source function.
    pub(crate) source_name: Option<Arc<str>>,
    /// Its bytes, if a runtime generated it.
    pub(crate) generated: Bytes,
}

impl Function {
    /// A function that a runtime generated. `None` if it would end beyond the address space.
    pub fn jit(name: &str, start: u64, bytes: Bytes) -> Option<Self> {
        let parts = Vec::from_iter(Some(start..start.checked_add(bytes.len() as u64)?));
        Some(Self { name: name.into(), parts, source_name: None, generated: bytes })
    }

    /// The address of its first instruction.
    pub fn entry(&self) -> u64 {
        self.parts.first().map_or(0, |part| part.start)
    }

    /// The distance of an address from the entry, were the parts laid end to end.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let index = self.parts.iter().position(|part| part.contains(&address))?;
        let before = self.parts[..index].iter().map(|part| part.end - part.start);
        Some(before.fold(address - self.parts[index].start, u64::wrapping_add))
    }

    /// The bytes in all of its parts.
    pub fn size(&self) -> u64 {
        self.parts.iter().fold(0, |size, part| size.saturating_add(part.end - part.start))
    }
}
