//! The steps from a function's bytes to its graph, and from an instruction to its text.

use crate::architecture::Architecture;
use crate::blocks::{self, Blocks};
use crate::callees::Callees;
use crate::code::Code;
use crate::graph::{Flow, Graph, Instruction, Reach};
use crate::indirect::Dispatch;
use crate::isa::{Encoded, InstructionSet, Target};
use crate::no_return::NoReturn;
use crate::program::{Function, Program};
use crate::text::{Context, Syntax, Text};

/// Each sweep repairs every misalignment that the one before it found, so more than two are rare.
const MOST_SWEEPS: usize = 6;

/// Analyses the functions of one object. It remembers callees by address, so another object needs
/// another analyzer.
pub struct Analyzer {
    isa: Box<dyn InstructionSet>,
    callees: Callees,
    no_return: NoReturn,
}

impl Analyzer {
    pub fn new(architecture: Architecture, syntax: Syntax) -> Self {
        let isa = architecture.instruction_set(syntax);
        Self { isa, callees: Callees::default(), no_return: NoReturn::default() }
    }

    /// Any bytes give a graph. Where the program has none, it has no instructions.
    pub fn analyze(&mut self, function: &Function<'_>, program: &dyn Program) -> Graph {
        let mut code = Code::new(function, program);
        let (dispatch, reach) = self.follow(&mut code, program);
        let blocks = Blocks::new(&code, &dispatch, &reach);
        let (loop_of_block, loops) = blocks.loops(&code, &dispatch, &reach);
        let is_jump_target = jump_targets(&code, &dispatch);

        let instructions = code.steps.iter().enumerate().map(|(index, step)| {
            let decoded = step.decoded;
            let block = blocks.of_step[index] as usize;
            let target = match decoded.target {
                Target::Direct(target) => Some(target),
                _ => None,
            };
            let leaves = decoded.target != Target::None
                && target.is_none_or(|target| code.covering(target).is_none())
                && dispatch.hub_of(index as u32).is_none();
            let callee = leaves.then(|| self.callees.get(decoded.target, &*self.isa, program));
            Instruction {
                address: decoded.address,
                length: decoded.length,
                flow: decoded.flow,
                target,
                target_symbol: callee.flatten().map(|callee| callee.name),
                is_tail_call: leaves && decoded.flow != Flow::Call,
                is_jump_target: is_jump_target[index],
                block: code.steps[blocks.firsts[block] as usize].decoded.address,
                reach: reach[index],
                in_loop: loop_of_block[block],
            }
        });
        let instructions = instructions.collect();
        Graph { instructions, loops, entry: function.entry, parts: code.ranges().collect() }
    }

    /// Decodes the code and finds its edges, until the instructions agree with the jumps.
    fn follow(&mut self, code: &mut Code<'_>, program: &dyn Program) -> (Dispatch, Vec<Reach>) {
        let mut pads = program.landing_pads(code.entry);
        pads.sort_by_key(|pad| pad.calls.start);
        let (mut anchors, mut sweeps) = (Vec::new(), 0);
        loop {
            let isa = &*self.isa;
            code.sweep(isa, &anchors);
            code.link(isa, &pads, |callee| {
                !self.no_return.holds_for(callee, isa, &mut self.callees, program)
            });
            let dispatch = Dispatch::resolve(code, &mut *self.isa, program);
            let reach = blocks::reach(code, &dispatch);

            // An instruction that runs stays whole, even if another one starts inside it.
            let runs = |index: u32| reach[index as usize] == Reach::Reached;
            let known = anchors.len();
            anchors.extend(code.misaligned.iter().filter_map(|&(from, target)| {
                (runs(from) && !runs(code.covering(target)?)).then_some(target)
            }));
            sweeps += 1;
            if anchors.len() == known || sweeps == MOST_SWEEPS {
                return (dispatch, reach);
            }
            anchors.sort_unstable();
            anchors.dedup();
        }
    }

    /// Spells one of a graph's instructions into `text`, whose buffers are reused.
    pub fn spell(
        &mut self,
        graph: &Graph,
        instruction: &Instruction,
        program: &dyn Program,
        text: &mut Text,
    ) {
        let bytes = program.bytes(instruction.address);
        let bytes = &bytes[..bytes.len().min(instruction.length.into())];
        let callee = instruction
            .target
            .and_then(|target| self.callees.get(Target::Direct(target), &*self.isa, program));
        text.raw.clear();
        text.simple.clear();
        text.names.clear();
        let context = Context { graph, instruction, callee, program };
        self.isa.spell(Encoded { address: instruction.address, bytes }, &context, text);
    }
}

/// Marks every step that the text of another refers to by a label, and those that tables lead to.
fn jump_targets(code: &Code<'_>, dispatch: &Dispatch) -> Vec<bool> {
    let direct = code.steps.iter().filter_map(|step| match step.decoded.target {
        Target::Direct(to) if step.decoded.flow != Flow::Call || to != code.entry => {
            code.covering(to)
        }
        _ => None,
    });
    let mut is_target = vec![false; code.steps.len()];
    for index in direct.chain(dispatch.hubs.iter().flatten().copied()) {
        is_target[index as usize] = true;
    }
    is_target
}
