//! What a source tells the replay.

use std::sync::Arc;

use perfpipe_perf::EmbeddedFiles;
use perfpipe_runtimes::Shared;
use perfpipe_unwind::Arch;

use crate::clock::Clock;
use crate::columns::optional::OptionalColumns;
use crate::plan::WaitMode;

/// How an event's user frames are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMethod {
    /// The kernel follows frame pointers.
    FramePointers,
    /// A copy of the stack is unwound.
    Dwarf,
    /// Both, and what neither reaches is joined from the thread's previous sample.
    Auto,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub waiting: Option<WaitMode>,
    /// Whether samples say how many threads were running.
    pub latency: bool,
    /// The mean bytes between samples, if allocations are sampled.
    pub heap_interval: Option<u64>,
    /// Whether rows have `ppid` even without waits.
    pub ppid: bool,
    /// Whether they have `cmdline`.
    pub cmdline: bool,
    /// When waits start to count, if that is after the clock's origin.
    pub began: Option<u64>,
    /// Whether rows have a `cgroup` even if their samples name none.
    pub cgroups: bool,
    /// The optional columns, if they are not just those that the events ask for.
    pub columns: Option<OptionalColumns>,
    /// Whether the kernel predates Linux 4.17, whose switch records first told of preemption.
    pub hides_preemption: bool,
    /// Whether rows have stacks.
    pub stacks: bool,
    /// For each event of a live source. Those of a file follow from their attributes.
    pub stack_methods: Vec<StackMethod>,
    /// Whether the replay gets a thread's samples from every CPU.
    pub sees_all_cpus: bool,
    /// Whether only sums by event, `comm` and leaf are wanted, so that a row can hold many samples.
    pub sums_by_leaf: bool,
    /// Whether this recording has no call chains, though others of the same table do.
    pub lacks_stacks: bool,
    /// The processor that the records come from, if its stacks can be unwound.
    pub arch: Option<Arch>,
    /// How many calls the branch records hold; 32 unless told.
    pub branch_depth: Option<usize>,
    pub clock: Clock,
    /// Columns with one value for all rows.
    pub tags: Vec<(String, String)>,
    /// Whether a thread can have two counters for one event, of which one is then ignored.
    pub has_duplicate_counters: bool,
    /// Whether the processes still run, so that their JIT files can grow.
    pub is_live: bool,
    /// What the language runtimes of a live source share, unless they are not wanted.
    pub runtimes: Option<Arc<Shared>>,
    /// The symbols that a recording carries.
    pub embedded_files: Option<Arc<EmbeddedFiles>>,
    /// Whether the source compares its samples with the kernel's counts.
    pub has_unsampled: bool,
}

impl Options {
    /// Whether a sample needs nothing but its leaf. `is_plain` says that there are no optional
    /// columns and no waits.
    pub(crate) fn is_flat(&self, is_plain: bool) -> bool {
        is_plain && !self.stacks && !self.is_live
    }
}
