//! How much of its frame a compiled method has, if it was interrupted while building or leaving it.

use super::blob::{Blob, Compiled};

/// What lies between the stack pointer and the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pushed {
    pub bytes: u64,
    /// Whether the caller's frame pointer is the last of that, and not still in its register.
    pub has_frame_pointer: bool,
}

impl Pushed {
    pub const NOTHING: Self = Self { bytes: 0, has_frame_pointer: false };
    pub const FRAME_POINTER: Self = Self { bytes: 8, has_frame_pointer: true };
}

/// `None` if the frame is whole.
pub fn pushed(blob: &Blob, method: &Compiled, pc: u64) -> Option<Pushed> {
    let from = |address: u64| method.code.get(address.checked_sub(method.start)? as usize..);
    let Some(next) = from(pc).filter(|it| !it.is_empty() && pc > method.verified_entry) else {
        // Its stubs pass a call on, and its entry first checks the receiver's class.
        return Some(Pushed::NOTHING);
    };
    let is_prologue = blob.frame_complete.is_some_and(|complete| pc < complete);
    match cfg!(target_arch = "x86_64") {
        true if is_prologue => Some(after_prologue(
            from(method.verified_entry)?.get(..(pc - method.verified_entry) as usize)?,
        )),
        true => in_epilogue(next),
        false => is_prologue.then_some(Pushed::NOTHING),
    }
}

/// What these first x86 instructions of a method have pushed.
fn after_prologue(mut code: &[u8]) -> Pushed {
    let mut pushed = Pushed::NOTHING;
    loop {
        let (bytes, saves, rest) = match *code {
            // push %rbp
            [0x55, ref rest @ ..] => (8, true, rest),
            // sub $SIZE, %rsp
            [0x48, 0x83, 0xec, size, ref rest @ ..] => (size.into(), false, rest),
            [0x48, 0x81, 0xec, a, b, c, d, ref rest @ ..] => {
                (u32::from_le_bytes([a, b, c, d]), false, rest)
            }
            // mov %rbp, OFFSET(%rsp)
            [0x48, 0x89, 0x6c, 0x24, _, ref rest @ ..]
            | [0x48, 0x89, 0xac, 0x24, _, _, _, _, ref rest @ ..] => (0, true, rest),
            // Other instructions are passed over a byte at a time. The probe of the stack is not,
            // since its offset could look like one of the above.
            [0x89, 0x84, 0x24, _, _, _, _, ref rest @ ..] | [_, ref rest @ ..] => (0, false, rest),
            [] => return pushed,
        };
        pushed = Pushed {
            bytes: pushed.bytes + u64::from(bytes),
            has_frame_pointer: pushed.has_frame_pointer || saves,
        };
        // What follows a whole frame is a check with a number in it.
        if pushed.has_frame_pointer && pushed.bytes > 8 {
            return pushed;
        }
        code = rest;
    }
}

/// An x86 method ends with `add $SIZE, %rsp; pop %rbp; cmp OFFSET(%r15), %rsp; ja SAFEPOINT; ret`.
fn in_epilogue(next: &[u8]) -> Option<Pushed> {
    match next {
        [0x5d, ..] => Some(Pushed::FRAME_POINTER),
        [0x49, 0x3b, 0x67 | 0xa7, ..] | [0x0f, 0x87, _, _, _, _, 0xc3, ..] | [0xc3, ..] => {
            Some(Pushed::NOTHING)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_of_both_prologues_is_followed() {
        let steps = |code: &[u8], ends: [usize; 3]| {
            ends.map(|end| after_prologue(&code[..end])).map(|it| (it.bytes, it.has_frame_pointer))
        };
        let with_probe = [0x89, 0x84, 0x24, 0x55, 0xc0, 0xfe, 0xff, 0x55, 0x48, 0x83, 0xec, 0x20];
        assert_eq!(steps(&with_probe, [7, 8, 12]), [(0, false), (8, true), (40, true)]);
        let without = [0x48, 0x81, 0xec, 0x18, 0, 0, 0, 0x48, 0x89, 0x6c, 0x24, 0x10, 0x55];
        assert_eq!(steps(&without, [0, 7, 13]), [(0, false), (24, false), (24, true)]);
    }
}
