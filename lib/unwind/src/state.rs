//! The registers and the stack memory that a step reads.

use crate::arch::{Arch, REGISTERS};

/// Why a frame's caller could not be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepError {
    /// The copy of the stack ended before the stack did.
    EndOfCopy,
    /// The kernel stopped copying at a page that was not in memory. The step needed this address.
    Hole(u64),
    /// A rule needed an unknown register or an address outside the stack, or led nowhere.
    Invalid,
}

/// The top of a thread's stack, starting at its stack pointer.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub bytes: &'a [u8],
    /// Whether the copy ended because it was full, so that the stack may go on.
    pub is_full: bool,
}

#[derive(Clone)]
pub(crate) struct ThreadState<'a> {
    pub arch: Arch,
    /// By DWARF number.
    pub values: [u64; REGISTERS],
    /// A bit for each register whose value is known.
    pub known: u64,
    pub stack: StackCopy<'a>,
    /// The address that the copy starts at: the sampled stack pointer.
    pub base: u64,
}

impl ThreadState<'_> {
    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        self.values[usize::from(register)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
    }

    #[inline]
    pub fn register(&self, register: u8) -> Result<u64, StepError> {
        let value = self.values.get(usize::from(register));
        value.filter(|_| self.known >> register & 1 == 1).copied().ok_or(StepError::Invalid)
    }

    /// The word at an address of the stack.
    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, StepError> {
        let offset = address.checked_sub(self.base).ok_or(StepError::Invalid)?;
        let bytes = self.stack.bytes.get(offset as usize..).unwrap_or_default();
        let value = match self.arch {
            Arch::X86 => bytes.first_chunk().map(|bytes| u32::from_le_bytes(*bytes).into()),
            _ => bytes.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)),
        };
        // An address that is further away is garbage, or in another stack.
        const MAX_STACK_SIZE: u64 = 16 << 20;
        const MAX_COPY_SIZE: u64 = 64 << 10;
        value.ok_or(match offset {
            ..MAX_STACK_SIZE if self.stack.is_full => StepError::EndOfCopy,
            ..MAX_COPY_SIZE => StepError::Hole(address),
            _ => StepError::Invalid,
        })
    }
}
