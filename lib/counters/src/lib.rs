//! Events in perf's syntax, and the counters that the kernel opens for them. It knows nothing of
//! rings or rows, so commands that sample and commands that count can share it.
//!
//! A [`Catalog`] reads the text of `-e` into [`Group`]s. [`probe_events`] tries them, and changes
//! them as little as this machine and user need. An [`OpenGroup`] is one of them, opened for one
//! task on one CPU.

mod branches;
mod call_graph;
pub mod cgroup;
mod countable;
mod cpus;
mod diagnose;
mod event;
mod list;
mod multiplex;
mod names;
mod open;
mod options;
mod probe;
pub mod proc;
mod refusal;
mod silent;
mod trial;
mod uprobes;

pub use branches::Branches;
pub use call_graph::CallGraph;
pub use cgroup::Cgroup;
pub use countable::countable;
pub use cpus::{online_cpus, parse_cpus};
pub use event::catalog::Catalog;
pub use event::code::EventCode;
pub use event::modifiers::Modifiers;
pub use event::spec::{CoreType, EventSpec, Group};
pub use event::terms::{DEFAULT_FREQUENCY, Rate, Terms};
pub use event::unavailable::Unavailable;
pub use event::uprobe::Uprobe;
pub use list::{ListedEvent, list_events};
pub use multiplex::MultiplexRatios;
pub use names::{is_duplicate, make_names_unique};
pub use open::{ANY_CPU, OpenError, OpenGroup, Placement, StartMode};
pub use options::{CounterOptions, KernelFeatures, open_dummy};
pub use probe::{ProbedEvents, probe_events};
pub use refusal::{OpenAttempt, explain, is_denial, no_such_process};
pub use trial::TrialOpener;
pub use uprobes::UprobeDefinitions;
