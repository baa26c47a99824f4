//! What a source says about its recording. Stages hand it on, and nothing is computed from it.

use arrow_array::RecordBatch;
pub use arrow_schema::Metadata;

const PREFIX: &str = "perfpipe.source.";

/// How stacks were recorded, as `psample --call-graph` takes it.
pub const CALL_GRAPH: &str = "perfpipe.source.call_graph";

/// The name of the command, without its arguments.
pub const PROGRAM: &str = "perfpipe.source.program";
/// The running processes, cgroups or CPUs that were watched, if it was no command.
pub const TARGET: &str = "perfpipe.source.target";
pub const HOST: &str = "perfpipe.source.host";
pub const KERNEL: &str = "perfpipe.source.kernel";
pub const CPU: &str = "perfpipe.source.cpu";
/// With their rates.
pub const EVENTS: &str = "perfpipe.source.events";
/// The recorder and its version.
pub const RECORDER: &str = "perfpipe.source.recorder";

/// The sample types of a pprof profile in its order, one on each line, and the one that it opens on.
pub const SAMPLE_TYPES: &str = "perfpipe.source.sample_types";
pub const DEFAULT_SAMPLE_TYPE: &str = "perfpipe.source.default_sample_type";

/// Each entry with its title, in the order in which `prender --header` shows them.
pub const TITLES: [(&str, &str); 8] = [
    (PROGRAM, "Program"),
    (TARGET, "Target"),
    (EVENTS, "Events"),
    (CALL_GRAPH, "Stacks"),
    (HOST, "Host"),
    (KERNEL, "Kernel"),
    (CPU, "CPU"),
    (RECORDER, "Recorder"),
];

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
