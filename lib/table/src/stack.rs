//! The columns that say how a stack ends.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;

use crate::columns::{STACK_FAULT, STACK_TRUNCATED};
use crate::intern::{NONE, Strings};
use crate::view::{Flags, Text};

/// Why a stack cannot be trusted to its root: the values of the column `stack_fault`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TruncationReason {
    /// The copy of the stack's memory ended before the stack did.
    CopySize,
    /// The kernel or the hardware stopped at its greatest depth.
    DepthLimit,
    /// A walk by frame pointers met code that keeps none, and ended there or skipped callers.
    NoFramePointer,
    /// An unwind table was missing, or led nowhere.
    FailedStep,
}

impl TruncationReason {
    pub const ALL: [TruncationReason; 4] = [
        TruncationReason::CopySize,
        TruncationReason::DepthLimit,
        TruncationReason::NoFramePointer,
        TruncationReason::FailedStep,
    ];

    pub fn name(self) -> &'static str {
        match self {
            TruncationReason::CopySize => "copy_size",
            TruncationReason::DepthLimit => "depth_limit",
            TruncationReason::NoFramePointer => "no_frame_pointer",
            TruncationReason::FailedStep => "failed_step",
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
    pub fault: Option<TruncationReason>,
}

impl Quality {
    pub const COMPLETE: Self = Self { truncated: false, fault: None };

    pub fn truncated_by(fault: TruncationReason) -> Self {
        Self { truncated: true, fault: Some(fault) }
    }

    /// A function from a row of the batch to the quality of its stack.
    pub fn reader(batch: &RecordBatch) -> impl Fn(usize) -> Self + '_ {
        let truncated = Flags::new(batch, STACK_TRUNCATED);
        let text = Text::new(batch, STACK_FAULT);
        let faults: Vec<_> = text.dictionary().map(TruncationReason::from_name).collect();
        move |row| Self {
            truncated: truncated.get(row),
            fault: text.key(row).and_then(|key| faults[key]),
        }
    }

    /// The two columns, for stacks of these qualities.
    pub fn columns(qualities: &[Self]) -> [(&'static str, ArrayRef); 2] {
        let mut names = Strings::default();
        let ids = TruncationReason::ALL.map(|fault| names.intern(fault.name()));
        let faults = qualities.iter().map(|it| it.fault.map_or(NONE, |fault| ids[fault as usize]));
        let truncated =
            BooleanBuffer::collect_bool(qualities.len(), |row| qualities[row].truncated);
        [
            (STACK_TRUNCATED, Arc::new(BooleanArray::from(truncated))),
            (STACK_FAULT, names.column(faults)),
        ]
    }
}
