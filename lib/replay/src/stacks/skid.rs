//! A precise event's address is that of the instruction that caused it, but its stack is from the
//! interrupt, some instructions later. The thread may have called or returned meanwhile.

use perfpipe_table::stack::{Quality, StackFault};

use super::builder::StackBuilder;

/// How many bytes from a sampled address a call is looked for.
const NEAR: u64 = 128;

/// A place in an object's code, by file offsets.
#[derive(Clone, Copy)]
struct Place {
    object: u32,
    offset: u64,
    /// Where its function begins, if that is known.
    function: Option<u64>,
}

impl Place {
    /// Without tables only the objects can be told apart.
    fn is_with(self, other: Self) -> bool {
        (self.object, self.function) == (other.object, other.function)
    }
}

impl StackBuilder<'_> {
    /// The stack starts with the frame of the interrupt. This makes it start with `leaf`.
    pub(super) fn undo_skid(&mut self, leaf: u32, quality: Quality) -> Quality {
        let later = std::mem::replace(&mut self.stack[0], leaf);
        let Some((sampled, reached)) = self.place(leaf).zip(self.place(later)) else {
            return quality;
        };
        let caller = self.stack.get(1).copied().and_then(|frame| self.place(frame));
        if sampled.is_with(reached) {
            return quality;
        } else if caller.is_some_and(|it| it.is_with(sampled)) {
            self.stack.remove(1);
        } else if self.calls(reached, reached.offset.saturating_sub(NEAR), sampled) {
            self.stack.insert(1, later);
        } else if !self.calls(sampled, sampled.offset, reached) {
            return with_skid(quality);
        }
        quality
    }

    fn place(&mut self, frame: u32) -> Option<Place> {
        let (region, offset) = self.resolver.frames.get(frame);
        let object = region.mapped?.object;
        let tables = self.resolver.objects.list[object as usize].tables.as_mut();
        let listed = tables.and_then(|it| it.as_mut()?.function_start(offset));
        Some(Place { object, offset, function: region.symbol.map(|it| it.start).or(listed) })
    }

    /// Whether the code of `caller` from this offset on soon calls the function of `callee`.
    fn calls(&self, caller: Place, from: u64, callee: Place) -> bool {
        let tables = self.resolver.objects.list[caller.object as usize].tables.as_ref();
        let (Some(Some(tables)), Some(first), Some(target)) =
            (tables, caller.function, callee.function)
        else {
            return false;
        };
        let mut returns = from.max(first) + 1..=from.saturating_add(NEAR);
        caller.object == callee.object && returns.any(|it| tables.called_before(it) == Some(target))
    }
}

pub(super) fn with_skid(quality: Quality) -> Quality {
    Quality { fault: quality.fault.or(Some(StackFault::Skid)), ..quality }
}
