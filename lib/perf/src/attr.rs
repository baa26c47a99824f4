//! The parts of a `perf_event_attr` that say how an event's records are laid out.

use crate::cursor::{Cursor, Endian};
use crate::generic;

/// The `PERF_SAMPLE_*` bits, as far as the fields that are read.
pub mod sample_type {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const CGROUP: u64 = 1 << 21;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// What an event was opened with. Fields are named as the kernel names them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    pub kind: u32,
    pub config: u64,
    /// The fixed period. `None` when the kernel adjusts it to keep a frequency.
    pub period: Option<u64>,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_regs_intr: u64,
    /// The greatest depth of a call chain; 0 stands for the kernel's default.
    pub sample_max_stack: u16,
    pub precise_ip: u8,
    pub inherit: bool,
    pub enable_on_exec: bool,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_callchain_user: bool,
    /// Whether the user part of a call chain comes in a later record.
    pub defer_callchain: bool,
    pub sample_id_all: bool,
    /// Whether a record tells each time that a thread enters or leaves a CPU.
    pub context_switch: bool,
    /// The id of the records' clock, unless it is the scheduler's.
    pub clockid: Option<i32>,
}

impl Attr {
    /// The size of the first version of the structure.
    pub(crate) const MIN_SIZE: usize = 64;

    /// Reads a structure of any version: fields that an older one lacks are zero.
    pub fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        let at = |offset: usize| Cursor::new(bytes.get(offset..).unwrap_or_default(), endian);
        let flags = at(40).u64()?;
        // A big-endian compiler fills bit fields from the top.
        let flag = |bit: u32| flags >> (if endian.is_big() { 63 - bit } else { bit }) & 1 == 1;
        let (low, high) = if endian.is_big() { (16, 15) } else { (15, 16) };
        Some(Self {
            kind: at(0).u32()?,
            config: at(8).u64()?,
            period: at(16).u64().filter(|_| !flag(10)),
            sample_type: at(24).u64()?,
            read_format: at(32).u64()?,
            branch_sample_type: at(72).u64().unwrap_or(0),
            sample_regs_user: at(80).u64().unwrap_or(0),
            sample_regs_intr: at(96).u64().unwrap_or(0),
            sample_max_stack: at(108).u16().unwrap_or(0),
            precise_ip: u8::from(flag(low)) | u8::from(flag(high)) << 1,
            inherit: flag(1),
            enable_on_exec: flag(12),
            exclude_user: flag(4),
            exclude_kernel: flag(5),
            exclude_callchain_user: flag(22),
            defer_callchain: flag(38),
            sample_id_all: flag(18),
            context_switch: flag(26),
            clockid: at(92).i32().filter(|_| flag(25)),
        })
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// How many of these fields, a word each, its records have.
    #[inline]
    pub(crate) fn words(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize
    }

    /// Whether its branch records hold the call stack (`--call-graph lbr`).
    #[inline]
    pub fn has_branch_call_stack(&self) -> bool {
        const CALL_STACK: u64 = 1 << 11;
        self.has(sample_type::BRANCH_STACK) && self.branch_sample_type & CALL_STACK != 0
    }

    /// Whether it is `cpu-clock` or `task-clock`.
    pub fn is_clock(&self) -> bool {
        generic::is_clock(self.kind, self.config)
    }

    /// Whether it is any kind of page fault, or a fault of alignment or emulation.
    pub fn is_fault(&self) -> bool {
        generic::is_fault(self.kind, self.config)
    }

    /// Whether it is the event that only carries records about processes.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == generic::DUMMY
    }
}
