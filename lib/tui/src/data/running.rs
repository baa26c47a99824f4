//! Sums that go on from one refresh to the next.

use anyhow::Result;
use perfpipe_table::RecordBatch;

use super::store::Rows;

/// Something that is summed from rows, and so needs only the new ones for as long as its recipe
/// stays the same.
pub struct Running<R, T>(Option<Progress<R, T>>);

struct Progress<R, T> {
    recipe: R,
    epoch: u64,
    taken: usize,
    value: T,
}

impl<R, T> Default for Running<R, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<R: PartialEq, T> Running<R, T> {
    /// The value for these rows, and whether it has changed.
    pub fn update(
        &mut self,
        recipe: R,
        rows: &Rows,
        new: impl FnOnce(&R) -> Result<T>,
        add: impl Fn(&mut T, &RecordBatch) -> Result<()>,
    ) -> Result<(&mut T, bool)> {
        let goes_on = |it: &Progress<R, T>| it.recipe == recipe && it.epoch == rows.epoch;
        let (mut progress, is_new) = match self.0.take().filter(goes_on) {
            Some(progress) => (progress, false),
            None => (Progress { value: new(&recipe)?, recipe, epoch: rows.epoch, taken: 0 }, true),
        };
        let fresh = &rows.batches[progress.taken..];
        fresh.iter().try_for_each(|batch| add(&mut progress.value, batch))?;
        progress.taken = rows.batches.len();
        Ok((&mut self.0.insert(progress).value, is_new || !fresh.is_empty()))
    }
}
