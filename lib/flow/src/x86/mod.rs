//! x86-64 and 32-bit x86.

mod decode;
mod execute;
mod format;
mod names;
mod objdump;
mod operands;
mod template;
mod transfer;
mod vectors;

use iced_x86::{InstructionInfoFactory, Mnemonic, OpKind, Register};

use self::format::TextWriter;
use crate::abstract_state::AbstractState;
use crate::isa::{CodeBytes, Decoded, Effect, InstructionSet};
use crate::program::Program;
use crate::text::{FormatContext, InstructionText, Syntax};
use crate::transfer::Transfer;

const LOCK: u8 = 0xf0;

pub struct X86 {
    bitness: u32,
    info: InstructionInfoFactory,
    writer: TextWriter,
}

impl X86 {
    pub fn new(bitness: u32, syntax: Syntax) -> Self {
        Self {
            bitness,
            info: InstructionInfoFactory::new(),
            writer: TextWriter::new(bitness, syntax),
        }
    }

    /// What 32-bit code adds to a displacement when it has the GOT's address in a register.
    fn got_base(&self, program: &dyn Program) -> Option<u64> {
        (self.bitness == 32).then(|| program.global_offset_table()).flatten()
    }
}

impl InstructionSet for X86 {
    fn pointer_size(&self) -> u8 {
        (self.bitness / 8) as u8
    }

    fn stack_pointer(&self) -> u8 {
        if self.bitness == 64 { 7 } else { 4 }
    }

    fn has_split_addresses(&self) -> bool {
        false
    }

    fn decode(&self, code: CodeBytes<'_>, visit: &mut dyn FnMut(Decoded) -> bool) {
        for instruction in decode::instructions(self.bitness, code) {
            let offset = instruction.ip().wrapping_sub(code.address) as usize;
            if !visit(decode::classify(&instruction, &code.bytes[offset..])) {
                break;
            }
        }
    }

    fn is_optional_prefix(&self, skipped: &[u8]) -> bool {
        skipped == [LOCK]
    }

    fn stub_slot(&self, code: CodeBytes<'_>, program: &dyn Program) -> Option<u64> {
        let jump = decode::instructions(self.bitness, code)
            .take(2)
            .find(|i| !matches!(i.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Endbr32))
            .filter(|i| i.is_jmp_near_indirect() && i.op0_kind() == OpKind::Memory)?;
        if jump.memory_base() == Register::EBX && jump.memory_index() == Register::None {
            return Some(add32(self.got_base(program)?, jump.memory_displacement64()));
        }
        decode::fixed_address(&jump)
    }

    fn addresses_taken(&self, code: CodeBytes<'_>, program: &dyn Program, taken: &mut Vec<u64>) {
        let got = self.got_base(program);
        for instruction in decode::instructions(self.bitness, code) {
            let is_lea = instruction.mnemonic() == Mnemonic::Lea;
            let displacement = instruction.memory_displacement64();
            if is_lea || instruction.memory_index() != Register::None {
                match instruction.memory_base() {
                    Register::None | Register::RIP => taken.push(displacement),
                    _ => taken.extend(got.map(|got| add32(got, displacement))),
                }
            }
            if matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push | Mnemonic::Add) {
                let last = instruction.op_count().saturating_sub(1);
                let immediate = instruction.try_immediate(last).ok();
                taken.extend(immediate.filter(|&value| value >= decode::LOWEST_FIXED_ADDRESS));
            }
        }
    }

    fn execute(
        &mut self,
        code: CodeBytes<'_>,
        state: &mut AbstractState,
        program: &dyn Program,
    ) -> Effect {
        let instruction = &decode::first(self.bitness, code);
        let (bitness, got) = (self.bitness, self.got_base(program));
        let mut operands = operands::Operands { instruction, state, program, bitness, got };
        execute::execute(&mut operands, &mut self.info)
    }

    fn transfers(&mut self, code: CodeBytes<'_>, transfers: &mut Vec<Transfer>) {
        let bitness = self.bitness;
        transfers.extend(decode::instructions(bitness, code).map(|ref instruction| {
            transfer::Translator { instruction, bitness }.transfer(&mut self.info)
        }));
    }

    fn format(
        &mut self,
        code: CodeBytes<'_>,
        context: &FormatContext<'_>,
        text: &mut InstructionText,
    ) {
        self.writer.format(code, context, &mut self.info, text);
    }
}

fn add32(a: u64, b: u64) -> u64 {
    (a as u32).wrapping_add(b as u32).into()
}
