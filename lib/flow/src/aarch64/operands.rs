//! Reads the decoder's operands.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

pub const STACK_POINTER: u8 = 31;

pub fn bytes_of(size: SIMDSizeCode) -> u8 {
    match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    }
}

/// A general register other than the zero register.
pub fn register(operand: Operand) -> Option<u8> {
    match operand {
        Operand::Register(_, number @ ..31) | Operand::RegisterOrSP(_, number) => {
            Some(number as u8)
        }
        _ => None,
    }
}

pub fn is_wide(operand: Operand) -> bool {
    matches!(operand, Operand::Register(SizeCode::X, _) | Operand::RegisterOrSP(SizeCode::X, _))
}

pub fn immediate(operand: Operand) -> Option<u64> {
    match operand {
        Operand::Immediate(value) => Some(value.into()),
        Operand::Imm64(value) => Some(value),
        Operand::Imm16(value) => Some(value.into()),
        Operand::ImmShift(value, shift) => u64::from(value).checked_shl(shift.into()),
        _ => None,
    }
}

/// What a `movk` makes of its register's value, and whether it sets the highest 16 bits. The large
/// code model forms an address with a `movz` and three of them, from the lowest bits up.
pub fn after_movk(Instruction { opcode, operands }: &Instruction, old: u64) -> Option<(u64, bool)> {
    let (Opcode::MOVK, Operand::ImmShift(value, shift @ ..64)) = (opcode, operands[1]) else {
        return None;
    };
    let new = old & !(0xffff << shift) | u64::from(value) << shift;
    is_wide(operands[0]).then_some((new, shift == 48))
}

/// A register, how it is extended, and by how many bits it is shifted left.
pub fn shifted(operand: Operand) -> Option<(u8, ShiftStyle, u8)> {
    match operand {
        Operand::RegShift(ShiftStyle::LSR | ShiftStyle::ASR | ShiftStyle::ROR, ..) => None,
        Operand::RegShift(style, bits @ ..16, _, number @ ..31) => {
            Some((number as u8, style, bits))
        }
        other => Some((register(other)?, ShiftStyle::LSL, 0)),
    }
}

/// By how many bits a bitfield move shifts left, if it does nothing else but extend.
pub fn left_shift(Instruction { opcode, operands }: &Instruction) -> Option<u8> {
    let width = if is_wide(operands[0]) { 64 } else { 32 };
    let (rotation, last) = (immediate(operands[2])?, immediate(operands[3])?);
    let is_shift = rotation == 0 || last < rotation && rotation < width;
    let is_move = matches!(opcode, Opcode::UBFM | Opcode::SBFM);
    (is_move && is_shift).then(|| ((width - rotation) % width) as u8).filter(|&bits| bits < 16)
}

/// The memory operand of a load or a store.
#[derive(Clone, Copy)]
pub struct Memory {
    /// Its place among the operands. Those before it are data.
    pub position: usize,
    pub base: u8,
    /// A register, and by how many bits it is shifted left.
    pub index: Option<(u8, u8)>,
    pub offset: i64,
    /// What is added to the base afterwards. `Some(None)` is a register.
    pub step: Option<Option<i64>>,
    /// Of each data register.
    pub bytes: u8,
    pub is_load: bool,
    pub is_signed: bool,
}

impl Memory {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        use Opcode::*;
        let mut operands = instruction.operands.iter().enumerate();
        let (position, (base, index, offset, step)) = operands.find_map(|(position, it)| {
            let parts = match *it {
                Operand::RegPreIndex(base, offset, steps) => {
                    (base, None, offset, steps.then_some(Some(offset.into())))
                }
                Operand::RegPostIndex(base, step) => {
                    (base, None, 0, (step != 0).then_some(Some(step.into())))
                }
                Operand::RegPostIndexReg(base, _) => (base, None, 0, Some(None)),
                Operand::RegRegOffset(base, index, _, _, bits) => {
                    (base, (index < 31).then_some((index as u8, bits)), 0, None)
                }
                _ => return None,
            };
            Some((position, parts))
        })?;
        let (opcode, data) = (instruction.opcode, instruction.operands[position.saturating_sub(1)]);
        let bytes = match (opcode, data) {
            (LDRB | LDRSB | LDURB | LDURSB | LDARB | LDAPRB | LDXRB | LDAXRB, _) => 1,
            (STRB | STURB | STLRB | STXRB | STLXRB, _) => 1,
            (LDRH | LDRSH | LDURH | LDURSH | LDARH | LDAPRH | LDXRH | LDAXRH, _) => 2,
            (STRH | STURH | STLRH | STXRH | STLXRH, _) => 2,
            (LDRSW | LDURSW | LDPSW, _) => 4,
            (_, Operand::SIMDRegister(size, _) | Operand::SIMDRegisterGroup(size, ..)) => {
                bytes_of(size)
            }
            (_, Operand::SIMDRegisterGroupLane(_, size, ..)) => bytes_of(size),
            _ if is_wide(data) => 8,
            _ => 4,
        };
        Some(Self {
            position,
            base: base as u8,
            index,
            offset: offset.into(),
            step,
            bytes,
            is_load: !matches!(
                opcode,
                STR | STRB
                    | STRH
                    | STUR
                    | STURB
                    | STURH
                    | STP
                    | STNP
                    | STLR
                    | STLRB
                    | STLRH
                    | STLUR
                    | ST1
                    | ST2
                    | ST3
                    | ST4
            ),
            is_signed: matches!(opcode, LDRSB | LDRSH | LDRSW | LDURSB | LDURSH | LDURSW),
        })
    }
}

/// The operands that it writes, apart from the base of a memory operand.
pub fn outputs(instruction: &Instruction) -> std::ops::Range<usize> {
    use Opcode::*;
    match (instruction.opcode, Memory::of(instruction)) {
        (STXR | STXRB | STXRH | STXP | STLXR | STLXRB | STLXRH | STLXP, _) => 0..1,
        (CAS(_) | CASB(_) | CASH(_), _) => 0..1,
        (LDP | LDNP | LDPSW | LDXP | LDAXP, _) => 0..2,
        (_, Some(Memory { is_load: true, position, .. })) => position.saturating_sub(1)..position,
        (_, Some(_)) => 0..0,
        (CBZ | CBNZ | TBZ | TBNZ | CCMP | CCMN | FCMP | FCMPE | FCCMP | FCCMPE, _) => 0..0,
        (BR | BRAA | BRAAZ | BRAB | BRABZ | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ | RET, _) => 0..0,
        _ => 0..1,
    }
}
