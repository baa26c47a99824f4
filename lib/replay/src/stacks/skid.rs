//! A precise event's address is that of the instruction that caused it, but its stack is from the
//! interrupt, some instructions later. The thread may have called or returned meanwhile.

use perfpipe_table::stack::{Quality, StackFault};

use crate::frames::resolver::Resolver;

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
    fn of(resolver: &mut Resolver, frame: u32) -> Option<Self> {
        let (region, offset) = resolver.frames.get(frame);
        let object = region.mapped?.object;
        let tables = resolver.objects.list[object as usize].tables.as_mut();
        let listed = tables.and_then(|it| it.as_mut()?.function_start(offset));
        Some(Self { object, offset, function: region.symbol.map(|it| it.start).or(listed) })
    }

    /// Without tables only the objects can be told apart.
    fn is_with(self, other: Self) -> bool {
        (self.object, self.function) == (other.object, other.function)
    }

    /// Whether its function, from this offset on, soon calls that of `callee`.
    fn calls(self, resolver: &Resolver, from: u64, callee: Self) -> bool {
        let tables = resolver.objects.list[self.object as usize].tables.as_ref();
        let (Some(Some(tables)), Some(first), Some(target)) =
            (tables, self.function, callee.function)
        else {
            return false;
        };
        let mut returns = from.max(first).saturating_add(1)..=from.saturating_add(NEAR);
        self.object == callee.object && returns.any(|it| tables.called_before(it) == Some(target))
    }
}

/// The stack starts with the frame of the interrupt. This makes it start with `leaf`.
pub(super) fn undo_skid(
    resolver: &mut Resolver,
    stack: &mut Vec<u32>,
    leaf: u32,
    quality: Quality,
) -> Quality {
    let later = std::mem::replace(&mut stack[0], leaf);
    let places = Place::of(resolver, leaf).zip(Place::of(resolver, later));
    let Some((sampled, reached)) = places.filter(|it| !it.0.is_with(it.1)) else { return quality };
    let caller = stack.get(1).and_then(|&frame| Place::of(resolver, frame));
    if caller.is_some_and(|it| it.is_with(sampled)) {
        stack.remove(1);
    } else if reached.calls(resolver, reached.offset.saturating_sub(NEAR), sampled) {
        stack.insert(1, later);
    } else if !sampled.calls(resolver, sampled.offset, reached) {
        return with_skid(quality);
    }
    quality
}

pub(super) fn with_skid(quality: Quality) -> Quality {
    Quality { fault: quality.fault.or(Some(StackFault::Skid)), ..quality }
}
