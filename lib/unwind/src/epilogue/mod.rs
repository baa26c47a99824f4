//! Finds the rule of code that no table covers, such as hand-written assembly, by following its
//! instructions to a return.

mod aarch64;
mod x86;

use crate::arch::Arch;
use crate::rule::{CfaRule, CfiRule, FramePointerUse, RegisterRule};

/// `code` gives the bytes from an address on. `None` if no return can be followed.
pub(crate) fn infer<'a>(
    arch: Arch,
    address: u64,
    code: &dyn Fn(u64) -> &'a [u8],
) -> Option<(CfiRule, FramePointerUse)> {
    let rule = match arch {
        Arch::Aarch64 => aarch64::infer(address, code)?,
        _ => x86::infer(arch, address, code)?,
    };
    let fp = arch.special_registers().fp;
    let record = (fp, RegisterRule::Offset(-2 * i64::from(arch.word_size())));
    let usage = match rule.cfa {
        CfaRule::Register(base, _) if base == fp => FramePointerUse::OwnFrame,
        // An epilogue does not show whether the register pointed at its slot meanwhile.
        _ if rule.saved.contains(&record) => FramePointerUse::Unknown,
        _ => FramePointerUse::NoFrame,
    };
    Some((rule, usage))
}
