//! A function's bytes decoded into instructions, with their direct edges.
//!
//! Decoding is a sweep from the start of each part, as in objdump, so that padding and dead code
//! are listed too. Data among the code can put a sweep out of sync; it is then repeated with the
//! addresses at which an instruction is known to start.

use std::ops::Range;

use crate::graph::Flow;
use crate::isa::{CodeBytes, Decoded, InstructionSet, Target};
use crate::program::{FunctionRanges, LandingPad, Program};

/// Instructions are numbered with 32 bits, and graph nodes along with them.
const MAX_BYTES: usize = 1 << 30;

pub struct LinkedInstruction {
    pub decoded: Decoded,
    /// Whether the next instruction can run after this one.
    pub falls_through: bool,
    /// The instruction that a direct jump or branch leads to.
    pub jump: Option<u32>,
    /// The instruction that an exception from this call leads to.
    pub pad: Option<u32>,
}

pub struct Disassembly<'a> {
    pub entry: u64,
    /// Sorted and disjoint.
    pub parts: Vec<CodeBytes<'a>>,
    pub instructions: Vec<LinkedInstruction>,
    /// Where control comes in: the entry first, then landing pads and the targets of inner calls.
    pub roots: Vec<u32>,
    /// The jumps that land inside an instruction, with their targets.
    pub misaligned: Vec<(u32, u64)>,
    /// The stretches of the parts that were each decoded in one go.
    pub runs: Vec<CodeBytes<'a>>,
}

impl<'a> Disassembly<'a> {
    pub fn new(function: &FunctionRanges<'_>, program: &'a dyn Program) -> Self {
        let mut ranges = function.ranges.to_vec();
        ranges.sort_by_key(|range| range.start);
        let (mut parts, mut covered, mut room) = (Vec::new(), 0, MAX_BYTES);
        for Range { start, end } in ranges {
            let start = start.max(covered);
            let split = function.entry.clamp(start, end.max(start));
            for (address, end) in [(start, split), (split, end)] {
                let wanted = usize::try_from(end.saturating_sub(address)).unwrap_or(usize::MAX);
                let bytes = if wanted > 0 { program.bytes(address) } else { &[] };
                let bytes = &bytes[..bytes.len().min(wanted).min(room)];
                room -= bytes.len();
                if !bytes.is_empty() {
                    parts.push(CodeBytes { address, bytes });
                }
            }
            covered = covered.max(end);
        }
        let (instructions, roots, misaligned, runs) = Default::default();
        Self { entry: function.entry, parts, instructions, roots, misaligned, runs }
    }

    /// Decodes every part. No instruction straddles one of the sorted `known_starts`.
    pub fn sweep(&mut self, isa: &dyn InstructionSet, known_starts: &[u64]) {
        self.instructions.clear();
        self.runs.clear();
        self.instructions.reserve(self.parts.iter().map(|part| part.bytes.len() / 3).sum());
        for part in &self.parts {
            let end = part.address + part.bytes.len() as u64;
            let inner =
                &known_starts[known_starts.partition_point(|&start| start <= part.address)..];
            let mut address = part.address;
            for stop in inner.iter().copied().take_while(|&start| start < end).chain([end]) {
                let span = (address - part.address) as usize..(stop - part.address) as usize;
                let run = CodeBytes { address, bytes: &part.bytes[span] };
                self.runs.push(run);
                isa.decode(run, &mut |decoded| {
                    self.instructions.push(LinkedInstruction {
                        decoded,
                        falls_through: false,
                        jump: None,
                        pad: None,
                    });
                    true
                });
                address = stop;
            }
        }
    }

    /// Fills in the edges. `pads` are sorted by their calls.
    pub fn link(
        &mut self,
        isa: &dyn InstructionSet,
        pads: &[LandingPad],
        mut returns: impl FnMut(Target) -> bool,
    ) {
        self.misaligned.clear();
        self.roots = self.starting_at(self.entry).into_iter().collect();
        for index in 0..self.instructions.len() {
            let decoded = self.instructions[index].decoded;
            let mut goes_on = matches!(decoded.flow, Flow::Next | Flow::Branch);
            match (decoded.flow, decoded.target) {
                (Flow::Jump | Flow::Branch, Target::Direct(target)) => {
                    self.instructions[index].jump = self.jump_target(isa, index as u32, target);
                }
                (Flow::Call, target) => {
                    let inner = match target {
                        Target::Direct(to) if to != self.entry => self.starting_at(to),
                        _ => None,
                    };
                    // A call to the next instruction only reads the program counter.
                    self.roots.extend(inner.filter(|&inner| inner as usize != index + 1));
                    goes_on = inner.is_some() || returns(target);
                    self.instructions[index].pad =
                        pad_of(&decoded, pads).and_then(|pad| self.starting_at(pad));
                }
                _ => {}
            }
            let next = self.instructions.get(index + 1).map(|next| next.decoded.address);
            self.instructions[index].falls_through = goes_on && next == Some(decoded.end());
        }
        let pads: Vec<_> = pads.iter().filter_map(|pad| self.starting_at(pad.pad)).collect();
        self.roots.extend(pads);
    }

    /// The instruction at which a jump goes on.
    fn jump_target(&mut self, isa: &dyn InstructionSet, from: u32, target: u64) -> Option<u32> {
        let index = self.covering(target)?;
        let decoded = self.instructions[index as usize].decoded;
        let skipped = (target - decoded.address) as usize;
        if skipped == 0 || isa.is_optional_prefix(&self.bytes_of(index).bytes[..skipped]) {
            return Some(index);
        }
        // Overlapping decodings soon synchronise, so the edge goes to the next instruction.
        self.misaligned.push((from, target));
        self.starting_at(decoded.end())
    }

    pub fn covering(&self, address: u64) -> Option<u32> {
        let after =
            self.instructions.partition_point(|instruction| instruction.decoded.address <= address);
        let index = after.checked_sub(1)?;
        (address < self.instructions[index].decoded.end()).then_some(index as u32)
    }

    /// Like [`Self::covering`] for the target of an instruction, which mostly needs no search.
    pub fn covering_target(&self, from: &LinkedInstruction, target: u64) -> Option<u32> {
        let is_exact = |&to: &u32| self.instructions[to as usize].decoded.address == target;
        from.jump.filter(is_exact).or_else(|| self.covering(target))
    }

    pub fn starting_at(&self, address: u64) -> Option<u32> {
        self.covering(address).filter(|&i| self.instructions[i as usize].decoded.address == address)
    }

    pub fn bytes_of(&self, index: u32) -> CodeBytes<'a> {
        let Decoded { address, length, .. } = self.instructions[index as usize].decoded;
        let part = self.parts[self.parts.partition_point(|part| part.address <= address) - 1];
        let bytes = &part.bytes[(address - part.address) as usize..][..length.into()];
        CodeBytes { address, bytes }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.parts.iter().map(|part| part.address..part.address + part.bytes.len() as u64)
    }
}

/// The unwinder looks up the last byte of a call.
fn pad_of(call: &Decoded, pads: &[LandingPad]) -> Option<u64> {
    let last = call.end() - 1;
    let pad = pads[..pads.partition_point(|pad| pad.calls.start <= last)].last()?;
    pad.calls.contains(&last).then_some(pad.pad)
}
