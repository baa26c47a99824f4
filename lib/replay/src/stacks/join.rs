//! Completes a stack that is deeper than its copy, from the thread's previous sample.
//!
//! The outermost frames of the copy must be in the previous stack: the same return addresses at the
//! same stack addresses. Even so, a thread can return and come back by another way between two
//! samples, and build the same frames again. Its own samples show whether it does that, wherever
//! an overlap is followed by frames that differ. Such a thread gets no joins on overlaps like those.
//! That catches a thread that does so often, and `check` one that does so seldom.

use super::caller::Caller;

/// The least overlap, in bytes.
const MIN_OVERLAP: u64 = 512;

/// Overlaps are counted by their length, from [`MIN_OVERLAP`] up in powers of two.
const LENGTHS: usize = 8;

/// If more frames than this have come or gone, the samples are too far apart to follow the thread.
const MAX_STEP: usize = 16;

/// How often an overlap must have held across such a jump before one is trusted. It takes more for
/// each overlap as long that has misled, and for each that was half as long.
const FIRST_CONFIRMATIONS: u64 = 6;
const CONFIRMATIONS_PER_ERROR: u64 = 200;
const CONFIRMATIONS_PER_SHORTER_ERROR: u64 = 2;

#[derive(Default)]
pub(super) struct PreviousStack {
    /// From the root inwards, without the frames that are known to have returned.
    callers: Vec<Caller>,
    /// How often an overlap of at least each length was followed by frames that differ.
    errors: [u64; LENGTHS],
    /// How often one reached the root after a jump.
    confirmations: u64,
}

/// Frames that both stacks have, one after the other.
#[derive(Clone, Copy)]
struct Overlap {
    /// The stack pointers of the innermost and the outermost.
    inner: u64,
    outer: u64,
    /// How many frames within it only one of the stacks has.
    changed: usize,
    /// How many frames the previous stack has beyond it.
    beyond: usize,
}

impl Overlap {
    /// An index of [`PreviousStack::errors`].
    fn length(self) -> Option<usize> {
        let doublings = (self.outer.saturating_sub(self.inner) / MIN_OVERLAP).checked_ilog2()?;
        Some((doublings as usize).min(LENGTHS - 1))
    }
}

impl PreviousStack {
    pub fn clear(&mut self) {
        self.callers.clear();
    }

    /// Takes a stack that reached its root. Its callers are innermost first.
    pub fn replace(&mut self, callers: &[Caller]) {
        let overlap = self.compare(callers).filter(|it| it.length().is_some());
        self.confirmations += u64::from(overlap.is_some_and(|it| it.changed > MAX_STEP));
        self.callers.clear();
        self.callers.extend(callers.iter().rev());
    }

    /// Takes a stack whose copy ended, and gives the frames beyond it from the root inwards, if
    /// the overlap can be trusted.
    pub fn join(&mut self, callers: &[Caller]) -> Option<&[Caller]> {
        let overlap = self.compare(callers)?;
        let length = overlap.length()?;
        let first = if overlap.changed > MAX_STEP { FIRST_CONFIRMATIONS } else { 0 };
        let needed = first
            + self.errors[length] * CONFIRMATIONS_PER_ERROR
            + self.errors[length.saturating_sub(1)] * CONFIRMATIONS_PER_SHORTER_ERROR;
        if self.confirmations < needed {
            return None;
        }
        self.callers.truncate(overlap.beyond);
        self.callers.extend(callers.iter().rev());
        Some(&self.callers[..overlap.beyond])
    }

    /// The overlap that ends with the outermost placed caller. Without one, what the callers
    /// contradict is forgotten.
    fn compare(&mut self, callers: &[Caller]) -> Option<Overlap> {
        let (mut overlap, mut rest) = (None::<Overlap>, self.callers.len());
        let placed = callers.iter().take_while(|it| it.sp != Caller::UNPLACED);
        for (index, caller) in placed.enumerate() {
            // Of frames that the kernel's chain gave, nothing can be told.
            let Some(next) = self.callers[..rest].last() else { break };
            if next.sp == Caller::UNPLACED {
                return None;
            } else if let Some(overlap) = overlap.as_mut().filter(|_| next == caller) {
                rest -= 1;
                (overlap.outer, overlap.beyond) = (caller.sp, rest);
                continue;
            }
            if let Some(length) = overlap.take().and_then(Overlap::length) {
                self.errors[..=length].iter_mut().for_each(|it| *it += 1);
            }
            while let Some(inner) = self.callers[..rest].last().filter(|it| it.sp <= caller.sp) {
                rest -= 1;
                if inner == caller {
                    let changed = index + (self.callers.len() - rest - 1);
                    overlap =
                        Some(Overlap { inner: caller.sp, outer: caller.sp, changed, beyond: rest });
                    break;
                }
            }
        }
        if overlap.is_none() {
            self.callers.truncate(rest);
        }
        overlap
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_unwind::AddressKind;

    use super::*;

    /// How many frames a copy holds.
    const COPY: usize = 64;

    /// A root, one frame at this address, and a recursion under it. Each frame has 1 kB.
    fn stack(entry: u64, depth: usize) -> Vec<Caller> {
        let addresses = [1, entry].into_iter().chain([9].repeat(depth));
        let caller = |(index, address)| {
            Caller::new((1 << 30) - 1024 * index as u64, address, AddressKind::Return)
        };
        let mut callers: Vec<_> = addresses.enumerate().map(caller).collect();
        callers.reverse();
        callers
    }

    /// For each stack that is deeper than a copy, the entry that a join gives it.
    fn joined(samples: impl IntoIterator<Item = (u64, usize)>) -> Vec<Option<u64>> {
        let (mut previous, mut entries) = (PreviousStack::default(), Vec::new());
        for (entry, depth) in samples {
            let callers = stack(entry, depth);
            if callers.len() <= COPY {
                previous.replace(&callers);
            } else {
                let outer = previous.join(&callers[..COPY]).map(<[_]>::to_vec);
                let whole = outer
                    .map(|it| [&callers[..COPY], &Vec::from_iter(it.into_iter().rev())].concat());
                assert!(whole.as_ref().is_none_or(|it| it.len() == callers.len()));
                entries.push(whole.map(|it| it[it.len() - 2].address));
            }
        }
        entries
    }

    #[test]
    fn a_thread_that_descends_slowly_keeps_its_callers() {
        let descent = |entry| (0..200).step_by(10).map(move |depth| (entry, depth));
        let entries = joined(descent(2).chain(descent(3)));
        assert_eq!(entries, [[Some(2); 13], [Some(3); 13]].concat());
    }

    #[test]
    fn frames_that_have_returned_prove_nothing() {
        assert_eq!(joined([(2, 55), (2, 65), (2, 0), (3, 65)]), [Some(2), None]);
    }

    #[test]
    fn a_jump_is_trusted_only_once_others_have_held() {
        assert_eq!(joined([(2, 50), (3, 100)]), [None]);
        let jumps = [(2, 20), (2, 50)].repeat(4);
        assert_eq!(joined(jumps.into_iter().chain([(2, 100)])), [Some(2)]);
    }

    #[test]
    fn a_thread_that_rebuilds_its_frames_under_another_caller_gets_no_joins() {
        assert_eq!(joined([(2, 60), (3, 60), (2, 65)]), [None]);
    }
}
