//! The rules of Go's frames.

use perfpipe_binary::GoFrame;

use crate::arch::Arch;
use crate::rule::{CfaRule, CfiRule, FramePointerUse, RegisterRule, UnwindRule};

pub(crate) fn rule(arch: Arch, frame: GoFrame) -> (UnwindRule, FramePointerUse) {
    let size = match frame {
        GoFrame::Root => return (UnwindRule::Root, FramePointerUse::Root),
        // Only the frame pointer still leads to the other stack.
        GoFrame::Switch { has_frame: true } => {
            return (UnwindRule::FramePointer, FramePointerUse::Unknown);
        }
        GoFrame::Switch { .. } => return (UnwindRule::FramePointer, FramePointerUse::Switch),
        GoFrame::Sized(0) => {
            return (UnwindRule::Cfi(CfiRule::just_return(arch)), FramePointerUse::CallersFrame);
        }
        GoFrame::Sized(size) => i64::from(size),
    };
    let (special, word) = (arch.special_registers(), i64::from(arch.word_size()));
    // On aarch64 the return address is at the bottom of the frame. The frame pointer is below it.
    let (cfa, slot) = if arch == Arch::Aarch64 { (size, -size) } else { (size + word, -word) };
    let mut saved = vec![(special.ra, RegisterRule::Offset(slot))];
    let keeps_frame_pointer = arch != Arch::X86;
    saved.extend(keeps_frame_pointer.then_some((special.fp, RegisterRule::Offset(slot - word))));
    let cfa = CfaRule::Register(special.sp, cfa);
    (
        UnwindRule::Cfi(CfiRule { cfa, saved: saved.into(), signal: false }),
        if keeps_frame_pointer { FramePointerUse::OwnFrame } else { FramePointerUse::NoFrame },
    )
}
