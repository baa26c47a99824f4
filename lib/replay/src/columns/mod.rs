//! Builds batches from rows.

pub(crate) mod deferred;
pub(crate) mod numbers;
pub(crate) mod optional;
pub(crate) mod optional_values;
pub(crate) mod rows;
pub(crate) mod syscalls;
pub(crate) mod tracepoints;
