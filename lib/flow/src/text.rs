//! An instruction's text, and the formatting that does not depend on the instruction set.

use std::fmt::Write;
use std::ops::Deref;
use std::sync::Arc;

use crate::graph::{Flow, Graph, Instruction};
use crate::hex::write_hex;
use crate::program::{Program, Symbol};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// One space follows each prefix and the mnemonic. Aligning the operands is left to the listing.
#[derive(Clone, Debug, Default)]
pub struct InstructionText {
    /// As `objdump -d` prints it: `mov 0x2ee6(%rip),%ecx # 4008 <hash_shift>`.
    pub raw: String,
    /// Without the details of the encoding: `mov hash_shift,%ecx`. A variable reads `total(%rbp)`
    /// in memory and `%rdi:count` in a register.
    pub simple: String,
    /// The variables and data symbols in `simple`, each once.
    pub names: NamedOperands,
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

/// A list whose strings are reused from one instruction to the next.
#[derive(Clone, Debug, Default)]
pub struct NamedOperands {
    items: Vec<NamedOperand>,
    len: usize,
}

impl Deref for NamedOperands {
    type Target = [NamedOperand];

    fn deref(&self) -> &[NamedOperand] {
        &self.items[..self.len]
    }
}

impl NamedOperands {
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// Returns false if the list has it already.
    pub(crate) fn add(&mut self, name: &str, kind: NameKind, operand: &str) -> bool {
        if self.iter().any(|known| known.name == name && known.operand == operand) {
            return false;
        }
        if self.len == self.items.len() {
            self.items.push(NamedOperand { name: String::new(), kind, operand: String::new() });
        }
        let item = &mut self.items[self.len];
        name.clone_into(&mut item.name);
        operand.clone_into(&mut item.operand);
        item.kind = kind;
        self.len += 1;
        true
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
        write_hex(target, &mut text.raw);
        if let Some(callee) = &self.callee {
            let suffix = if callee.is_stub { "@plt" } else { "" };
            write_raw_symbol(&callee.name, suffix, callee.offset, &mut text.raw);
        }
        let is_recursion = self.instruction.flow == Flow::Call && target == self.graph.entry;
        let label = self.graph.label(target).filter(|_| !is_recursion || self.callee.is_none());
        match (label, &self.callee) {
            (Some(label), _) => {
                text.simple.push('<');
                label.write_to(&mut text.simple);
                text.simple.push('>');
            }
            (None, Some(callee)) if callee.offset == 0 => {
                write_call(&callee.name, &mut text.simple)
            }
            (None, Some(callee)) => write_symbol(&callee.name, callee.offset, &mut text.simple),
            (None, None) => _ = write!(text.simple, "{target:#x}"),
        }
    }

    /// The start of the text at an address outside the function, in quotes.
    pub fn string_at(&self, address: u64) -> Option<String> {
        const LONGEST: usize = 32;
        let bytes = self.program.bytes(address);
        let is_text = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t' | b'\r');
        let length = bytes.iter().take(LONGEST).take_while(is_text).count();
        let more = match bytes.get(length) {
            _ if length < 2 || self.graph.index_of(address).is_some() => return None,
            Some(0) => "",
            _ if length == LONGEST => "...",
            _ => return None,
        };
        Some(format!("\"{}\"{more}", bytes[..length].escape_ascii()))
    }

    /// The data symbol or the GOT slot at an address.
    pub fn data_symbol(&self, address: u64) -> Option<Symbol> {
        self.program.symbol(address).or_else(|| {
            Some(Symbol {
                name: format!("{}@GOT", self.program.import(address)?).into(),
                offset: 0,
            })
        })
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
    out.extend([" <", name, suffix]);
    if offset != 0 {
        out.push_str("+0x");
        write_hex(offset, out);
    }
    out.push('>');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut String)) -> String {
        let mut text = String::new();
        write(&mut text);
        text
    }

    #[test]
    fn a_call_gets_parentheses_unless_its_name_has_them() {
        assert_eq!(written(|out| write_call("puts", out)), "puts()");
        assert_eq!(written(|out| write_call("A::get(int) const &", out)), "A::get(int) const &");
    }

    #[test]
    fn only_simplified_offsets_below_ten_are_decimal() {
        let simple = [0, 9, 10].map(|offset| written(|out| write_symbol("x", offset, out)));
        assert_eq!(simple, ["x", "x+9", "x+0xa"]);
        assert_eq!(written(|out| write_raw_symbol("f", "@plt", 9, out)), " <f@plt+0x9>");
    }

    #[test]
    fn each_name_is_listed_once_until_the_list_is_cleared() {
        let mut names = NamedOperands::default();
        let added = ["%rdi", "%rdi", "%rsi"].map(|it| names.add("n", NameKind::Variable, it));
        assert_eq!((added, names.len()), ([true, false, true], 2));
        names.clear();
        assert!(names.add("n", NameKind::Symbol, "%rsi"));
        let expected =
            NamedOperand { name: "n".into(), kind: NameKind::Symbol, operand: "%rsi".into() };
        assert_eq!(*names, [expected]);
    }
}
