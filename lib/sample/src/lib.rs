//! Samples a running system: event syntax, targets, and the rings that the kernel fills.
//!
//! A [`Catalog`] reads events, a [`Config`] makes a [`Plan`] of them, and a [`Session`] opens that.
//! It runs on three threads, so that none waits for a slower one. The first only empties the
//! rings, the second turns their records into batches, and the caller's takes those. A large
//! host has several lanes, each with its own first two.

mod backlog;
mod branches;
mod cgroup;
mod config;
mod counters;
mod diagnose;
mod drain;
mod dry_run;
mod event;
mod family;
mod host;
mod keep;
mod launch;
mod multiplex;
mod open;
mod options;
mod plan;
mod prepare;
mod probes;
mod process;
mod procfs;
mod refusal;
mod return_depth;
mod rings;
mod screen;
mod session;
mod settle;
mod standby;
mod unsampled;

pub use branches::Branches;
pub use cgroup::Cgroup;
pub use config::{CallGraph, Config, Rate, Target, parse_cpus};
pub use dry_run::Attributes;
pub use event::{Catalog, Group, Lacking, Listed};
pub use family::Launched;
pub use launch::is_ignored;
pub use perfpipe_replay::WaitMode;
pub use plan::Plan;
pub use session::{Next, Session, Stop, Summary};
