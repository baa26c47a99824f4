//! What a worker sends to the session.

use arrow_array::RecordBatch;
use perfpipe_replay::Totals;

use crate::backlog::Reservation;
use crate::object_cache::CacheItem;

/// What the caller's thread is given, in order.
pub(crate) enum WorkerOutput {
    /// An object to copy before any row that refers to it is written.
    Cache(CacheItem),
    /// With its shard, and that shard's totals.
    Batch(RecordBatch, (usize, Totals), Reservation),
}
