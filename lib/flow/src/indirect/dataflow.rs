//! A forward data-flow analysis that carries what is known of the registers to the indirect jumps.
//!
//! A table's address is often loaded once, far from the jumps that use it, and those jumps are only
//! reached through each other. So tables are read as the jumps are met, and their targets join the
//! same search. An edge stays once it is found, even if a later path makes the jump's value
//! unknown.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashSet;

use super::tables::TableReader;
use crate::abstract_state::AbstractState;
use crate::abstract_value::{AbstractValue, JumpTable};
use crate::disassembly::Disassembly;
use crate::isa::{Effect, InstructionSet};
use crate::program::Program;

/// States only lose information, and reach a fixed point within a few visits. This bounds the
/// time when they do not.
const MAX_VISITS: u8 = 24;

/// What was seen at one indirect jump.
pub struct IndirectJump {
    /// The sets of instructions that it leads to.
    pub sets: Vec<u32>,
    /// The tables among them.
    pub tables: Vec<JumpTable>,
    /// The target at the last visit, if it led nowhere in the function.
    pub unresolved: Option<AbstractValue>,
}

/// An instruction or a set of targets. It keeps a state only where paths meet.
#[derive(Default)]
struct DataflowNode {
    state: Option<Box<AbstractState>>,
    visits: u8,
    is_queued: bool,
    is_join_point: bool,
}

pub struct Dataflow<'a> {
    code: &'a Disassembly<'a>,
    isa: &'a mut dyn InstructionSet,
    program: &'a dyn Program,
    /// The instructions, and after them the sets of `tables`.
    nodes: Vec<DataflowNode>,
    /// Lowest first, which is close to the order of the flow and leaves the sets for last.
    queue: BinaryHeap<Reverse<u32>>,
    /// What holds at all the jumps whose targets are not known.
    at_unresolved: Option<AbstractState>,
    pub tables: TableReader<'a>,
    pub jumps: BTreeMap<u32, IndirectJump>,
    /// The tables whose entries were mixed with other values.
    pub merged: HashSet<JumpTable>,
}

impl<'a> Dataflow<'a> {
    pub fn run(
        code: &'a Disassembly<'a>,
        isa: &'a mut dyn InstructionSet,
        program: &'a dyn Program,
    ) -> Self {
        let mut dataflow = Self {
            code,
            tables: TableReader::new(code, isa, program),
            isa,
            program,
            nodes: code.instructions.iter().map(|_| DataflowNode::default()).collect(),
            queue: BinaryHeap::new(),
            at_unresolved: None,
            jumps: BTreeMap::new(),
            merged: HashSet::default(),
        };
        for target in code
            .instructions
            .iter()
            .flat_map(|instruction| [instruction.jump, instruction.pad])
            .flatten()
        {
            dataflow.nodes[target as usize].is_join_point = true;
        }
        for &root in &code.roots {
            dataflow.start_at(root, &AbstractState::default());
        }
        // Code that was not reached may be the target of an unresolved jump, and hold more jumps.
        // What is guessed about it must not flow into the rest.
        for node in dataflow.nodes.iter_mut().filter(|node| node.visits > 0) {
            node.visits = MAX_VISITS;
        }
        let guess = dataflow.at_unresolved.clone().unwrap_or_default();
        for (index, instruction) in code.instructions.iter().enumerate() {
            if !instruction.decoded.is_filler {
                dataflow.start_at(index as u32, &guess);
            }
        }
        dataflow
    }

    fn start_at(&mut self, instruction: u32, state: &AbstractState) {
        if self.nodes[instruction as usize].visits > 0 {
            return;
        }
        self.arrive(instruction, state);
        while let Some(Reverse(index)) = self.queue.pop() {
            let node = &mut self.nodes[index as usize];
            node.is_queued = false;
            let state = node.state.as_deref().cloned().unwrap_or_default();
            match (index as usize).checked_sub(self.code.instructions.len()) {
                None => self.run_from(index, state),
                Some(set) => {
                    node.visits += 1;
                    for target in self.tables.sets[set].clone() {
                        self.arrive(target, &state);
                    }
                }
            }
        }
    }

    fn arrive(&mut self, index: u32, state: &AbstractState) {
        if self.nodes.len() <= index as usize {
            self.nodes.resize_with(index as usize + 1, DataflowNode::default);
        }
        let node = &mut self.nodes[index as usize];
        node.is_join_point = true;
        if node.visits >= MAX_VISITS {
            return;
        }
        let changed = match &mut node.state {
            Some(known) => known.join(state, |table| _ = self.merged.insert(table)),
            None => {
                node.state = Some(Box::new(state.clone()));
                true
            }
        };
        if changed && !std::mem::replace(&mut node.is_queued, true) {
            self.queue.push(Reverse(index));
        }
    }

    /// Runs straight on, up to the next instruction where paths meet.
    fn run_from(&mut self, mut index: u32, mut state: AbstractState) {
        loop {
            let instruction = &self.code.instructions[index as usize];
            let node = &mut self.nodes[index as usize];
            if node.visits >= MAX_VISITS {
                return;
            }
            node.visits += 1;
            let effect = self.isa.execute(self.code.bytes_of(index), &mut state, self.program);
            match (effect, instruction.jump.or(instruction.pad)) {
                (Effect::JumpsTo(value), _) => self.jump(index, value, &state),
                (Effect::Bounds { when_taken: true, strictly }, Some(target)) => {
                    let mut taken = state.clone();
                    taken.bound_compared(strictly);
                    self.arrive(target, &taken);
                }
                (effect, target) => {
                    if let Some(target) = target {
                        self.arrive(target, &state);
                    }
                    if let Effect::Bounds { when_taken: false, strictly } = effect {
                        state.bound_compared(strictly);
                    }
                }
            }
            if !instruction.falls_through {
                return;
            }
            index += 1;
            if self.nodes[index as usize].is_join_point {
                return self.arrive(index, &state);
            }
        }
    }

    fn jump(&mut self, index: u32, value: AbstractValue, state: &AbstractState) {
        let set = match value {
            AbstractValue::Entry(table) => self.tables.targets(table),
            AbstractValue::Scaled { start: Some(start), stride, bound } => {
                self.tables.pieces(start, stride, bound)
            }
            AbstractValue::Constant(address) => {
                self.tables.set_of(self.code.starting_at(address).into_iter().collect())
            }
            _ => None,
        };
        let unseen = || IndirectJump { sets: Vec::new(), tables: Vec::new(), unresolved: None };
        let jump = self.jumps.entry(index).or_insert_with(unseen);
        jump.unresolved = set.is_none().then_some(value);
        if let Some(set) = set.filter(|set| !jump.sets.contains(set)) {
            jump.sets.push(set);
            if let AbstractValue::Entry(table) = value {
                jump.tables.push(table);
            }
        }
        for set in jump.sets.clone() {
            self.arrive(self.code.instructions.len() as u32 + set, state);
        }
        if set.is_none() {
            self.at_unresolved.get_or_insert_with(|| state.clone()).join(state, |_| {});
        }
    }
}
