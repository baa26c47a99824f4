//! The one trait behind which an instruction set sits.
//!
//! To add one, implement [`InstructionSet`] in a folder beside `x86`, and list it in
//! `architecture.rs`. `decode` and `format` are enough for listings with their loops. The other
//! methods serve PLT stubs, jump tables and types, and may find nothing.

use crate::abstract_state::AbstractState;
use crate::abstract_value::AbstractValue;
use crate::graph::Flow;
use crate::program::Program;
use crate::text::{FormatContext, InstructionText};
use crate::transfer::Transfer;
use crate::vectors::VectorUse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    None,
    Direct(u64),
    /// The pointer that is stored at this address.
    Slot(u64),
    /// Depends on registers.
    Computed,
}

/// An instruction, as far as control flow cares.
#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    pub address: u64,
    /// At least 1.
    pub length: u8,
    pub flow: Flow,
    pub target: Target,
    /// Whether assemblers and linkers use it as padding, as they do `nop` and `int3`.
    pub is_filler: bool,
    /// Removes a stack frame, as the code before a tail call does.
    pub is_epilogue: bool,
    pub vectors: VectorUse,
}

impl Decoded {
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }
}

/// An instruction's bytes, and possibly more after them.
#[derive(Clone, Copy)]
pub struct CodeBytes<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

pub trait InstructionSet: Send {
    fn pointer_size(&self) -> u8;

    /// Its DWARF number.
    fn stack_pointer(&self) -> u8;

    /// Whether it takes two instructions to form an address.
    fn has_split_addresses(&self) -> bool;

    /// Decodes one instruction after another, until the bytes end or `visit` returns false. Every
    /// byte is covered: what is no instruction becomes a [`Flow::Stop`].
    fn decode(&self, code: CodeBytes<'_>, visit: &mut dyn FnMut(Decoded) -> bool);

    /// Whether a jump over these first bytes of an instruction still runs that instruction.
    fn is_optional_prefix(&self, skipped: &[u8]) -> bool;

    /// The GOT slot that the code jumps through, if it is a PLT stub.
    fn stub_slot(&self, code: CodeBytes<'_>, program: &dyn Program) -> Option<u64>;

    /// Adds the addresses that the code takes or indexes, which is where tables and labels can be.
    fn addresses_taken(&self, code: CodeBytes<'_>, program: &dyn Program, taken: &mut Vec<u64>);

    /// Applies the first instruction to what is known of the registers and the stack.
    fn execute(
        &mut self,
        code: CodeBytes<'_>,
        state: &mut AbstractState,
        program: &dyn Program,
    ) -> Effect;

    /// Adds what each instruction does with pointers, in the order of [`Self::decode`].
    fn transfers(&mut self, code: CodeBytes<'_>, transfers: &mut Vec<Transfer>);

    /// Writes the first instruction in full and simplified.
    fn format(
        &mut self,
        code: CodeBytes<'_>,
        context: &FormatContext<'_>,
        text: &mut InstructionText,
    );
}

/// What an instruction tells about the paths that leave it.
pub enum Effect {
    None,
    JumpsTo(AbstractValue),
    /// On one side of a branch, the value that was last compared is at most the constant that it
    /// was compared with, or below it if `strictly`.
    Bounds {
        when_taken: bool,
        strictly: bool,
    },
}
