//! The shared memory through which processes report. The preloaded library has this file too.
//!
//! A thread claims a free slot, fills it and marks it ready. The reader takes ready slots in any
//! order and frees them, so a thread that dies in between costs one slot and holds up no other.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// Holds the id of the System V segment and its token, as `ID:TOKEN`.
pub const VARIABLE: &core::ffi::CStr = c"PERFPIPE_HEAP";

pub const SLOTS: usize = 512;

/// The most bytes of a stack that are copied.
pub const COPY: usize = 256 << 10;

/// The registers that a callee must preserve, as perf's `sample_regs_user`.
pub const REGISTER_MASK: u64 =
    if cfg!(target_arch = "aarch64") { 0x1_fff8_0000 } else { 0xf0_01c2 };
pub const REGISTERS: usize = REGISTER_MASK.count_ones() as usize;

/// The states of a slot.
pub const FREE: u8 = 0;
pub const CLAIMED: u8 = 1;
pub const READY: u8 = 2;

/// A program has loaded the library. The data is its path.
pub const START: u32 = 1;
/// The same, but its `malloc` is not the library's.
pub const START_UNSEEN: u32 = 2;
/// The data is the stack.
pub const ALLOCATION: u32 = 3;
pub const RELEASE: u32 = 4;

#[repr(C)]
pub struct Settings {
    /// Tells the segment from a later one with the same id.
    pub token: u64,
    /// The mean bytes between samples.
    pub interval: u64,
    /// The inode of the reader's PID namespace, outside which ids would mean other processes.
    pub namespace: u64,
    pub reader: i32,
    /// Not 0 if an interpreter's thread is to wait while its frames are read.
    pub reads_frames: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Message {
    pub kind: u32,
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
    /// By `CLOCK_MONOTONIC`.
    pub time: u64,
    pub address: u64,
    pub size: u64,
    pub registers: [u64; REGISTERS],
    /// Of the data.
    pub length: u32,
    /// Not 0 if the thread waits for its slot's `turn` to change.
    pub waits: u32,
}

#[repr(C)]
pub struct Slot {
    /// A futex, which counts how often the slot was freed.
    pub turn: AtomicU32,
    pub message: UnsafeCell<Message>,
    pub data: UnsafeCell<[u8; COPY]>,
}

#[repr(C)]
pub struct Shared {
    pub settings: Settings,
    /// Not 0 once the reader has stopped.
    pub is_closed: AtomicU32,
    /// A futex that the reader sleeps on. It is not 0 if there is urgent work.
    pub is_urgent: AtomicU32,
    /// A futex, which counts the reader's passes over the slots.
    pub passes: AtomicU32,
    /// Messages that found no slot.
    pub lost: AtomicU64,
    pub states: [AtomicU8; SLOTS],
    pub slots: [Slot; SLOTS],
}
