//! Writes an instruction twice: as objdump does, and without the details of its encoding.

use std::fmt::Write;

use iced_x86::{FormatMnemonicOptions, Formatter, GasFormatter, Instruction, IntelFormatter};
use iced_x86::{
    InstructionInfoFactory, InstructionInfoOptions, MemorySizeOptions, OpKind, Register,
};

use super::{decode, names, objdump};
use crate::isa::CodeBytes;
use crate::text::{self, FormatContext, InstructionText, Syntax};

/// iced's formatters may hold callbacks, which keeps them from being sent to another thread. So
/// each thread has its own.
struct Formatters {
    raw: Box<dyn Formatter>,
    simple: Box<dyn Formatter>,
}

thread_local! {
    static FORMATTERS: std::cell::RefCell<[Formatters; 2]> =
        [Formatters::new(Syntax::Att), Formatters::new(Syntax::Intel)].into();
}

impl Formatters {
    fn new(syntax: Syntax) -> Self {
        let formatter = |is_raw: bool| {
            let mut formatter: Box<dyn Formatter> = match syntax {
                Syntax::Att => Box::new(GasFormatter::new()),
                Syntax::Intel => Box::new(IntelFormatter::new()),
            };
            let options = formatter.options_mut();
            options.set_hex_prefix("0x");
            options.set_hex_suffix("");
            options.set_uppercase_hex(false);
            options.set_add_leading_zero_to_hex_numbers(false);
            options.set_branch_leading_zeros(false);
            options.set_show_branch_size(false);
            options.set_small_hex_numbers_in_decimal(!is_raw);
            options.set_show_zero_displacements(is_raw);
            options.set_rip_relative_addresses(is_raw);
            if is_raw && syntax == Syntax::Intel {
                options.set_memory_size_options(MemorySizeOptions::Always);
            }
            formatter
        };
        Self { raw: formatter(true), simple: formatter(false) }
    }
}

#[derive(Clone, Copy)]
pub struct TextWriter {
    bitness: u32,
    syntax: Syntax,
}

impl TextWriter {
    pub fn new(bitness: u32, syntax: Syntax) -> Self {
        Self { bitness, syntax }
    }

    pub fn format(
        self,
        code: CodeBytes<'_>,
        context: &FormatContext<'_>,
        info: &mut InstructionInfoFactory,
        text: &mut InstructionText,
    ) {
        let instruction = &decode::first(self.bitness, code);
        if instruction.is_invalid() {
            text.raw.push_str("(bad)");
            text.simple.push_str("(bad)");
            return;
        }
        FORMATTERS.with_borrow_mut(|formatters| {
            let Formatters { raw, simple } = &mut formatters[self.syntax as usize];
            self.write_raw(&mut **raw, instruction, code.bytes, context, &mut text.raw);
            if decode::is_nop(instruction) {
                text.simple.push_str("nop");
                if instruction.len() > 1 {
                    let _ = write!(text.simple, "{}", instruction.len());
                }
                return;
            }
            self.write_mnemonic(&mut **simple, instruction, code.bytes, &mut text.simple);
            if let Some(target) = context.instruction.target {
                text.simple.push(' ');
                context.write_target(target, text);
            } else if let Some(callee) = &context.instruction.target_symbol {
                text.simple.push(' ');
                text::write_call(callee, &mut text.simple);
            } else {
                self.write_simple_operands(&mut **simple, instruction, context, info, text);
            }
        });
    }

    fn write_mnemonic(
        self,
        formatter: &mut dyn Formatter,
        instruction: &Instruction,
        bytes: &[u8],
        out: &mut String,
    ) {
        formatter.format_mnemonic_options(instruction, out, FormatMnemonicOptions::NONE);
        match self.syntax {
            Syntax::Att => objdump::adjust_mnemonic(instruction, bytes, out),
            Syntax::Intel => objdump::add_wait(bytes, out),
        }
    }

    /// Leaves out the target of a direct jump or call.
    fn write_raw(
        self,
        formatter: &mut dyn Formatter,
        instruction: &Instruction,
        bytes: &[u8],
        context: &FormatContext<'_>,
        out: &mut String,
    ) {
        self.write_mnemonic(formatter, instruction, bytes, out);
        if self.syntax == Syntax::Att {
            objdump::add_redundant_prefixes(instruction, bytes, out);
        }
        if context.instruction.target.is_some() {
            return out.push(' ');
        }
        let mut separator = ' ';
        let count = formatter.operand_count(instruction);
        for operand in 0..count {
            let number = formatter.get_instruction_operand(instruction, operand).ok().flatten();
            if self.syntax == Syntax::Att && objdump::is_implied(instruction, bytes, number) {
                continue;
            }
            out.push(std::mem::replace(&mut separator, ','));
            let start = out.len();
            let _ = formatter.format_operand(instruction, out, operand);
            if let (Syntax::Att, Some(number)) = (self.syntax, number) {
                objdump::adjust_operand(instruction, bytes, number, start, out);
            }
        }
        if self.syntax == Syntax::Att {
            objdump::add_assumed_operands(instruction, count, out);
        }
        if instruction.memory_base() == Register::RIP {
            let address = instruction.memory_displacement64();
            let _ = write!(out, " # {address:x}");
            if let Some((name, offset)) = context.data_name(address) {
                text::write_raw_symbol(&name, "", offset, out);
            }
        }
    }

    fn write_simple_operands(
        self,
        formatter: &mut dyn Formatter,
        instruction: &Instruction,
        context: &FormatContext<'_>,
        info: &mut InstructionInfoFactory,
        text: &mut InstructionText,
    ) {
        let Self { bitness, syntax } = self;
        let options =
            InstructionInfoOptions::NO_MEMORY_USAGE | InstructionInfoOptions::NO_REGISTER_USAGE;
        let info = info.info_options(instruction, options);
        for operand in 0..formatter.operand_count(instruction) {
            text.simple.push(if operand == 0 { ' ' } else { ',' });
            let start = text.simple.len();
            let _ = formatter.format_operand(instruction, &mut text.simple, operand);
            if let Ok(Some(number)) = formatter.get_instruction_operand(instruction, operand)
                && matches!(instruction.op_kind(number), OpKind::Register | OpKind::Memory)
            {
                let access = info.op_access(number);
                names::Operand { instruction, number, access, start, bitness, syntax }
                    .name(context, text);
            }
        }
    }
}
