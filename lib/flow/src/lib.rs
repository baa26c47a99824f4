//! Decodes machine code, follows its flow and finds its loops.
//!
//! An [`Analyzer`] turns a [`FunctionRanges`] into a [`Graph`]: its instructions in address order,
//! each with its basic block and its loop. It formats an instruction as [`InstructionText`] only
//! when asked to. The crate opens no file, and learns what it needs about the object through
//! [`Program`].
//!
//! A loop is a cycle in the control-flow graph. A backward jump is not one.

mod aarch64;
mod abstract_state;
mod abstract_value;
mod analyzer;
mod architecture;
mod blocks;
mod callees;
mod disassembly;
mod graph;
mod hex;
mod indirect;
mod isa;
mod loops;
mod no_return;
mod pointers;
mod program;
mod text;
mod transfer;
mod vectors;
mod x86;

pub use analyzer::Analyzer;
pub use architecture::Architecture;
pub use graph::{Flow, Graph, Instruction, Label, Loop, Reach, TypedAccess};
pub use no_return::is_known_not_to_return;
pub use program::{FunctionRanges, LandingPad, Pointer, Program, Symbol, Types, VariableLocation};
pub use text::{InstructionText, NameKind, NamedOperand, NamedOperands, Syntax};

/// Functions are analysed in parallel, with an analyzer for each thread.
const _: () = {
    const fn sent<T: Send>() {}
    sent::<(Analyzer, Graph, InstructionText)>();
};
pub use vectors::{LoopVectors, VectorUse};
