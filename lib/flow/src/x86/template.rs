//! The text of an instruction as far as its bytes decide it: without its target and its names.

use std::cell::RefCell;
use std::fmt::Write;
use std::ops::Range;

use iced_x86::{FormatMnemonicOptions, Formatter, GasFormatter, Instruction, IntelFormatter};
use iced_x86::{
    InstructionInfoFactory, InstructionInfoOptions, MemorySizeOptions, OpAccess, OpKind,
};

use super::{decode, objdump};
use crate::text::Syntax;

/// iced's formatters may hold callbacks, which keeps them from being sent to another thread. So
/// each thread has its own.
struct Formatters {
    raw: Box<dyn Formatter>,
    simple: Box<dyn Formatter>,
}

thread_local! {
    static FORMATTERS: RefCell<[Option<Formatters>; 2]> = const { RefCell::new([None, None]) };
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
            options.set_rip_relative_addresses(true);
            if is_raw && syntax == Syntax::Intel {
                options.set_memory_size_options(MemorySizeOptions::Always);
            }
            formatter
        };
        Self { raw: formatter(true), simple: formatter(false) }
    }
}

/// An instruction's two texts, as ranges in its [`Templates`].
pub struct Template {
    pub instruction: Instruction,
    /// As objdump writes it. A direct jump or call ends with the space before its target.
    pub raw: Range<usize>,
    /// Simplified. A direct jump or call has only its mnemonic.
    pub simple: Range<usize>,
    /// Where the mnemonic of `simple` ends.
    pub mnemonic_end: usize,
    pub operands: Range<usize>,
}

/// A register or memory operand of the simplified text, which may get a name.
pub struct TemplateOperand {
    pub text: Range<usize>,
    /// Its number in iced's order.
    pub number: u32,
    pub access: OpAccess,
}

/// The text and the operands of many templates, so that none needs an allocation of its own.
#[derive(Default)]
pub struct Templates {
    pub raw: String,
    pub simple: String,
    pub operands: Vec<TemplateOperand>,
    /// Holds one text while objdump's changes are applied to it.
    scratch: String,
}

impl Templates {
    pub fn clear(&mut self) {
        self.raw.clear();
        self.simple.clear();
        self.operands.clear();
    }

    /// Takes back the template that was added last.
    pub fn remove_last(&mut self, last: &Template) {
        self.raw.truncate(last.raw.start);
        self.simple.truncate(last.simple.start);
        self.operands.truncate(last.operands.start);
    }

    /// `has_target` is set for a direct jump or call.
    pub fn add(
        &mut self,
        instruction: Instruction,
        bytes: &[u8],
        has_target: bool,
        syntax: Syntax,
        info: &mut InstructionInfoFactory,
    ) -> Template {
        let (raw, simple, operands) = (self.raw.len(), self.simple.len(), self.operands.len());
        let mut mnemonic_end = simple;
        FORMATTERS.with_borrow_mut(|formatters| {
            if instruction.is_invalid() {
                self.raw.push_str("(bad)");
                return self.simple.push_str("(bad)");
            }
            let Formatters { raw, simple } =
                formatters[syntax as usize].get_or_insert_with(|| Formatters::new(syntax));
            write_raw(&mut **raw, &instruction, bytes, has_target, syntax, &mut self.scratch);
            self.raw.push_str(&self.scratch);
            if decode::is_nop(&instruction) {
                self.simple.push_str("nop");
                if instruction.len() > 1 {
                    let _ = write!(self.simple, "{}", instruction.len());
                }
                return;
            }
            write_mnemonic(&mut **simple, &instruction, bytes, syntax, &mut self.scratch);
            self.simple.push_str(&self.scratch);
            mnemonic_end = self.simple.len();
            if !has_target {
                self.add_operands(&mut **simple, &instruction, info);
            }
        });
        Template {
            instruction,
            raw: raw..self.raw.len(),
            simple: simple..self.simple.len(),
            mnemonic_end,
            operands: operands..self.operands.len(),
        }
    }

    fn add_operands(
        &mut self,
        formatter: &mut dyn Formatter,
        instruction: &Instruction,
        info: &mut InstructionInfoFactory,
    ) {
        let options =
            InstructionInfoOptions::NO_MEMORY_USAGE | InstructionInfoOptions::NO_REGISTER_USAGE;
        let info = info.info_options(instruction, options);
        for operand in 0..formatter.operand_count(instruction) {
            self.simple.push(if operand == 0 { ' ' } else { ',' });
            let start = self.simple.len();
            let _ = formatter.format_operand(instruction, &mut self.simple, operand);
            if let Ok(Some(number)) = formatter.get_instruction_operand(instruction, operand)
                && matches!(instruction.op_kind(number), OpKind::Register | OpKind::Memory)
            {
                let (text, access) = (start..self.simple.len(), info.op_access(number));
                self.operands.push(TemplateOperand { text, number, access });
            }
        }
    }
}

/// Replaces what `out` holds.
fn write_mnemonic(
    formatter: &mut dyn Formatter,
    instruction: &Instruction,
    bytes: &[u8],
    syntax: Syntax,
    out: &mut String,
) {
    out.clear();
    formatter.format_mnemonic_options(instruction, out, FormatMnemonicOptions::NONE);
    match syntax {
        Syntax::Att => objdump::adjust_mnemonic(instruction, bytes, out),
        Syntax::Intel => objdump::add_wait(bytes, out),
    }
}

/// Replaces what `out` holds.
fn write_raw(
    formatter: &mut dyn Formatter,
    instruction: &Instruction,
    bytes: &[u8],
    has_target: bool,
    syntax: Syntax,
    out: &mut String,
) {
    write_mnemonic(formatter, instruction, bytes, syntax, out);
    if syntax == Syntax::Att {
        objdump::add_redundant_prefixes(instruction, bytes, out);
    }
    if has_target {
        return out.push(' ');
    }
    let mut separator = ' ';
    let count = formatter.operand_count(instruction);
    for operand in 0..count {
        let number = formatter.get_instruction_operand(instruction, operand).ok().flatten();
        if syntax == Syntax::Att && objdump::is_implied(instruction, bytes, number) {
            continue;
        }
        out.push(std::mem::replace(&mut separator, ','));
        let start = out.len();
        let _ = formatter.format_operand(instruction, out, operand);
        if let (Syntax::Att, Some(number)) = (syntax, number) {
            objdump::adjust_operand(instruction, bytes, number, start, out);
        }
    }
    if syntax == Syntax::Att {
        objdump::add_assumed_operands(instruction, count, out);
    }
}
