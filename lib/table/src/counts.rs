//! The events of `pstat` that no counter gives. The times have perf's names.

pub const DURATION_TIME: &str = "duration_time";
pub const USER_TIME: &str = "user_time";
pub const SYSTEM_TIME: &str = "system_time";
/// The most resident memory of any one process.
pub const MAX_RSS: &str = "max_rss";

pub const MEASURED_BY_PSTAT: [&str; 4] = [DURATION_TIME, USER_TIME, SYSTEM_TIME, MAX_RSS];

/// An event's name without its modifiers.
pub fn stem(event: &str) -> &str {
    event.split(':').next().unwrap_or(event)
}
