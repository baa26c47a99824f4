//! The list of the instruction sets that can be decoded.

use crate::aarch64::Aarch64;
use crate::isa::InstructionSet;
use crate::text::Syntax;
use crate::x86::X86;

const ARCHITECTURES: &[Architecture] = &[
    Architecture { name: "x86-64", elf_machine: 62, new: |it| Box::new(X86::new(64, it)) },
    Architecture { name: "32-bit x86", elf_machine: 3, new: |it| Box::new(X86::new(32, it)) },
    Architecture { name: "aarch64", elf_machine: 183, new: |_| Box::new(Aarch64::default()) },
];

/// An instruction set that can be decoded.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    name: &'static str,
    elf_machine: u16,
    new: fn(Syntax) -> Box<dyn InstructionSet>,
}

impl Architecture {
    /// The one with this `e_machine` in its ELF headers, if it can be decoded.
    pub fn from_elf_machine(elf_machine: u16) -> Option<Self> {
        ARCHITECTURES.iter().find(|it| it.elf_machine == elf_machine).copied()
    }

    /// The names of them all, for messages: `x86-64, 32-bit x86 and aarch64`.
    pub fn all_names() -> String {
        let names: Vec<&str> = ARCHITECTURES.iter().map(|it| it.name).collect();
        let (others, last) = names.split_at(names.len() - 1);
        format!("{} and {}", others.join(", "), last[0])
    }

    pub(crate) fn instruction_set(self, syntax: Syntax) -> Box<dyn InstructionSet> {
        (self.new)(syntax)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_elf_machine_number_selects_the_decoder() {
        let pointer_size = |machine| {
            let architecture = Architecture::from_elf_machine(machine)?;
            Some(architecture.instruction_set(Syntax::Att).pointer_size())
        };
        assert_eq!([62, 3, 0].map(pointer_size), [Some(8), Some(4), None]);
        assert_eq!(Architecture::all_names(), "x86-64, 32-bit x86 and aarch64");
    }
}
