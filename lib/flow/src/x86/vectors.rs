//! Tells packed arithmetic from the other uses of vector registers.

use std::sync::LazyLock;

use iced_x86::{Instruction, Mnemonic, Register};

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

/// Scalar code takes an absolute value, negates and selects with these.
const FLOAT_LOGIC: [&str; 4] = ["andp", "andnp", "orp", "xorp"];

/// iced has no such class of instructions, but the mnemonics follow a scheme.
static IS_PACKED: LazyLock<Vec<bool>> = LazyLock::new(|| {
    let is_packed = |mnemonic| {
        let name = format!("{mnemonic:?}").to_ascii_lowercase();
        let name = name.strip_prefix('v').unwrap_or(&name);
        (name.starts_with('p') || ["ps", "pd", "ph", "2dq"].iter().any(|it| name.ends_with(it)))
            && !MOVES.iter().any(|it| name.contains(it))
            && !FLOAT_LOGIC.iter().any(|it| name.starts_with(it))
    };
    Mnemonic::values().map(is_packed).collect()
});

pub fn vector_bits(instruction: &Instruction) -> u16 {
    let registers =
        [instruction.op0_register(), instruction.op1_register(), instruction.op2_register()];
    let is_vector = |it: &Register| it.is_vector_register() || it.is_mm();
    let Some(widest) = registers.into_iter().filter(is_vector).map(Register::size).max() else {
        return 0;
    };
    let sources = if instruction.op_count() == 2 { &registers[..2] } else { &registers[1..] };
    let gives_constant = sources[0] == sources[1] && {
        use Mnemonic::{Pcmpeqd, Pxor, Vpcmpeqd, Vpternlogd, Vpxor, Vpxord, Vpxorq};
        matches!(
            instruction.mnemonic(),
            Pxor | Vpxor | Vpxord | Vpxorq | Pcmpeqd | Vpcmpeqd | Vpternlogd
        )
    };
    if IS_PACKED[instruction.mnemonic() as usize] && !gives_constant {
        8 * widest as u16
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn only_packed_arithmetic_has_a_width() {
        let bits =
            |bytes: &[u8]| vector_bits(&Decoder::new(64, bytes, DecoderOptions::NONE).decode());
        // addps; paddd; vaddps ymm; vfmadd231pd zmm; pxor of two registers
        let packed: [&[u8]; 5] = [
            b"\x0f\x58\xc1",
            b"\x66\x0f\xfe\x07",
            b"\xc5\xfc\x58\xc1",
            b"\x62\xf2\xf5\x48\xb8\xc2",
            b"\x66\x0f\xef\xc1",
        ];
        assert_eq!(packed.map(bits), [128, 128, 256, 512, 128]);
        // addss; movaps; pxor of one register; andpd; unpcklpd; popcnt
        let others: [&[u8]; 6] = [
            b"\xf3\x0f\x58\xc1",
            b"\x0f\x28\xc1",
            b"\x66\x0f\xef\xc0",
            b"\x66\x0f\x54\xc1",
            b"\x66\x0f\x14\xc1",
            b"\xf3\x0f\xb8\xc1",
        ];
        assert_eq!(others.map(bits), [0; 6]);
    }
}
