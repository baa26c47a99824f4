//! The columns that say how a stack ends.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;

use crate::columns::{STACK_FAULT, STACK_TRUNCATED};
use crate::intern::{NONE, Strings};
use crate::view::{Flags, Text};

/// Why a stack is not simply unwound to its root: the values of the column `stack_fault`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackFault {
    /// The copy of the stack's memory ended before the stack did.
    CopySize,
    /// The kernel or the hardware stopped at its greatest depth.
    DepthLimit,
    /// A walk by frame pointers met code that keeps none, and ended there or skipped callers.
    NoFramePointer,
    /// An unwind table was missing, or led nowhere.
    FailedStep,
    /// The recording does not have the outer frames, and does not say why.
    NotRecorded,
    /// The outer frames are those of the thread's previous sample. Nothing is missing.
    Joined,
    /// The callers are from a later instant than a precise event's address, in another function.
    Skid,
    /// A runtime's frames were read after the sample, and its registers do not confirm them.
    ReadLate,
}

impl StackFault {
    pub const ALL: [Self; 8] = [
        Self::CopySize,
        Self::DepthLimit,
        Self::NoFramePointer,
        Self::FailedStep,
        Self::NotRecorded,
        Self::Joined,
        Self::Skid,
        Self::ReadLate,
    ];

    pub fn name(self) -> &'static str {
        match self {
            StackFault::CopySize => "copy_size",
            StackFault::DepthLimit => "depth_limit",
            StackFault::NoFramePointer => "no_frame_pointer",
            StackFault::FailedStep => "failed_step",
            StackFault::NotRecorded => "not_recorded",
            StackFault::Joined => "joined",
            StackFault::Skid => "skid",
            StackFault::ReadLate => "read_late",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fault| fault.name() == name)
    }
}

/// How a stack ends: its `stack_truncated` and `stack_fault`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quality {
    pub truncated: bool,
    pub fault: Option<StackFault>,
}

impl Quality {
    pub const COMPLETE: Self = Self { truncated: false, fault: None };
    pub const JOINED: Self = Self { truncated: false, fault: Some(StackFault::Joined) };
    pub const NOT_RECORDED: Self = Self { truncated: true, fault: Some(StackFault::NotRecorded) };

    pub fn truncated_by(fault: StackFault) -> Self {
        Self { truncated: true, fault: Some(fault) }
    }

    /// A function from a row of the batch to the quality of its stack.
    pub fn reader(batch: &RecordBatch) -> impl Fn(usize) -> Self + '_ {
        let truncated = Flags::new(batch, STACK_TRUNCATED);
        let text = Text::new(batch, STACK_FAULT);
        let faults: Vec<_> = text.dictionary().map(StackFault::from_name).collect();
        move |row| Self {
            truncated: truncated.get(row),
            fault: text.key(row).and_then(|key| faults[key]),
        }
    }

    /// The two columns, for stacks of these qualities.
    pub fn columns(qualities: &[Self]) -> [(&'static str, ArrayRef); 2] {
        let mut names = Strings::default();
        let ids = StackFault::ALL.map(|fault| names.intern(fault.name()));
        let faults = qualities.iter().map(|it| it.fault.map_or(NONE, |fault| ids[fault as usize]));
        let truncated =
            BooleanBuffer::collect_bool(qualities.len(), |row| qualities[row].truncated);
        [
            (STACK_TRUNCATED, Arc::new(BooleanArray::from(truncated))),
            (STACK_FAULT, names.column(faults)),
        ]
    }
}
