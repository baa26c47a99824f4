//! Samples a running system: event syntax, targets, and the rings that the kernel fills.
//!
//! A [`Session`] runs on three threads, so that none waits for a slower one. The first only
//! empties the rings, the second turns their records into batches, and the caller's takes those.

mod config;
mod counters;
mod drain;
mod event;
mod host;
mod launch;
mod options;
mod process;
mod procfs;
mod refusal;
mod rings;
mod session;

pub use config::{CallGraph, Config, Rate, Target, parse_cpus};
pub use event::EventSpec;
pub use launch::Launched;
pub use session::{Next, Session, Stop, Summary};
