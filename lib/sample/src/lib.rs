//! Samples a running system: targets, the rings that the kernel fills, and sessions.
//!
//! A [`Plan`] is made from a [`Config`], and a [`Session`] opens it. A session runs on three
//! threads, so that none waits for a slower one. The first only empties the rings (`drain`), the
//! second turns their records into batches (`worker`), and the caller's takes those. On a large
//! host the rings are divided into shards, each with its own first two threads.

mod backlog;
mod captures;
mod clock;
mod command;
mod config;
mod copy_size;
mod counters;
mod counting;
mod drain;
mod dry_run;
mod fallback;
mod object_cache;
mod origin;
mod others;
mod pace;
mod plan;
mod prepare;
mod priority;
mod return_depth;
mod rings;
mod rotation;
mod runtimes;
mod session;
mod stop;
mod target_clock;
mod unsampled;
mod wakers;
mod worker;

pub use command::signals::is_ignored;
pub use command::tree::Launched;
pub use config::{CommandStdio, Config, Target};
pub use counting::{Counting, Repetition};
pub use dry_run::Attributes;
pub use others::Others;
pub use perfpipe_heap::DEFAULT_INTERVAL as DEFAULT_HEAP_INTERVAL;
pub use plan::Plan;
pub use rotation::Rotation;
pub use session::{Next, Session, Summary};
pub use stop::Stop;
