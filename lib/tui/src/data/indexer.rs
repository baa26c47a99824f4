//! Merges the stacks of the rows into an index, a batch at a time, so that a query can come between.
//!
//! Sorting the index costs a pass over all stacks, however few are new. So it serves rows that stand
//! still. While they change, each view adds the new ones to sums of its own.

use std::sync::Arc;

use anyhow::Result;
use perfpipe_analysis::FrameKey;
use perfpipe_analysis::merged::{StackIndex, StackMerger};

use super::store::{Snapshot, Version};

pub struct Indexer {
    frame_key: FrameKey,
    /// With the rows that it has taken.
    merger: Option<(Version, StackMerger)>,
    /// With the rows that it is of. Some rows allow none.
    index: Option<(Version, Option<Arc<StackIndex>>)>,
}

impl Indexer {
    pub fn new(frame_key: FrameKey) -> Self {
        Self { frame_key, merger: None, index: None }
    }

    /// Merges the next batch. After the last it makes the index, if the rows are still. Tells whether
    /// there was anything to do.
    pub fn advance(&mut self, rows: &Snapshot, is_still: bool) -> Result<bool> {
        if self.index.as_ref().is_some_and(|(version, _)| *version == rows.version()) {
            return Ok(false);
        }
        let (taken, merger) = match &mut self.merger {
            Some(started) if started.0.epoch == rows.epoch => started,
            other => other.insert((
                Version { epoch: rows.epoch, batches: 0 },
                StackMerger::new(self.frame_key)?,
            )),
        };
        match rows.batches.get(taken.batches) {
            Some(batch) => {
                merger.add(batch)?;
                taken.batches += 1;
            }
            None if is_still => {
                self.index = Some((rows.version(), merger.index().map(Arc::new)));
                self.merger = None;
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    /// The index of these rows, if it is ready. That of other rows is dropped.
    pub fn index(&mut self, rows: &Snapshot) -> Option<Arc<StackIndex>> {
        self.index.take_if(|(version, _)| *version != rows.version());
        self.index.as_ref()?.1.clone()
    }
}
