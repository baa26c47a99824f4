//! What to sample, and how.

use std::ffi::OsString;
use std::time::Duration;

use perfpipe_counters::{Branches, CallGraph, Cgroup, CounterOptions, Group, Rate};
use perfpipe_replay::WaitMode;

use crate::others::Others;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `cycles` unless told, or unless waits or allocations are asked for.
    pub events: Vec<Group>,
    /// Unless told, each tracepoint and breakpoint is sampled, and other events at 3917 Hz.
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    /// Whether samples say what address was touched, and where the data came from.
    pub data: bool,
    /// Whether they say what the access cost. `data` implies it.
    pub weight: bool,
    pub branches: Option<Branches>,
    pub waiting: Option<WaitMode>,
    /// How long a wait may be open before its part so far gets a row. Without it, a wait is one row.
    pub longest_open_wait: Option<Duration>,
    /// Whether samples say how many of the target's threads were running.
    pub latency: bool,
    /// The mean bytes between samples, if the command's allocations are sampled.
    pub heap_interval: Option<u64>,
    /// Whether rows have their process's arguments.
    pub cmdline: bool,
    pub target: Target,
    /// The running processes that are sampled besides those that the target names.
    pub others: Others,
    /// The CPUs to sample on; all that are online unless told.
    pub cpus: Option<Vec<u32>>,
    /// A command to launch. Sampling ends with it, whatever the target is.
    pub command: Vec<OsString>,
    pub stdio: CommandStdio,
    pub delay: Duration,
    /// How long to sample, after the delay.
    pub duration: Option<Duration>,
    pub tags: Vec<(String, String)>,
    /// Whether language runtimes are left alone, and get only their native frames.
    pub no_runtimes: bool,
    /// Whether to keep copies of the sampled objects for later stages.
    pub cache: bool,
    /// How many threads empty the rings, and how many more turn their records into rows. Unless
    /// told, it follows the number of CPUs.
    pub threads: Option<usize>,
}

/// The command's standard input, output and error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CommandStdio {
    /// Those of this process.
    Inherit,
    /// The same, but its output goes to standard error, since the table takes standard output.
    #[default]
    StdoutToStderr,
}

impl Config {
    /// As the newest kernel would have them.
    pub(crate) fn counter_options(&self) -> CounterOptions {
        let is_system = matches!(self.target, Target::System | Target::Cgroups(_));
        let (data, weight) = (self.data, self.data || self.weight);
        CounterOptions { data, weight, cgroups: is_system, is_system, ..CounterOptions::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    System,
    /// Whatever runs in these cgroups.
    Cgroups(Vec<Cgroup>),
    /// The launched command, with all its threads and children.
    Command,
    /// Whole processes with all that they start, and single threads.
    Tasks { processes: Vec<i32>, threads: Vec<i32> },
}
