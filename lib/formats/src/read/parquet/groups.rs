//! Decodes the next few row groups on threads of their own, and gives their batches in order.
//!
//! These threads wait whenever the stage is slower, so they are not taken from rayon's pool.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::{RecordBatch, RecordBatchReader};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use super::shared_file::SharedFile;
use super::sizes::{self, DAMAGED};
use crate::cast::normalize;
use perfpipe_table::lists::BATCH_ENTRIES;

/// More threads than this outrun the one stage that takes their rows.
const MOST_THREADS: usize = 6;

/// The batches that a thread may have waiting, which bounds memory whatever a group's size.
const AHEAD: usize = 24;

/// What to decode.
pub(super) struct Plan {
    pub file: SharedFile,
    pub metadata: ArrowReaderMetadata,
    pub mask: ProjectionMask,
    /// Per batch, unless stacks are very deep.
    pub rows: usize,
}

impl Plan {
    /// A batch without rows.
    pub fn columns(&self) -> Result<RecordBatch> {
        Ok(RecordBatch::new_empty(self.reader(Vec::new(), self.rows)?.schema()))
    }

    fn reader(&self, groups: Vec<usize>, rows: usize) -> Result<ParquetRecordBatchReader> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_projection(self.mask.clone())
            .with_batch_size(rows)
            .with_row_groups(groups)
            .build()
            .context(DAMAGED)
    }

    fn decode(&self, group: usize, batches: &SyncSender<RecordBatch>) -> Result<()> {
        let described = self.metadata.metadata().row_group(group);
        let (mut rows_left, mut depth) = (described.num_rows(), 1);
        for (leaf, chunk) in described.columns().iter().enumerate() {
            if self.mask.leaf_included(leaf) {
                sizes::check_pages(&self.file, chunk, rows_left)?;
                depth = depth.max((chunk.num_values() / rows_left.max(1)) as usize);
            }
        }
        for batch in self.reader(vec![group], self.rows.min(BATCH_ENTRIES / depth))? {
            let batch = batch.context(DAMAGED)?;
            rows_left -= batch.num_rows() as i64;
            ensure!(rows_left >= 0, DAMAGED);
            // Finding the distinct frames is half of the work, so it is done here too.
            if batches.send(normalize(&batch)?).is_err() {
                return Ok(());
            }
        }
        ensure!(rows_left == 0, DAMAGED);
        Ok(())
    }
}

/// Nothing is decoded until the first batch is asked for, and dropping this stops the threads.
pub(super) struct RowGroups {
    plan: Arc<Plan>,
    threads: usize,
    waiting: Range<usize>,
    running: VecDeque<(Receiver<RecordBatch>, JoinHandle<Result<()>>)>,
}

impl RowGroups {
    pub fn new(plan: Plan) -> Self {
        Self {
            threads: thread::available_parallelism().map_or(1, |it| it.get().min(MOST_THREADS)),
            waiting: 0..plan.metadata.metadata().num_row_groups(),
            plan: Arc::new(plan),
            running: VecDeque::new(),
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            // One more than there are cores: the oldest has usually ended, and waits to be read.
            while self.running.len() <= self.threads
                && let Some(group) = self.waiting.next()
            {
                let (plan, (sender, batches)) = (self.plan.clone(), sync_channel(AHEAD));
                let decode = move || plan.decode(group, &sender);
                let thread = thread::Builder::new().name("parquet".into()).spawn(decode)?;
                self.running.push_back((batches, thread));
            }
            if let Some(batch) = self.running.front().and_then(|(batches, _)| batches.recv().ok()) {
                return Ok(Some(batch));
            }
            let Some((_, thread)) = self.running.pop_front() else { return Ok(None) };
            // The decoder asserts on some kinds of damage.
            thread.join().map_err(|_| anyhow!(DAMAGED))??;
        }
    }
}

impl Iterator for RowGroups {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
