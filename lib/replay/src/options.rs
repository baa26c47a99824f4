//! What a source tells the replay, and what it learns.

use std::fs::File;
use std::ops::Range;

use perfpipe_binary::{ObjectId, UnwindTables};
use perfpipe_perf::Mmap;
use perfpipe_unwind::Arch;

use crate::columns::optional::OptionalColumns;
use crate::frames::objects::KERNEL;

/// What differs between a running system and a recording: how files are known and reached.
pub trait Host {
    /// What is known about the object that is mapped from `path`, without opening it.
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId;

    /// Called when an object is first sampled, to improve its identity and keep a copy. After
    /// `false` it is called again when another process is sampled there.
    fn secure(&mut self, _id: &mut ObjectId, _pid: i32, _mapping: Range<u64>) -> bool {
        true
    }

    /// Says that a process has begun, or has called exec.
    fn note_start(&mut self, _pid: i32, _time: u64) {}

    /// Whether the records are timed by `CLOCK_MONOTONIC`, as a jitdump is.
    fn has_monotonic_clock(&self) -> bool {
        true
    }

    /// The `dso` of the kernel.
    fn kernel_name(&self) -> &'static str {
        KERNEL
    }

    /// The functions that the kernel had generated before sampling began, such as BPF programs.
    /// Asked once, when a kernel address first lies outside every mapping.
    fn generated_kernel_code(&mut self) -> Vec<(Range<u64>, String)> {
        Vec::new()
    }

    /// The path of a thread's cgroup, for a sample whose cgroup no record has named.
    fn cgroup_of(&mut self, _pid: i32, _tid: i32) -> Option<String> {
        None
    }

    /// Whether the thread still exists. Asked now and then, since an exit record can be lost.
    fn is_running(&mut self, _pid: i32, _tid: i32) -> bool {
        true
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables>;
    fn open_perf_map(&mut self, pid: i32) -> Option<File>;
    fn open_jitdump(&mut self, pid: i32, path: &str) -> Option<File>;
}

/// Ties the records' clock to the columns `time` and `started`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// When the recording began. By default, at its first record that has a time.
    pub origin: Option<u64>,
    /// One moment in the records' clock, and in nanoseconds since 1970.
    pub reference: Option<(u64, u64)>,
}

/// What to make of context switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMode {
    /// The event `off-cpu`: a row for each wait.
    OffCpu,
    /// The event `wall`: the waits, and the running time between them.
    Wall,
}

/// What a thread was doing when sampling began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// On a CPU, or waiting for one.
    Runnable,
    /// Asleep, at this user address if that is known.
    Blocked(Option<u64>),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub waiting: Option<WaitMode>,
    /// When waits start to count, if that is after the clock's origin.
    pub began: Option<u64>,
    /// Whether rows have a `cgroup` even if their samples name none.
    pub cgroups: bool,
    /// The further columns, if they are not just those that the events ask for.
    pub columns: Option<OptionalColumns>,
    /// Whether the kernel predates Linux 4.17, whose switch records first told of preemption.
    pub hides_preemption: bool,
    pub stacks: bool,
    /// Whether it is only the other recordings of the table that have them.
    pub lacks_stacks: bool,
    /// The processor that the records come from, if its stacks can be unwound.
    pub arch: Option<Arch>,
    /// How many calls the branch records hold; 32 unless told.
    pub branch_depth: Option<usize>,
    pub clock: Clock,
    /// Columns with one value for all rows.
    pub tags: Vec<(String, String)>,
    /// Whether a thread can have two counters for one event, of which one is then ignored.
    pub doubled_counters: bool,
    /// Whether the processes still run, so that their JIT files can grow.
    pub is_live: bool,
    /// Whether the source compares its samples with the kernel's counts.
    pub has_unsampled: bool,
}

/// Counts of what has been applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub throttled: u64,
    /// Records that were too short for their fields, or named no known event.
    pub unreadable: u64,
    /// Rows that stand for a wait, and those of them that no sample gave a place.
    pub waits: u64,
    pub waits_without_stack: u64,
    /// Waits whose end was not recorded, which count as lost.
    pub unfinished_waits: u64,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            samples: sum.samples + it.samples,
            lost: sum.lost.saturating_add(it.lost),
            throttled: sum.throttled + it.throttled,
            unreadable: sum.unreadable + it.unreadable,
            waits: sum.waits + it.waits,
            waits_without_stack: sum.waits_without_stack + it.waits_without_stack,
            unfinished_waits: sum.unfinished_waits + it.unfinished_waits,
        })
    }
}
