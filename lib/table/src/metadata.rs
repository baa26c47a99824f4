//! What a source says about its recording. Stages hand it on, and nothing is computed from it.

use arrow_array::RecordBatch;
pub use arrow_schema::Metadata;

const PREFIX: &str = "perfpipe.source.";

/// How stacks were recorded, as `psample --call-graph` takes it.
pub const CALL_GRAPH: &str = "perfpipe.source.call_graph";

/// The source's entries in the batch's schema.
pub fn metadata_of(batch: &RecordBatch) -> Metadata {
    batch.schema_ref().metadata().iter().filter(|(key, _)| key.starts_with(PREFIX)).collect()
}

pub fn with_metadata(batch: &RecordBatch, metadata: &Metadata) -> RecordBatch {
    let mut batch = batch.clone();
    if !metadata.is_empty() {
        *batch.schema_metadata_mut() = metadata.clone();
    }
    batch
}
