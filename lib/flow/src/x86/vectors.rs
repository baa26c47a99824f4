//! Tells packed arithmetic from the other uses of vector registers.

use std::sync::LazyLock;

use iced_x86::{Instruction, Mnemonic, Register};

use crate::vectors::VectorUse;

/// Parts of the mnemonics that only move data.
const MOVES: [&str; 14] = [
    "mov",
    "shuf",
    "unpck",
    "perm",
    "broadcast",
    "ins",
    "extr",
    "blend",
    "align",
    "pack",
    "gather",
    "scatter",
    "expand",
    "compress",
];

/// With these, scalar code also takes an absolute value, negates, selects, and converts an unsigned number.
const ALSO_SCALAR: [&str; 6] = ["andp", "andnp", "orp", "xorp", "subpd", "haddpd"];

/// Takes the width of the registers.
type UseAtWidth = fn(u16) -> VectorUse;

/// iced has no such classes of instructions, but the mnemonics follow a scheme.
static USES: LazyLock<Vec<UseAtWidth>> = LazyLock::new(|| {
    let of_mnemonic = |mnemonic| -> UseAtWidth {
        let name = format!("{mnemonic:?}").to_ascii_lowercase();
        let name = name.strip_prefix('v').unwrap_or(&name);
        let ends_with = |ends: &[&str]| ends.iter().any(|it| name.ends_with(it));
        let is_packed = name.starts_with('p') || ends_with(&["ps", "pd", "ph", "2dq"]);
        let is_scalar = ends_with(&["ss", "sd", "sh", "2si"]) || ["movd", "movq"].contains(&name);
        if is_scalar && !is_packed && !name.contains("broadcast") {
            |_| VectorUse::Scalar
        } else if !is_packed || MOVES.iter().any(|it| name.contains(it)) {
            |_| VectorUse::None
        } else if ALSO_SCALAR.iter().any(|it| name.starts_with(it)) {
            VectorUse::Either
        } else {
            VectorUse::Packed
        }
    };
    Mnemonic::values().map(of_mnemonic).collect()
});

pub fn vector_use(instruction: &Instruction) -> VectorUse {
    let registers =
        [instruction.op0_register(), instruction.op1_register(), instruction.op2_register()];
    let is_vector = |it: &Register| it.is_vector_register() || it.is_mm();
    let Some(widest) = registers.into_iter().filter(is_vector).map(Register::size).max() else {
        return VectorUse::None;
    };
    let sources = if instruction.op_count() == 2 { &registers[..2] } else { &registers[1..] };
    let gives_constant = sources[0] == sources[1] && {
        use Mnemonic::*;
        matches!(
            instruction.mnemonic(),
            Pxor | Vpxor | Vpxord | Vpxorq | Xorps | Xorpd | Vxorps | Vxorpd
        ) || matches!(instruction.mnemonic(), Pcmpeqd | Vpcmpeqd | Vpternlogd)
    };
    if gives_constant {
        VectorUse::None
    } else {
        USES[instruction.mnemonic() as usize](8 * widest as u16)
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn only_packed_arithmetic_has_a_width() {
        let usage =
            |bytes: &[u8]| vector_use(&Decoder::new(64, bytes, DecoderOptions::NONE).decode());
        // addps; paddd; vaddps ymm; vfmadd231pd zmm; pxor of two registers
        let packed: [&[u8]; 5] = [
            b"\x0f\x58\xc1",
            b"\x66\x0f\xfe\x07",
            b"\xc5\xfc\x58\xc1",
            b"\x62\xf2\xf5\x48\xb8\xc2",
            b"\x66\x0f\xef\xc1",
        ];
        assert_eq!(packed.map(usage), [128, 128, 256, 512, 128].map(VectorUse::Packed));
        // addss; movaps; pxor of one register; andpd; unpcklpd; popcnt
        let others: [&[u8]; 6] = [
            b"\xf3\x0f\x58\xc1",
            b"\x0f\x28\xc1",
            b"\x66\x0f\xef\xc0",
            b"\x66\x0f\x54\xc1",
            b"\x66\x0f\x14\xc1",
            b"\xf3\x0f\xb8\xc1",
        ];
        use VectorUse::{Either, None, Scalar};
        assert_eq!(others.map(usage), [Scalar, None, None, Either(128), None, None]);
    }
}
