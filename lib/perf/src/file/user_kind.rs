//! The types of the records that perf adds to the kernel's. They start at 64.

pub const ATTR: u32 = 64;
pub const EVENT_TYPE: u32 = 65;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const ID_INDEX: u32 = 69;
pub const AUXTRACE: u32 = 71;
pub const EVENT_UPDATE: u32 = 78;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;

/// simpleperf's own start at 32768.
pub const SIMPLEPERF_SPLIT: u32 = 32772;
pub const SIMPLEPERF_SPLIT_END: u32 = 32773;
pub const SIMPLEPERF_EVENT_ID: u32 = 32774;
pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;
