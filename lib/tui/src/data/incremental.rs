//! Sums that go on from one refresh to the next.

use anyhow::Result;
use perfpipe_table::RecordBatch;

use super::store::Snapshot;

/// Something that is summed from rows, and so needs only the new ones for as long as its
/// parameters stay the same.
pub struct Incremental<P, T>(Option<Progress<P, T>>);

struct Progress<P, T> {
    parameters: P,
    epoch: u64,
    taken: usize,
    value: T,
}

impl<P, T> Default for Incremental<P, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<P: PartialEq, T> Incremental<P, T> {
    /// The value for these rows, and whether it has changed.
    pub fn update(
        &mut self,
        parameters: P,
        rows: &Snapshot,
        new: impl FnOnce(&P) -> Result<T>,
        add: impl Fn(&mut T, &RecordBatch) -> Result<()>,
    ) -> Result<(&mut T, bool)> {
        let goes_on = |it: &Progress<P, T>| it.parameters == parameters && it.epoch == rows.epoch;
        let (mut progress, is_new) = match self.0.take().filter(goes_on) {
            Some(progress) => (progress, false),
            None => (
                Progress { value: new(&parameters)?, parameters, epoch: rows.epoch, taken: 0 },
                true,
            ),
        };
        let fresh = &rows.batches[progress.taken..];
        fresh.iter().try_for_each(|batch| add(&mut progress.value, batch))?;
        progress.taken = rows.batches.len();
        Ok((&mut self.0.insert(progress).value, is_new || !fresh.is_empty()))
    }
}
