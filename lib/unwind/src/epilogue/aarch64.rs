//! Finds out whether an aarch64 function returns through the link register as it stands.

use crate::arch::Arch;
use crate::rule::CfiRule;

/// How many are read for one address.
const MAX_INSTRUCTIONS: usize = 256;

const LINK: u32 = 30;
const STACK: u32 = 31;

/// It follows jumps, and takes no conditional branch.
pub(super) fn infer<'a>(mut address: u64, code: &dyn Fn(u64) -> &'a [u8]) -> Option<CfiRule> {
    for _ in 0..MAX_INSTRUCTIONS {
        let word = u32::from_le_bytes(*code(address).first_chunk()?);
        let (first, base, second) = (word & 31, word >> 5 & 31, word >> 10 & 31);
        let is_access = word & 0x0a00_0000 == 0x0800_0000;
        let is_pair = word & 0x3a00_0000 == 0x2800_0000;
        let writes_back =
            if is_pair { word >> 23 & 1 == 1 } else { word & 0x3b20_0400 == 0x3800_0400 };
        let adds_to_stack = word & 0x3f00_0000 == 0x1100_0000 && first == STACK;
        let mut step = 4;
        match word {
            0xd65f_03c0 => return Some(CfiRule::just_return(Arch::Aarch64)),
            _ if word >> 26 == 0b00_0101 => step = i64::from((word as i32) << 6 >> 4),
            // A call, or a jump through a register.
            _ if word >> 26 == 0b10_0101 || word >> 25 == 0b110_1011 => return None,
            _ if adds_to_stack || is_access && base == STACK && writes_back => return None,
            _ if first == LINK || is_pair && second == LINK => return None,
            _ => {}
        }
        address = address.wrapping_add_signed(step);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_leaf(words: &[u32]) -> bool {
        let code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        infer(0, &|address| code.get(address as usize..).unwrap_or_default()).is_some()
    }

    #[test]
    fn only_a_function_that_leaves_the_stack_alone_is_a_leaf() {
        const RET: u32 = 0xd65f_03c0;
        // subs x0, x0, #1; b.ne .-4; ldr x1, [sp, #8]
        assert!(is_leaf(&[0xf100_0400, 0x54ff_ffe1, 0xf940_07e1, RET]));
        // b .+8, over a call
        assert!(is_leaf(&[0x1400_0002, 0x9400_0000, RET]));
        // bl; ldp x29, x30, [sp], #16; ldp x19, x20, [sp], #16; ldr x19, [sp], #16; add sp, sp, #16
        for word in [0x9400_0000, 0xa8c1_7bfd, 0xa8c1_53f3, 0xf841_07f3, 0x9100_43ff] {
            assert!(!is_leaf(&[word, RET]), "{word:x}");
        }
    }
}
