//! The events that every kernel has, under perf's names.

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const TRACEPOINT: u32 = 2;
pub const HARDWARE_CACHE: u32 = 3;
pub const RAW: u32 = 4;
pub const BREAKPOINT: u32 = 5;

/// The type and config of `cycles`, `cpu-clock`, `dummy` and `bpf-output`.
pub const CYCLES: (u32, u64) = (HARDWARE, 0);
pub const CPU_CLOCK: (u32, u64) = (SOFTWARE, 0);
pub const DUMMY: (u32, u64) = (SOFTWARE, 9);
pub const BPF_OUTPUT: (u32, u64) = (SOFTWARE, 10);

/// Each event's type, config and names. The first name is the usual one.
pub const EVENTS: &[(u32, u64, &[&str])] = &[
    (HARDWARE, 0, &["cycles", "cpu-cycles"]),
    (HARDWARE, 1, &["instructions"]),
    (HARDWARE, 2, &["cache-references"]),
    (HARDWARE, 3, &["cache-misses"]),
    (HARDWARE, 4, &["branches", "branch-instructions"]),
    (HARDWARE, 5, &["branch-misses"]),
    (HARDWARE, 6, &["bus-cycles"]),
    (HARDWARE, 7, &["stalled-cycles-frontend", "idle-cycles-frontend"]),
    (HARDWARE, 8, &["stalled-cycles-backend", "idle-cycles-backend"]),
    (HARDWARE, 9, &["ref-cycles"]),
    (SOFTWARE, 0, &["cpu-clock"]),
    (SOFTWARE, 1, &["task-clock"]),
    (SOFTWARE, 2, &["page-faults", "faults"]),
    (SOFTWARE, 3, &["context-switches", "cs"]),
    (SOFTWARE, 4, &["cpu-migrations", "migrations"]),
    (SOFTWARE, 5, &["minor-faults"]),
    (SOFTWARE, 6, &["major-faults"]),
    (SOFTWARE, 7, &["alignment-faults"]),
    (SOFTWARE, 8, &["emulation-faults"]),
    (SOFTWARE, 9, &["dummy"]),
    (SOFTWARE, 10, &["bpf-output"]),
    (SOFTWARE, 11, &["cgroup-switches"]),
];

/// Whether an event is any kind of page fault, or a fault of alignment or emulation.
pub fn is_fault(kind: u32, config: u64) -> bool {
    kind == SOFTWARE && [2, 5, 6, 7, 8].contains(&config)
}

/// Whether an event is `cpu-clock` or `task-clock`.
pub fn is_clock(kind: u32, config: u64) -> bool {
    kind == SOFTWARE && config <= 1
}
