//! Where objdump's AT&T syntax differs from iced's.

use iced_x86::{Code, CodeSize, EncodingKind, Instruction, Mnemonic, OpKind, Register};

use super::decode::FWAIT;

const OPERAND_SIZE: u8 = 0x66;
const SEGMENTS: [(u8, &str); 4] = [(0x2e, "cs "), (0x3e, "ds "), (0x26, "es "), (0x36, "ss ")];

fn is_64_bit(instruction: &Instruction) -> bool {
    instruction.code_size() == CodeSize::Code64
}

/// The legacy prefixes, and the rest from a REX prefix on.
fn split_prefixes(bytes: &[u8]) -> (&[u8], &[u8]) {
    let is_prefix =
        |byte| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    bytes.split_at(bytes.iter().take_while(|&&byte| is_prefix(byte)).count())
}

/// Changes the prefixes and the mnemonic, which are all that `out` holds.
pub fn adjust_mnemonic(instruction: &Instruction, bytes: &[u8], out: &mut String) {
    use Mnemonic::{Call, Jmp, Pop, Push, Ret};
    let mnemonic = instruction.mnemonic();
    // What goes on the stack has the size of a pointer unless it says otherwise.
    if matches!(mnemonic, Call | Jmp | Push | Pop | Ret) && !out.ends_with("call") {
        let suffix = if is_64_bit(instruction) { 'q' } else { 'l' };
        out.truncate(out.strip_suffix(suffix).unwrap_or(out).len());
    }
    // Only the string instructions that do not compare have a plain `rep`.
    let is_unconditional =
        instruction.is_string_instruction() && instruction.rflags_modified() == 0;
    for (theirs, ours) in [("repne ", "repnz "), ("repe ", "repz "), ("rep ", "repz ")] {
        if out.starts_with(theirs) && !(is_unconditional && theirs == "rep ") {
            out.replace_range(..theirs.len(), ours);
        }
    }
    add_wait(bytes, out);
}

/// `fwait` and `fnstcw` together are `fstcw`.
pub fn add_wait(bytes: &[u8], out: &mut String) {
    if bytes.first() == Some(&FWAIT) && out.starts_with("fn") && out != "fnop" {
        out.remove(1);
    }
}

/// Names the prefixes that have no effect, and only lengthen padding or a TLS access.
pub fn add_redundant_prefixes(instruction: &Instruction, bytes: &[u8], out: &mut String) {
    let (prefixes, rest) = split_prefixes(bytes);
    if prefixes.is_empty() {
        return;
    }
    let is_wide = is_64_bit(instruction) && matches!(rest, [0x48..=0x4f, ..]);
    let mut redundant = String::new();
    let sizes = prefixes.iter().filter(|&&byte| byte == OPERAND_SIZE).count();
    let is_overruled =
        is_wide && matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Mov | Mnemonic::Call);
    let mut redundant_sizes = sizes.saturating_sub(usize::from(!is_overruled));
    let ignores_segments =
        is_64_bit(instruction) || !instruction.op_kinds().any(|k| k == OpKind::Memory);
    for &prefix in prefixes {
        if prefix == OPERAND_SIZE && redundant_sizes > 0 {
            redundant_sizes -= 1;
            redundant.push_str("data16 ");
        } else if prefix == 0x67 && instruction.is_call_near() {
            redundant.push_str(if is_64_bit(instruction) { "addr32 " } else { "addr16 " });
        } else if let Some((_, name)) = SEGMENTS.iter().find(|(byte, _)| *byte == prefix)
            && ignores_segments
            && !instruction.is_jcc_short_or_near()
            && !instruction.is_string_instruction()
            && !out.starts_with("notrack")
        {
            redundant.push_str(name);
        }
    }
    if is_wide && instruction.is_call_near() {
        redundant.push_str("rex.W ");
    }
    if !out.starts_with(&redundant) {
        out.insert_str(0, &redundant);
    }
}

/// Whether an operand is the count of a shift by one, which has an opcode of its own.
pub fn is_implied(instruction: &Instruction, bytes: &[u8], operand: Option<u32>) -> bool {
    operand == Some(1)
        && instruction.op1_kind() == OpKind::Immediate8
        && matches!(opcode(instruction, bytes), [0xd0 | 0xd1, ..])
}

/// Changes the operand that `out` holds from `start` on.
pub fn adjust_operand(
    instruction: &Instruction,
    bytes: &[u8],
    operand: u32,
    start: usize,
    out: &mut String,
) {
    match instruction.op_kind(operand) {
        OpKind::MemoryESRDI | OpKind::MemoryESEDI => out.insert_str(start, "%es:"),
        OpKind::MemorySegRSI | OpKind::MemorySegESI if out[start..].starts_with('(') => {
            out.insert_str(start, "%ds:");
        }
        OpKind::Memory => {
            let Some(end) = out[start..].find(')').map(|end| start + end) else { return };
            if instruction.memory_index() != Register::None {
                if instruction.memory_index_scale() == 1 && !out[..end].ends_with(",1") {
                    out.insert_str(end, ",1");
                }
            } else if has_empty_index(instruction, bytes) {
                out.insert_str(end, if is_64_bit(instruction) { ",%riz,1" } else { ",%eiz,1" });
            }
        }
        _ => {}
    }
}

/// Adds the operands that iced leaves out because an assembler would assume them.
pub fn add_assumed_operands(instruction: &Instruction, shown: u32, out: &mut String) {
    use Code::{Fcom_st0_sti, Fcomp_st0_sti, Fucom_st0_sti, Fucomp_st0_sti, Fxch_st0_sti};
    if shown == 0 && instruction.op0_register() == Register::ST1 {
        out.push_str(" %st,%st(1)");
    } else if shown == 0
        && matches!(
            instruction.code(),
            Fxch_st0_sti | Fcom_st0_sti | Fcomp_st0_sti | Fucom_st0_sti | Fucomp_st0_sti
        )
    {
        out.push_str(" %st(1)");
    } else if shown == 2
        && instruction.mnemonic() == Mnemonic::Imul
        && instruction.op_count() == 3
        && let Some(comma) = out.rfind(',')
    {
        out.extend_from_within(comma..);
    }
}

/// The bytes from the opcode on, in an instruction without a VEX or EVEX prefix.
fn opcode<'a>(instruction: &Instruction, bytes: &'a [u8]) -> &'a [u8] {
    match split_prefixes(bytes).1 {
        _ if instruction.encoding() != EncodingKind::Legacy => &[],
        [0x40..=0x4f, rest @ ..] if is_64_bit(instruction) => rest,
        rest => rest,
    }
}

/// Whether a `lea` is lengthened by an index byte that names no index.
fn has_empty_index(instruction: &Instruction, bytes: &[u8]) -> bool {
    matches!(*opcode(instruction, bytes), [0x8d, mode, index, ..] if mode & 7 == 4 && index & 7 != 4)
}
