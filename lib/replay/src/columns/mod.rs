//! Builds batches from rows.

pub(crate) mod batch;
mod deferred;
mod id_tables;
pub(crate) mod leaf_sums;
mod numbers;
pub(crate) mod optional;
pub(crate) mod row;
mod row_buffer;
pub(crate) mod syscalls;
mod tracepoints;
