//! Tells a return address from other words, by the instruction before it.

use crate::arch::Arch;

/// The longest call instruction, without its prefixes.
pub(crate) const LONGEST_CALL: usize = 7;

/// What kind of place a frame's address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// It follows a call of the function that is this far from it.
    DirectCall(i32),
    IndirectCall,
    /// It follows no call, and a function may begin there. `makecontext` and other starters of
    /// fibers put such an address at the root of a new stack.
    Entry,
    /// It follows no call, and is in the middle of a function.
    Inside,
    /// It follows no call, in a runtime or a trampoline where that means nothing.
    Unknown,
    /// The code cannot be read.
    Unread,
}

impl Site {
    pub fn is_call(self) -> bool {
        matches!(self, Site::DirectCall(_) | Site::IndirectCall)
    }
}

/// The call that ends where `code` does. `is_code` takes a distance from there.
pub(crate) fn call_before(
    arch: Arch,
    code: &[u8; LONGEST_CALL],
    is_code: impl Fn(i32) -> bool,
) -> Option<Site> {
    let [_, _, opcode, last @ ..] = *code;
    let last = i32::from_le_bytes(last);
    if arch == Arch::Aarch64 {
        // `bl`, and `blr` with or without a signed pointer.
        return match last as u32 {
            word if word >> 26 == 0b10_0101 => Some(Site::DirectCall((last << 6 >> 4) - 4)),
            word => (word & 0xfeff_f000 == 0xd63f_0000).then_some(Site::IndirectCall),
        };
    }
    if opcode == 0xe8 && is_code(last) {
        return Some(Site::DirectCall(last));
    }
    let is_indirect = |length: usize| match code[LONGEST_CALL - length..] {
        [0xff, modrm, ref rest @ ..] if modrm >> 3 & 7 == 2 => {
            let (mode, has_sib) = (modrm >> 6, modrm >> 6 != 3 && modrm & 7 == 4);
            let base = if has_sib { rest.first().map_or(0, |sib| sib & 7) } else { modrm & 7 };
            let displacement = match (mode, base) {
                (0, 5) | (2, _) => 4,
                (1, _) => 1,
                _ => 0,
            };
            rest.len() == usize::from(has_sib) + displacement
        }
        _ => false,
    };
    (2..=LONGEST_CALL).any(is_indirect).then_some(Site::IndirectCall)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(arch: Arch, instruction: &[u8]) -> Option<Site> {
        let mut code = [0x90; LONGEST_CALL];
        code[LONGEST_CALL - instruction.len()..].copy_from_slice(instruction);
        call_before(arch, &code, |distance| distance.abs() < 0x1000)
    }

    #[test]
    fn every_form_of_call_is_known_and_jumps_are_not() {
        let x86 = |code| site(Arch::X86_64, code);
        assert_eq!(x86(&[0xe8, 0xf0, 0xff, 0xff, 0xff]), Some(Site::DirectCall(-16)));
        assert_eq!(x86(&[0xe8, 0, 0, 0, 0x10]), None, "its target is no code");
        // *%rax, *8(%rax), *(%rsp), *8(%rsp), *0(%rip) and *0(,%rax,8)
        let indirect: [&[u8]; 6] = [
            &[0xff, 0xd0],
            &[0xff, 0x50, 8],
            &[0xff, 0x14, 0x24],
            &[0xff, 0x54, 0x24, 8],
            &[0xff, 0x15, 0, 0, 0, 0],
            &[0xff, 0x14, 0xc5, 0, 0, 0, 0],
        ];
        assert_eq!(indirect.map(x86), [Some(Site::IndirectCall); 6]);
        assert_eq!([x86(&[0xff, 0xe0]), x86(&[0xff, 0xd0, 0xc3])], [None, None]);

        let arm = |word: u32| site(Arch::Aarch64, &word.to_le_bytes());
        assert_eq!(arm(0x97ff_fffe), Some(Site::DirectCall(-12)));
        assert_eq!([arm(0xd63f_0020), arm(0xd61f_0020)], [Some(Site::IndirectCall), None]);
    }
}
