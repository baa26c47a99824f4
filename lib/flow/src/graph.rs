//! The result of analysing a function.

use std::ops::Range;
use std::sync::Arc;

use crate::hex::write_hex;
use crate::program::Pointer;
use crate::vectors::VectorUse;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    /// A conditional jump.
    Branch,
    Call,
    Return,
    /// A trap, or bytes that are no instruction.
    Stop,
}

impl Flow {
    /// The value of the column `flow`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Next => "next",
            Self::Jump => "jump",
            Self::Branch => "branch",
            Self::Call => "call",
            Self::Return => "return",
            Self::Stop => "stop",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// A path leads here from the entry or a landing pad.
    Reached,
    /// Filler that aligns the code after it and never runs.
    Padding,
    /// No known path leads here. Its own cycles still count as loops, as it may run after all.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// Where a direct jump or call leads. It may lie inside an instruction, past a `lock` prefix.
    pub target: Option<u64>,
    /// The other function that a call or jump leads to, directly or through the PLT or GOT.
    pub target_symbol: Option<Arc<str>>,
    /// Set on a jump or branch that has no known target in this function.
    pub is_tail_call: bool,
    /// Whether a jump leads here, directly or through a table, or a call from this function does.
    pub is_jump_target: bool,
    /// The address at which its basic block starts.
    pub block: u64,
    pub reach: Reach,
    /// The innermost loop that holds it.
    pub in_loop: Option<Loop>,
    pub vectors: VectorUse,
    /// The address in the object that it computes or accesses with the help of earlier
    /// instructions. An `adrp` has the one that its page is first used for.
    pub data: Option<u64>,
    pub access: Option<TypedAccess>,
}

/// A read or write of memory whose type is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypedAccess {
    pub at: Pointer,
    /// In bytes.
    pub size: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The start of the block by which the loop is entered, which no other loop has as its header.
    /// Of several entries it is the first that a search finds, and for a loop that is entered
    /// through a computed goto it is the lowest block.
    pub header: u64,
    /// The header of the loop around this one.
    pub parent: Option<u64>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

#[derive(Clone, Debug)]
pub struct Graph {
    /// In address order, so a `.cold` part may come first. They cover every byte that could be
    /// read.
    pub instructions: Vec<Instruction>,
    /// In the order of their headers.
    pub loops: Vec<Loop>,
    pub(crate) entry: u64,
    /// Sorted and disjoint. No part has the entry in its middle.
    pub(crate) parts: Vec<Range<u64>>,
}

impl Graph {
    /// The index of the instruction that covers an address. A sample can fall inside one, when a
    /// jump skips its prefix.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.instructions.partition_point(|i| i.address <= address).checked_sub(1)?;
        let instruction = &self.instructions[index];
        (address - instruction.address < u64::from(instruction.length)).then_some(index)
    }

    /// The index in `loops` of the loop with this header.
    pub fn loop_index(&self, header: u64) -> Option<usize> {
        self.loops.binary_search_by_key(&header, |found| found.header).ok()
    }

    /// How the text refers to the instruction that covers an address.
    pub fn label(&self, address: u64) -> Option<Label> {
        self.label_of(&self.instructions[self.index_of(address)?])
    }

    /// The label of one of its instructions.
    pub fn label_of(&self, instruction: &Instruction) -> Option<Label> {
        let address = instruction.address;
        let index = self.parts.partition_point(|part| part.end <= address);
        let start = self.parts.get(index)?.start;
        let main = self.parts.binary_search_by_key(&self.entry, |part| part.start).ok();
        let part = match main {
            Some(main) if main == index => 0,
            Some(main) if main < index => index,
            _ => index + 1,
        };
        Some(Label { part, offset: address - start })
    }
}

/// Written as `cc` in the main part, `cold+1c` in the first other part, then `cold2+1c`.
///
/// An offset from the entry would not do for a cold part: it is megabytes, and mostly negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// 0 for the part that starts at the entry. The others count from 1 in address order.
    pub part: usize,
    pub offset: u64,
}

impl Label {
    pub fn write_to(self, out: &mut String) {
        match self.part {
            0 => {}
            1 => out.push_str("cold+"),
            part => out.push_str(&format!("cold{part}+")),
        }
        write_hex(self.offset, out);
    }
}
