//! Puts the names of variables and data symbols into operands.

use iced_x86::{Instruction, Mnemonic, OpAccess, OpKind, Register};

use super::decode;
use crate::hex::write_hex;
use crate::program::VariableLocation;
use crate::text::{self, FormatContext, InstructionText, NameKind, Syntax};

/// One operand, which is the end of the simplified text so far.
pub struct Operand<'a> {
    pub instruction: &'a Instruction,
    /// Its number in iced's order.
    pub number: u32,
    pub access: OpAccess,
    /// As iced writes it.
    pub text: &'a str,
    pub bitness: u32,
    pub syntax: Syntax,
}

impl Operand<'_> {
    pub fn name(&self, context: &FormatContext<'_>, text: &mut InstructionText) {
        match self.instruction.op_kind(self.number) {
            // `xor %esi,%esi` does not read what was there.
            OpKind::Register if self.access == OpAccess::None => None,
            OpKind::Register => self.name_register(context, text),
            OpKind::Memory if decode::is_thread_local(self.instruction) => None,
            OpKind::Memory => match self.instruction.memory_base() {
                Register::None | Register::RIP => self.name_data(context, text),
                base => self.name_local(base, context, text),
            },
            _ => None,
        };
    }

    /// A location list starts to describe a location after the instruction that fills it.
    fn query_address(&self) -> u64 {
        match self.access {
            OpAccess::Write => self.instruction.next_ip(),
            _ => self.instruction.ip(),
        }
    }

    fn name_register(&self, context: &FormatContext<'_>, text: &mut InstructionText) -> Option<()> {
        let register = dwarf_number(self.instruction.op_register(self.number), self.bitness)?;
        let name =
            context.program.variable(self.query_address(), VariableLocation::Register(register))?;
        let (core, after) = self.core();
        // Once is enough for `test %rdi,%rdi`.
        if text.names.add(&name, NameKind::Variable, core) {
            text.simple.truncate(text.simple.len() - after.len());
            text.simple.extend([":", &name, after]);
        }
        Some(())
    }

    /// An index is kept, so an element of an array on the stack reads `buffer(%rsp,%rax,4)`.
    fn name_local(
        &self,
        base: Register,
        context: &FormatContext<'_>,
        text: &mut InstructionText,
    ) -> Option<()> {
        let displacement = match self.bitness {
            32 => (self.instruction.memory_displacement32() as i32).into(),
            _ => self.instruction.memory_displacement64() as i64,
        };
        let location =
            VariableLocation::Memory { base: dwarf_number(base, self.bitness)?, displacement };
        let name = context.program.variable(self.query_address(), location)?;
        let (core, _) = self.core();
        let named = match self.syntax {
            Syntax::Att => ["", "", &name, &core[core.find('(')?..]],
            Syntax::Intel => {
                let end = if displacement == 0 { core.len() - 1 } else { core.rfind(['+', '-'])? };
                [&core[..end], "+", &name, "]"]
            }
        };
        text.names.add(&name, NameKind::Variable, core);
        self.replace_core(&mut text.simple, |out| out.extend(named));
        Some(())
    }

    fn name_data(&self, context: &FormatContext<'_>, text: &mut InstructionText) -> Option<()> {
        let is_indexed = self.instruction.memory_index() != Register::None;
        // `lea 0x1000(,%rax,8)` is arithmetic, whatever lies at that address.
        if is_indexed && self.instruction.mnemonic() == Mnemonic::Lea {
            return None;
        }
        let address = self.instruction.memory_displacement64();
        let Some(symbol) = context.data_symbol(address) else {
            let is_taken = self.instruction.mnemonic() == Mnemonic::Lea;
            let string = is_taken.then(|| context.string_at(address))??;
            self.replace_core(&mut text.simple, |out| out.push_str(&string));
            return Some(());
        };
        let (operand, _) = self.core();
        let (before, after) = match (self.syntax, is_indexed) {
            (Syntax::Att, false) => ("", ""),
            (Syntax::Att, true) => ("", &operand[operand.find('(')?..]),
            (Syntax::Intel, false) => ("[", "]"),
            (Syntax::Intel, true) => (&operand[..=operand.rfind('+')?], "]"),
        };
        self.replace_core(&mut text.simple, |out| {
            out.push_str(before);
            text::write_symbol(&symbol.name, symbol.offset, out);
            out.push_str(after);
        });
        let mut start = String::with_capacity(18);
        start.push_str("0x");
        write_hex(address.wrapping_sub(symbol.offset), &mut start);
        text.names.add(&symbol.name, NameKind::Symbol, &start);
        Some(())
    }

    /// The operand without a `*` or a size such as `dword ptr` before it, and the mask after it.
    fn core(&self) -> (&str, &str) {
        let find = |text: &str, wanted: u8| text.bytes().position(|byte| byte == wanted);
        let start = find(self.text, b'[').unwrap_or(usize::from(self.text.starts_with('*')));
        let rest = &self.text[start..];
        rest.split_at(find(rest, b'{').unwrap_or(rest.len()))
    }

    fn replace_core(&self, out: &mut String, write: impl FnOnce(&mut String)) {
        let (core, after) = self.core();
        out.truncate(out.len() - core.len() - after.len());
        write(out);
        out.push_str(after);
    }
}

/// The numbers that the System V ABIs give to registers.
pub fn dwarf_number(register: Register, bitness: u32) -> Option<u16> {
    /// The first eight general registers of x86-64, in the order of their encoding.
    const GENERAL: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let number = register.full_register().number() as u16;
    let is_vector = register.is_vector_register();
    match bitness {
        _ if (Register::AH..=Register::BH).contains(&register) => None,
        32 if register.is_gpr() => Some(number),
        32 if is_vector => Some(21 + number),
        _ if register.is_gpr() => Some(GENERAL.get(usize::from(number)).copied().unwrap_or(number)),
        _ if is_vector => Some(if number < 16 { 17 + number } else { 67 + number - 16 }),
        _ => None,
    }
}
