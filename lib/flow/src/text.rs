//! An instruction's text, and the formatting that does not depend on the instruction set.

use std::fmt::Write;
use std::sync::Arc;

use crate::graph::{Flow, Graph, Instruction};
use crate::program::Program;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// One space follows each prefix and the mnemonic. Aligning the operands is left to the listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstructionText {
    /// As `objdump -d` prints it: `mov 0x2ee6(%rip),%ecx # 4008 <hash_shift>`.
    pub raw: String,
    /// Without the details of the encoding: `mov hash_shift,%ecx`. A variable reads `total(%rbp)`
    /// in memory and `%rdi:count` in a register.
    pub simple: String,
    /// The variables and data symbols in `simple`, each once.
    pub names: Vec<NamedOperand>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedOperand {
    pub name: String,
    pub kind: NameKind,
    /// What the name stands for: `%rdi`, `-0x18(%rbp)`, or the address of a symbol as `0x4008`.
    pub operand: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    /// From [`Program::variable`].
    Variable,
    /// From [`Program::symbol`], or a GOT slot such as `stdout@GOT`.
    Symbol,
}

impl InstructionText {
    /// Tells whether the name is new.
    pub(crate) fn add_name(&mut self, name: &str, kind: NameKind, operand: &str) -> bool {
        let is_new = !self.names.iter().any(|known| known.name == name && known.operand == operand);
        if is_new {
            self.names.push(NamedOperand { name: name.into(), kind, operand: operand.into() });
        }
        is_new
    }
}

/// The name of what a call or a jump leads to.
#[derive(Clone)]
pub struct Callee {
    pub name: Arc<str>,
    /// From the start of the symbol.
    pub offset: u64,
    /// Whether the address is that of the function's PLT stub.
    pub is_stub: bool,
}

/// What surrounds the instruction that is being formatted.
pub struct FormatContext<'a> {
    pub graph: &'a Graph,
    pub instruction: &'a Instruction,
    /// What is at the target of a direct jump or call.
    pub callee: Option<Callee>,
    pub program: &'a dyn Program,
}

impl FormatContext<'_> {
    /// Writes the operand of a direct jump or call.
    pub fn write_target(&self, target: u64, text: &mut InstructionText) {
        let _ = write!(text.raw, "{target:x}");
        if let Some(callee) = &self.callee {
            let suffix = if callee.is_stub { "@plt" } else { "" };
            write_raw_symbol(&callee.name, suffix, callee.offset, &mut text.raw);
        }
        let is_recursion = self.instruction.flow == Flow::Call && target == self.graph.entry;
        let label = self.graph.label(target).filter(|_| !is_recursion || self.callee.is_none());
        match (label, &self.callee) {
            (Some(label), _) => _ = write!(text.simple, "<{label}>"),
            (None, Some(callee)) if callee.offset == 0 => {
                write_call(&callee.name, &mut text.simple)
            }
            (None, Some(callee)) => write_symbol(&callee.name, callee.offset, &mut text.simple),
            (None, None) => _ = write!(text.simple, "{target:#x}"),
        }
    }

    /// The name of the data at an address, and the offset into it.
    pub fn data_name(&self, address: u64) -> Option<(String, u64)> {
        match self.program.symbol(address) {
            Some(symbol) => Some((symbol.name.into_owned(), symbol.offset)),
            None => Some((format!("{}@GOT", self.program.import(address)?), 0)),
        }
    }
}

/// A demangled C++ name may bring its own parameters.
pub fn write_call(name: &str, out: &mut String) {
    out.push_str(name);
    if !name.trim_end_matches(['&', ' ']).trim_end_matches(" const").ends_with(')') {
        out.push_str("()");
    }
}

pub fn write_symbol(name: &str, offset: u64, out: &mut String) {
    out.push_str(name);
    match offset {
        0 => {}
        1..=9 => _ = write!(out, "+{offset}"),
        _ => _ = write!(out, "+{offset:#x}"),
    }
}

pub fn write_raw_symbol(name: &str, suffix: &str, offset: u64, out: &mut String) {
    let _ = match offset {
        0 => write!(out, " <{name}{suffix}>"),
        _ => write!(out, " <{name}{suffix}+{offset:#x}>"),
    };
}
