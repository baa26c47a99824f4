//! What a live source can do to get more complete stacks.

use std::ops::Range;

/// More holes than this wait for the next round.
const MAX_HOLES: usize = 16;

/// What the recent samples needed of their copies of the stack.
#[derive(Default)]
pub struct CopyNeeds {
    /// For each sample of [`super::StackMethod::Auto`], the smallest copy that gives its stack. It
    /// is `u32::MAX` where the copy was too small to tell.
    pub sizes: Vec<u32>,
    /// The threads and the addresses at which a copy ended, since a page was not in memory.
    pub holes: Vec<(i32, Range<u64>)>,
}

impl CopyNeeds {
    pub(super) fn add_hole(&mut self, tid: i32, addresses: Range<u64>) {
        let hole = (tid, addresses);
        if self.holes.len() < MAX_HOLES && !self.holes.contains(&hole) {
            self.holes.push(hole);
        }
    }
}
