//! Follows the flow through the instructions, groups them into basic blocks and places those in
//! their loops.

use crate::disassembly::Disassembly;
use crate::graph::{Flow, Loop, Reach};
use crate::indirect::IndirectJumps;
use crate::loops::{self, AdjacencyLists};

/// Tells for each instruction whether it can run.
pub fn reach(code: &Disassembly<'_>, indirect: &IndirectJumps) -> Vec<Reach> {
    let unreached = |is_filler| if is_filler { Reach::Padding } else { Reach::Unreachable };
    let mut reach: Vec<_> =
        code.instructions.iter().map(|s| unreached(s.decoded.is_filler)).collect();
    let mut is_followed = vec![false; indirect.dispatchers.len()];
    let mut pending = code.roots.clone();
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut reach[index as usize], Reach::Reached) == Reach::Reached {
            continue;
        }
        let instruction = &code.instructions[index as usize];
        pending.extend(instruction.jump.into_iter().chain(instruction.pad));
        if instruction.falls_through {
            pending.push(index + 1);
        } else if let Some(dispatcher) = indirect.dispatcher_of(index)
            && !std::mem::replace(&mut is_followed[dispatcher as usize], true)
        {
            pending.extend(&indirect.dispatchers[dispatcher as usize]);
        }
    }
    // Filler that dead code runs through is part of that code.
    for (index, instruction) in code.instructions.iter().enumerate() {
        if reach[index] == Reach::Unreachable {
            let next = instruction.falls_through.then_some(index as u32 + 1);
            for successor in next.into_iter().chain(instruction.jump) {
                if reach[successor as usize] == Reach::Padding {
                    reach[successor as usize] = Reach::Unreachable;
                }
            }
        }
    }
    reach
}

pub struct Blocks {
    /// The block of each instruction.
    pub of_instruction: Vec<u32>,
    /// The first instruction of each block.
    pub firsts: Vec<u32>,
}

impl Blocks {
    pub fn new(code: &Disassembly<'_>, indirect: &IndirectJumps, reach: &[Reach]) -> Self {
        let mut is_target = vec![false; code.instructions.len()];
        for &index in code.roots.iter().chain(indirect.dispatchers.iter().flatten()) {
            is_target[index as usize] = true;
        }
        for (instruction, &own) in code.instructions.iter().zip(reach) {
            for target in instruction.jump.into_iter().chain(instruction.pad) {
                // A jump that never runs does not split a block that does.
                is_target[target as usize] |= own == reach[target as usize];
            }
        }
        let mut blocks =
            Self { of_instruction: Vec::with_capacity(reach.len()), firsts: Vec::new() };
        for index in 0..code.instructions.len() {
            let continues = index > 0 && !is_target[index] && reach[index - 1] == reach[index] && {
                let before = &code.instructions[index - 1];
                let is_adjacent = before.decoded.end() == code.instructions[index].decoded.address;
                let forks = before.decoded.flow == Flow::Branch || before.pad.is_some();
                (before.falls_through && !forks) || (reach[index] == Reach::Padding && is_adjacent)
            };
            if !continues {
                blocks.firsts.push(index as u32);
            }
            blocks.of_instruction.push(blocks.firsts.len() as u32 - 1);
        }
        blocks
    }

    /// The nodes are the blocks, and after them the dispatchers.
    fn successors(
        &self,
        code: &Disassembly<'_>,
        indirect: &IndirectJumps,
        reach: &[Reach],
    ) -> AdjacencyLists {
        let count = self.firsts.len() as u32;
        let mut successors = AdjacencyLists::new(self.firsts.len() + indirect.dispatchers.len());
        let ends = self.firsts.iter().skip(1).copied().chain([code.instructions.len() as u32]);
        for (block, end) in (0..count).zip(ends) {
            let last = end - 1;
            if reach[last as usize] == Reach::Padding {
                continue;
            }
            // The search takes the last edge first, so it goes straight on where it can.
            let instruction = &code.instructions[last as usize];
            let next = instruction.falls_through.then_some(end);
            for target in [instruction.pad, instruction.jump, next].into_iter().flatten() {
                successors.push(block, self.of_instruction[target as usize]);
            }
            if let Some(dispatcher) = indirect.dispatcher_of(last) {
                successors.push(block, count + dispatcher);
            }
        }
        for (dispatcher, targets) in (count..).zip(&indirect.dispatchers) {
            for &target in targets.iter().rev() {
                successors.push(dispatcher, self.of_instruction[target as usize]);
            }
        }
        successors
    }

    /// The innermost loop of each block, and all the loops in the order of their headers.
    pub fn loops(
        &self,
        code: &Disassembly<'_>,
        indirect: &IndirectJumps,
        reach: &[Reach],
    ) -> (Vec<Option<Loop>>, Vec<Loop>) {
        let count = self.firsts.len();
        let roots = code.roots.iter().map(|&root| self.of_instruction[root as usize]);
        let successors = self.successors(code, indirect, reach);
        let forest = loops::find(successors, roots.chain(0..count as u32));

        let mut innermost = forest.enclosing.clone();
        for &header in &forest.headers {
            innermost[header as usize] = Some(header);
        }
        // A dispatcher has no address, so a loop that it heads is named after its own lowest block.
        // There is one: a block that jumps to the dispatcher leads nowhere else, so it is in no
        // inner loop.
        let mut named_after: Vec<usize> = (0..innermost.len()).collect();
        for block in (0..count).rev() {
            if let Some(dispatcher) = innermost[block].filter(|&header| header as usize >= count) {
                named_after[dispatcher as usize] = block;
            }
        }
        let mut headed: Vec<Option<Loop>> = vec![None; innermost.len()];
        for &header in &forest.headers {
            let outer = forest.enclosing[header as usize].and_then(|outer| headed[outer as usize]);
            let first = self.firsts[named_after[header as usize]];
            headed[header as usize] = Some(Loop {
                header: code.instructions[first as usize].decoded.address,
                parent: outer.map(|outer| outer.header),
                depth: outer.map_or(1, |outer| outer.depth + 1),
            });
        }
        let of_block = innermost[..count].iter().map(|&header| headed[header? as usize]).collect();
        let mut loops: Vec<_> = headed.into_iter().flatten().collect();
        loops.sort_by_key(|found| found.header);
        (of_block, loops)
    }
}
