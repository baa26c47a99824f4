//! Follows the flow through the instructions, groups them into basic blocks and places those in
//! their loops.

use crate::code::Code;
use crate::graph::{Flow, Loop, Reach};
use crate::indirect::Dispatch;
use crate::loops::{self, Lists};

/// Tells for each step whether it can run.
pub fn reach(code: &Code<'_>, dispatch: &Dispatch) -> Vec<Reach> {
    let unreached = |is_filler| if is_filler { Reach::Padding } else { Reach::Unreachable };
    let mut reach: Vec<_> = code.steps.iter().map(|s| unreached(s.decoded.is_filler)).collect();
    let mut is_followed = vec![false; dispatch.hubs.len()];
    let mut pending = code.roots.clone();
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut reach[index as usize], Reach::Reached) == Reach::Reached {
            continue;
        }
        let step = &code.steps[index as usize];
        pending.extend(step.jump.into_iter().chain(step.pad));
        if step.falls_through {
            pending.push(index + 1);
        } else if let Some(hub) = dispatch.hub_of(index)
            && !std::mem::replace(&mut is_followed[hub as usize], true)
        {
            pending.extend(&dispatch.hubs[hub as usize]);
        }
    }
    // Filler that dead code runs through is part of that code.
    for (index, step) in code.steps.iter().enumerate() {
        if reach[index] == Reach::Unreachable {
            let next = step.falls_through.then_some(index as u32 + 1);
            for successor in next.into_iter().chain(step.jump) {
                if reach[successor as usize] == Reach::Padding {
                    reach[successor as usize] = Reach::Unreachable;
                }
            }
        }
    }
    reach
}

pub struct Blocks {
    /// The block of each step.
    pub of_step: Vec<u32>,
    /// The first step of each block.
    pub firsts: Vec<u32>,
}

impl Blocks {
    pub fn new(code: &Code<'_>, dispatch: &Dispatch, reach: &[Reach]) -> Self {
        let mut is_target = vec![false; code.steps.len()];
        for &index in code.roots.iter().chain(dispatch.hubs.iter().flatten()) {
            is_target[index as usize] = true;
        }
        for (step, &own) in code.steps.iter().zip(reach) {
            for target in step.jump.into_iter().chain(step.pad) {
                // A jump that never runs does not split a block that does.
                is_target[target as usize] |= own == reach[target as usize];
            }
        }
        let mut blocks = Self { of_step: Vec::with_capacity(reach.len()), firsts: Vec::new() };
        for index in 0..code.steps.len() {
            let continues = index > 0 && !is_target[index] && reach[index - 1] == reach[index] && {
                let before = &code.steps[index - 1];
                let is_adjacent = before.decoded.end() == code.steps[index].decoded.address;
                let forks = before.decoded.flow == Flow::Branch || before.pad.is_some();
                (before.falls_through && !forks) || (reach[index] == Reach::Padding && is_adjacent)
            };
            if !continues {
                blocks.firsts.push(index as u32);
            }
            blocks.of_step.push(blocks.firsts.len() as u32 - 1);
        }
        blocks
    }

    /// The nodes are the blocks, and after them the hubs.
    fn successors(&self, code: &Code<'_>, dispatch: &Dispatch, reach: &[Reach]) -> Lists {
        let count = self.firsts.len() as u32;
        let mut successors = Lists::new(self.firsts.len() + dispatch.hubs.len());
        let ends = self.firsts.iter().skip(1).copied().chain([code.steps.len() as u32]);
        for (block, end) in (0..count).zip(ends) {
            let last = end - 1;
            if reach[last as usize] == Reach::Padding {
                continue;
            }
            // The search takes the last edge first, so it goes straight on where it can.
            let step = &code.steps[last as usize];
            let next = step.falls_through.then_some(end);
            for target in [step.pad, step.jump, next].into_iter().flatten() {
                successors.push(block, self.of_step[target as usize]);
            }
            if let Some(hub) = dispatch.hub_of(last) {
                successors.push(block, count + hub);
            }
        }
        for (hub, targets) in (count..).zip(&dispatch.hubs) {
            for &target in targets.iter().rev() {
                successors.push(hub, self.of_step[target as usize]);
            }
        }
        successors
    }

    /// The innermost loop of each block, and all the loops in the order of their headers.
    pub fn loops(
        &self,
        code: &Code<'_>,
        dispatch: &Dispatch,
        reach: &[Reach],
    ) -> (Vec<Option<Loop>>, Vec<Loop>) {
        let count = self.firsts.len();
        let roots = code.roots.iter().map(|&root| self.of_step[root as usize]);
        let successors = self.successors(code, dispatch, reach);
        let forest = loops::find(successors, roots.chain(0..count as u32));

        let mut innermost = forest.enclosing.clone();
        for &header in &forest.headers {
            innermost[header as usize] = Some(header);
        }
        // A hub has no address, so a loop that it heads is named after its own lowest block. There
        // is one: a block that jumps to the hub leads nowhere else, so it is in no inner loop.
        let mut named_after: Vec<usize> = (0..innermost.len()).collect();
        for block in (0..count).rev() {
            if let Some(hub) = innermost[block].filter(|&header| header as usize >= count) {
                named_after[hub as usize] = block;
            }
        }
        let mut headed: Vec<Option<Loop>> = vec![None; innermost.len()];
        for &header in &forest.headers {
            let outer = forest.enclosing[header as usize].and_then(|outer| headed[outer as usize]);
            let first = self.firsts[named_after[header as usize]];
            headed[header as usize] = Some(Loop {
                header: code.steps[first as usize].decoded.address,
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
