//! How to step out of a frame, in the terms of DWARF's call frame information (CFI).

use crate::arch::Arch;

/// Whether an address is that of the instruction that ran, or of the one after a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    Exact,
    Return,
}

/// How the caller's registers follow from those at one address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum UnwindRule {
    /// No table covers the address, as in JIT code: follow the frame pointer.
    FramePointer,
    /// The thread began here.
    Root,
    Cfi(CfiRule),
    /// No table covers the address, and the rule comes from the instructions that follow it.
    Inferred(CfiRule),
}

/// One row of a CFI table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CfiRule {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: CfaRule,
    /// The registers that do not keep their values.
    pub saved: Box<[(u8, RegisterRule)]>,
    /// Whether the "caller" was interrupted by a signal, so that its address is exact.
    pub signal: bool,
}

/// A rule that only reloads pushed registers, as nearly all do.
pub(crate) struct SimpleCfiRule {
    /// The canonical frame address, as a register and a distance from it.
    pub cfa: (u8, i64),
    /// How far below that address the lowest of the registers is.
    pub depth: u64,
    /// Each register, and its distance from the lowest.
    pub slots: Box<[(u8, u16)]>,
    /// A bit for each of them.
    pub registers: u64,
}

impl SimpleCfiRule {
    pub fn of(rule: &UnwindRule) -> Option<Self> {
        let UnwindRule::Cfi(CfiRule { cfa: CfaRule::Register(base, size), saved, signal: false }) =
            rule
        else {
            return None;
        };
        let depth_of = |(register, saved): &(u8, RegisterRule)| match saved {
            RegisterRule::Offset(offset @ ..=-8) => {
                Some((*register, offset.unsigned_abs().try_into().ok()?))
            }
            _ => None,
        };
        let depths: Vec<(u8, u16)> = saved.iter().map(depth_of).collect::<Option<_>>()?;
        let depth = depths.iter().map(|it| it.1).max()?;
        Some(Self {
            cfa: (*base, *size),
            depth: depth.into(),
            slots: depths.iter().map(|&(register, own)| (register, depth - own)).collect(),
            registers: depths.iter().fold(0, |bits, (register, _)| bits | 1 << register),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CfaRule {
    Register(u8, i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RegisterRule {
    Undefined,
    /// In memory, this far from the canonical frame address.
    Offset(i64),
    /// It is the address this far from the canonical frame address.
    ValOffset(i64),
    Register(u8),
    /// In memory, at the address that the expression gives.
    Expression(Box<[u8]>),
    ValExpression(Box<[u8]>),
}

impl CfiRule {
    /// For a function that has not touched the stack.
    pub fn just_return(arch: Arch) -> Self {
        let special = arch.special_registers();
        let pushed = arch.pushed_by_call() as i64;
        let saved = (pushed > 0).then_some((special.ra, RegisterRule::Offset(-pushed)));
        let cfa = CfaRule::Register(special.sp, pushed);
        Self { cfa, saved: saved.into_iter().collect(), signal: false }
    }

    /// For the trampoline that a signal handler returns to.
    pub fn signal_return(arch: Arch) -> Self {
        let (first, registers) = arch.signal_context();
        let offsets = (first..).step_by(arch.word_size().into());
        let saved = registers.into_iter().zip(offsets.map(RegisterRule::Offset)).collect();
        Self { cfa: CfaRule::Register(arch.special_registers().sp, 0), saved, signal: true }
    }
}

/// What the frame pointer holds at an address, which decides whether following it finds the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FramePointerUse {
    /// No code is mapped there.
    Unmapped,
    /// The frame pointer points at this frame.
    OwnFrame,
    /// The frame pointer is still a caller's, or holds something else.
    NoFrame,
    /// The frame pointer is a caller's for certain. Only Go's tables say so.
    CallersFrame,
    /// The same, in a function of Go's that moves to another stack.
    Switch,
    /// No table tells.
    Unknown,
    /// The frame is a signal's, and the frame pointer is that of the code that it interrupted.
    Signal,
    /// The frame has no caller.
    Root,
}
