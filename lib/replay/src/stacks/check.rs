//! Checks joins against the running thread's memory.
//!
//! A thread can return and build the same frames again under another caller, all between two
//! samples, and then stay there. Every later join would have the earlier caller. So the joined frames
//! are looked for in the stack as it is now. One that has gone may just have returned since the
//! sample at hand, but then a sample from before the reading will show that.

use perfpipe_unwind::Unwinder;

use super::caller::Caller;
use crate::host::Host;

/// Of a deeper stack, only this many of the outermost bytes are read.
const MAX_READ: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct JoinCheck {
    /// When the stack was last read.
    read_at: u64,
    /// The stack pointer of the outermost frame that had gone by then, until a sample reaches it.
    gone: Option<u64>,
    /// Whether a sample did reach the last such frame, so that joins can go on meanwhile.
    is_followed: bool,
}

impl JoinCheck {
    /// Takes each sample's time, and the stack pointer up to which its frames are known without a
    /// join. Tells whether the stack has changed in a way that no sample saw.
    pub fn has_changed_unseen(&mut self, now: u64, reached: u64) -> bool {
        let is_late = now >= self.read_at;
        if self.gone.take_if(|gone| is_late || reached >= *gone).is_none() {
            return false;
        }
        self.is_followed = !is_late;
        is_late
    }

    /// Whether these frames, from the root inwards, may be joined to the sample of that time.
    pub fn allows(
        &mut self,
        host: &mut dyn Host,
        (tid, now): (i32, u64),
        unwinder: &Unwinder,
        outer: &[Caller],
    ) -> bool {
        let placed = &outer[outer.partition_point(|it| it.sp == Caller::UNPLACED)..];
        if let Some((outermost, innermost)) =
            placed.first().zip(placed.last()).filter(|_| now >= self.read_at)
        {
            let start = innermost.sp.max(outermost.sp.saturating_sub(MAX_READ));
            let bytes = host.read_memory(tid, start..outermost.sp);
            self.read_at = host.now();
            // A return address is saved in the frame within its own.
            let is_gone = |pair: &&[Caller]| {
                let [from, to] = [pair[1].sp, pair[0].sp].map(|it| it.wrapping_sub(start) as usize);
                let frame = bytes.get(from..to).filter(|it| !it.is_empty());
                frame.is_some_and(|it| !unwinder.has_address(it, pair[0].address))
            };
            self.gone = placed.windows(2).find(is_gone).map(|pair| pair[0].sp);
        }
        self.gone.is_none() || self.is_followed
    }
}
