//! The calls that were inlined into one function.

use gimli::{UnitOffset, UnitRef};

use super::sections::Slice;
use super::walk::walk;
use crate::intervals::{Intervals, Span};

/// Each level is a frame in every stack that passes through it, so more count as damage.
const MAX_DEPTH: usize = 1000;

pub struct InlinedCall {
    pub offset: UnitOffset,
    /// Where the call is in the source: an index into the unit's files, and a line or 0.
    pub file: Option<u32>,
    pub line: u32,
    caller: Option<usize>,
}

pub struct InlinedCalls {
    /// Each comes after its caller.
    pub all: Vec<InlinedCall>,
    by_address: Intervals<usize>,
}

impl InlinedCalls {
    pub fn read(unit: UnitRef<'_, Slice>, function: UnitOffset) -> gimli::Result<Self> {
        let (mut all, mut spans) = (Vec::new(), Vec::new());
        // The depth and the index of each call around the current entry.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let is_call = |tag| tag == gimli::DW_TAG_inlined_subroutine;
        walk(unit, function, is_call, |entry, depth| {
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if !is_call(entry.tag()) {
                return Ok(());
            } else if open.len() == MAX_DEPTH {
                return Err(gimli::Error::TooManyIterations);
            }
            let number = |name| u32::try_from(entry.attr(name)?.udata_value()?).ok();
            let value = all.len();
            all.push(InlinedCall {
                offset: entry.offset(),
                file: number(gimli::DW_AT_call_file),
                line: number(gimli::DW_AT_call_line).unwrap_or(0),
                caller: open.last().map(|&(_, call)| call),
            });
            open.push((depth, value));
            for range in unit.die_ranges(entry)? {
                let gimli::Range { begin: start, end } = range?;
                spans.extend((start != 0).then_some(Span { start, end, value }));
            }
            Ok(())
        })?;
        Ok(Self { all, by_address: spans.into() })
    }

    /// Innermost first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &InlinedCall> {
        let innermost = self.by_address.covering(address).map(|span| span.value).max();
        std::iter::successors(innermost, |&call| self.all[call].caller).map(|call| &self.all[call])
    }
}
