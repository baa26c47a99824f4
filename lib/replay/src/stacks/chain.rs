//! The user part of the chain that the kernel made by following frame pointers.

use perfpipe_perf::Words;
use perfpipe_unwind::Unwinder;

/// The kernel gives only the return addresses. This repeats its walk through the copy of the stack,
/// to learn which frame each of them came from.
#[derive(Clone, Copy)]
pub(super) struct UserChain<'a> {
    /// The return addresses from that in `record` on.
    rest: Words<'a>,
    /// The address of a frame record: a saved frame pointer, and then a return address.
    record: u64,
}

impl<'a> UserChain<'a> {
    /// `addresses` starts with the leaf's, where the unwinder is.
    pub fn new(addresses: Words<'a>, unwinder: &Unwinder, may_be_uprobe: bool) -> Self {
        let (mut rest, record) = (addresses.skip(1), unwinder.frame_pointer().unwrap_or(0));
        // At a uprobe on a function's entry, newer kernels first add the top word of the stack.
        let first = unwinder.read(record.wrapping_add(unwinder.word_size()));
        let has_extra = rest.get(0) == unwinder.read(unwinder.stack_pointer())
            && first.map_or(may_be_uprobe, |it| rest.get(0) != Some(it));
        if has_extra {
            rest = rest.skip(1);
        }
        // A precise event's chain is from a later instant than its registers.
        if addresses.get(0) != Some(unwinder.pc()) && first != rest.get(0) {
            rest = Words::default();
        }
        Self { rest, record }
    }

    /// The return addresses from the frame with this record on, if the kernel passed through it.
    /// The unwinder is at that frame, and must not have moved inwards since the last call.
    #[inline]
    pub fn seek(&mut self, record: u64, unwinder: &Unwinder) -> Option<Words<'a>> {
        while self.record != record
            && self.record < unwinder.stack_pointer()
            && !self.rest.is_empty()
        {
            (self.record, self.rest) = (unwinder.read(self.record)?, self.rest.skip(1));
        }
        (self.record == record && !self.rest.is_empty()).then_some(self.rest)
    }
}
