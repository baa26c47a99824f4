//! Writes an instruction twice: with its addresses, and with names in their place.

use std::fmt::Write;

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand};

use super::decode::Word;
use super::operands::{Memory, outputs};
use crate::hex::write_hex;
use crate::program::VariableLocation;
use crate::text::{self, FormatContext, InstructionText, NameKind};

/// The DWARF number of `v0`.
const FIRST_VECTOR: u16 = 64;

/// `plain` is a buffer for the decoder's own text.
pub fn format(
    word: &Word,
    context: &FormatContext<'_>,
    plain: &mut String,
    text: &mut InstructionText,
) {
    plain.clear();
    let Some(instruction) = &word.instruction else {
        let _ = write!(text.raw, ".inst {:#010x}", word.bits);
        return text.simple.extend([&*text.raw, if word.is_sve() { " (SVE)" } else { "" }]);
    };
    let _ = write!(plain, "{instruction}");
    // The decoder ends with `$+0x10` where objdump has the address.
    let start = plain.split('$').next().unwrap_or_default();
    text.raw.push_str(start);
    let mut names = Names { word, instruction, context, text };
    names.write(start);
    match (context.instruction.target, word.relative_address()) {
        (Some(target), _) => context.write_target(target, text),
        (None, Some(address)) => {
            write_hex(address, &mut text.raw);
            let is_page = instruction.opcode == Opcode::ADRP;
            let data = if is_page { context.instruction.data } else { Some(address) };
            let mut names = Names { word, instruction, context, text };
            match data.and_then(|it| names.of_data(it)) {
                Some(name) => text.simple.push_str(&name),
                None => _ = write!(text.simple, "{address:#x}"),
            }
        }
        (None, None) => {}
    }
}

struct Names<'a> {
    word: &'a Word,
    instruction: &'a Instruction,
    context: &'a FormatContext<'a>,
    text: &'a mut InstructionText,
}

impl Names<'_> {
    /// Copies the decoder's text, with names for its registers and its memory operand.
    fn write(&mut self, plain: &str) {
        let (mnemonic, rest) = plain.split_at(plain.find(' ').map_or(plain.len(), |it| it + 1));
        self.text.simple.push_str(mnemonic);
        let memory =
            Memory::of(self.instruction).zip(rest.rfind('[')).and_then(|(memory, start)| {
                Some((memory, start..start + rest[start..].find(']')? + 1))
            });
        if let Some((memory, range)) = memory {
            self.write_registers(&rest[..range.start], true);
            if self.write_memory(memory, &rest[range.clone()]).is_none() {
                self.write_registers(&rest[range.clone()], false);
            }
            return self.text.simple.push_str(&rest[range.end..]);
        }
        let is_add = mnemonic == "add " && rest.contains('#');
        let name = self.context.instruction.data.filter(|_| is_add).and_then(|it| self.of_data(it));
        match name.zip(rest.rfind('#')) {
            Some((name, end)) if !rest.contains("lsl") => {
                self.write_registers(&rest[..end], true);
                self.text.simple.extend([":lo12:", &name]);
            }
            _ => self.write_registers(rest, true),
        }
    }

    /// `has_outputs` is set for the text that begins with the first operand.
    fn write_registers(&mut self, operands: &str, has_outputs: bool) {
        let outputs = &self.instruction.operands[outputs(self.instruction)];
        // An alias such as `cmp` leaves out a result that goes to the zero register.
        let is_shown = |it: &&Operand| has_outputs && !matches!(it, Operand::Register(_, 31));
        let mut written = outputs.iter().filter(is_shown).count();
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '#';
        for piece in operands.split_inclusive(is_separator) {
            let token = piece.trim_end_matches(is_separator);
            self.text.simple.push_str(token);
            if let Some(number) = dwarf_number(token) {
                // A location list starts to describe a register after the instruction that fills it.
                let address = self.word.address.wrapping_add(if written > 0 { 4 } else { 0 });
                written = written.saturating_sub(1);
                let location = VariableLocation::Register(number);
                if let Some(name) = self.context.program.variable(address, location)
                    && self.text.names.add(&name, NameKind::Variable, token)
                {
                    self.text.simple.extend([":", &name]);
                }
            }
            self.text.simple.push_str(&piece[token.len()..]);
        }
    }

    fn write_memory(&mut self, memory: Memory, operand: &str) -> Option<()> {
        if memory.index.is_some() || memory.step.is_some() {
            return None;
        }
        if let Some(address) = self.context.instruction.data {
            let name = self.of_data(address).filter(|it| !it.starts_with('"'))?;
            self.text.simple.extend(["[", &name, "]"]);
            return Some(());
        }
        let location =
            VariableLocation::Memory { base: memory.base.into(), displacement: memory.offset };
        let address = self.word.address.wrapping_add(if memory.is_load { 0 } else { 4 });
        let name = self.context.program.variable(address, location)?;
        self.text.names.add(&name, NameKind::Variable, operand);
        self.text.simple.extend([&operand[..operand.find([',', ']'])?], ", ", &name, "]"]);
        Some(())
    }

    /// The symbol or the string at an address.
    fn of_data(&mut self, address: u64) -> Option<String> {
        let Some(symbol) = self.context.data_symbol(address) else {
            return self.context.string_at(address);
        };
        let start = format!("{:#x}", address.wrapping_sub(symbol.offset));
        self.text.names.add(&symbol.name, NameKind::Symbol, &start);
        let mut name = String::new();
        text::write_symbol(&symbol.name, symbol.offset, &mut name);
        Some(name)
    }
}

/// Of a register such as `w3`, `d0` or `v1.4s`.
fn dwarf_number(token: &str) -> Option<u16> {
    let (kind, rest) = token.split_at_checked(1)?;
    let number: u16 = rest.split('.').next()?.parse().ok()?;
    match kind {
        "x" | "w" => Some(number),
        "b" | "h" | "s" | "d" | "q" | "v" => Some(FIRST_VECTOR + number),
        _ => None,
    }
}
