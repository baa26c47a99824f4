//! Reads and writes the formats of other profilers.
//!
//! [`Foreign`] reads `perf script` text, folded stacks and pprof profiles as tables of samples.
//! [`Export`] writes such a table for pprof, speedscope or the Firefox Profiler.

mod export;
mod import;
mod proto;

pub use export::{Export, Target};
pub use import::{Foreign, Layout, Reading};

/// The root of a stack that was cut, in formats that have no other way to say so.
const TRUNCATED: &str = "[truncated]";
