//! Splits bytes into instructions, and tells how each passes control on.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use crate::graph::Flow;
use crate::isa::{CodeBytes, Decoded, Target};
use crate::vectors::VectorUse;

const NOP: u32 = 0xd503_201f;

/// Four bytes, or fewer where the code is cut short.
pub struct Word {
    pub address: u64,
    pub length: u8,
    pub bits: u32,
    /// `None` for data, and for SVE and SME, which the decoder does not know.
    pub instruction: Option<Instruction>,
}

pub fn words(code: CodeBytes<'_>) -> impl Iterator<Item = Word> {
    code.bytes.chunks(4).zip((0..).step_by(4)).map(move |(bytes, offset)| Word {
        address: code.address.wrapping_add(offset),
        length: bytes.len() as u8,
        bits: bytes.try_into().map_or(0, u32::from_le_bytes),
        instruction: InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok(),
    })
}

impl Word {
    pub fn is_sve(&self) -> bool {
        self.bits >> 25 & 0xf == 0b0010
    }

    /// The address that an operand is relative to the instruction: a target, a literal or a page.
    pub fn relative_address(&self) -> Option<u64> {
        let Instruction { opcode, operands } = self.instruction.as_ref()?;
        let base = if *opcode == Opcode::ADRP { self.address & !0xfff } else { self.address };
        operands.iter().find_map(|it| match *it {
            Operand::PCOffset(offset) => Some(base.wrapping_add_signed(offset)),
            _ => None,
        })
    }

    pub fn flow(&self) -> Flow {
        use Opcode::*;
        // Instructions of later extensions run like any other. Only these can be told from data.
        let Some(instruction) = &self.instruction else {
            return if self.bits >> 16 == 0 { Flow::Stop } else { Flow::Next };
        };
        match instruction.opcode {
            B | Bcc(14..) | BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump,
            Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch,
            BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call,
            RET | RETAA | RETAB | ERET | ERETAA | ERETAB => Flow::Return,
            RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => Flow::Return,
            UDF | BRK | HLT => Flow::Stop,
            _ => Flow::Next,
        }
    }

    pub fn classify(&self) -> Decoded {
        let flow = self.flow();
        let target = match flow {
            Flow::Next | Flow::Return | Flow::Stop => Target::None,
            _ => self.relative_address().map_or(Target::Computed, Target::Direct),
        };
        let is_epilogue = self.instruction.is_some_and(|it| match (it.opcode, it.operands) {
            (Opcode::ADD, [Operand::RegisterOrSP(_, 31), ..]) => true,
            _ => it.operands.iter().any(|it| matches!(it, Operand::RegPostIndex(31, _))),
        });
        Decoded {
            address: self.address,
            length: self.length,
            flow,
            target,
            is_filler: self.bits == NOP || self.bits == 0,
            is_epilogue,
            vectors: match self.vector_bits() {
                0 => VectorUse::None,
                bits => VectorUse::Packed(bits),
            },
        }
    }

    /// SVE's vectors are as wide as the processor makes them, and count with their least width.
    fn vector_bits(&self) -> u16 {
        use Opcode::*;
        let Some(Instruction { opcode, operands }) = self.instruction else {
            let is_arithmetic = matches!(self.bits >> 24, 0x04 | 0x44 | 0x45 | 0x64 | 0x65);
            // `cntb`, `incw`, `addvl` and their like compute with the width, and not with vectors.
            let is_count = self.bits >> 24 == 0x04
                && self.bits >> 21 & 1 == 1
                && matches!(self.bits >> 12 & 0xf, 0x5 | 0xe | 0xf);
            return if is_arithmetic && !is_count { 128 } else { 0 };
        };
        let widths = operands.iter().filter_map(|it| match it {
            Operand::SIMDRegisterElements(width, ..) => Some(8 * super::operands::bytes_of(*width)),
            _ => None,
        });
        match (opcode, widths.max().unwrap_or(0)) {
            (MOVI | MVNI | FMOV | DUP | INS | EXT | TBL | TBX | BIT | BIF | BSL, _) => 0,
            (ZIP1 | ZIP2 | UZP1 | UZP2 | TRN1 | TRN2 | REV16 | REV32 | REV64, _) => 0,
            (ORR, _) if operands[1] == operands[2] => 0,
            // A scalar's bits are counted with these.
            (CNT | ADDV | UADDLV, 64) => 0,
            (_, bits) => bits.into(),
        }
    }
}
