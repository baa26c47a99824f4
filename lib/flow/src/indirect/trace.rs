//! Carries what is known of the registers along the flow, to the indirect jumps.
//!
//! A table's address is often loaded once, far from the jumps that use it, and those jumps are only
//! reached through each other. So tables are read as the jumps are met, and their targets join the
//! same search. An edge stays once it is found, even if a later path blurs the value behind it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashSet;

use crate::abstract_state::State;
use super::tables::Tables;
use crate::abstract_value::{Table, Value};
use crate::code::Code;
use crate::isa::{Effect, InstructionSet};
use crate::program::Program;

/// Knowledge only shrinks, and settles within a few visits. This bounds the time when it does not.
const MOST_VISITS: u8 = 24;

/// What was seen at one indirect jump.
pub struct Jump {
    /// The sets of steps that it leads to.
    pub sets: Vec<u32>,
    /// The tables among them.
    pub tables: Vec<Table>,
    /// The target at the last visit, if it led nowhere in the function.
    pub unresolved: Option<Value>,
}

/// A step or a set of targets. It keeps a state only where paths meet.
#[derive(Default)]
struct Node {
    state: Option<Box<State>>,
    visits: u8,
    is_queued: bool,
    is_meeting_point: bool,
}

pub struct Trace<'a> {
    code: &'a Code<'a>,
    isa: &'a mut dyn InstructionSet,
    program: &'a dyn Program,
    /// The steps, and after them the sets of `tables`.
    nodes: Vec<Node>,
    /// Lowest first, which is close to the order of the flow and leaves the sets for last.
    queue: BinaryHeap<Reverse<u32>>,
    /// What holds at all the jumps whose targets are not known.
    at_unresolved: Option<State>,
    pub tables: Tables<'a>,
    pub jumps: BTreeMap<u32, Jump>,
    /// The tables whose entries were mixed with other values.
    pub blurred: HashSet<Table>,
}

impl<'a> Trace<'a> {
    pub fn run(
        code: &'a Code<'a>,
        isa: &'a mut dyn InstructionSet,
        program: &'a dyn Program,
    ) -> Self {
        let mut trace = Self {
            code,
            tables: Tables::new(code, isa, program),
            isa,
            program,
            nodes: code.steps.iter().map(|_| Node::default()).collect(),
            queue: BinaryHeap::new(),
            at_unresolved: None,
            jumps: BTreeMap::new(),
            blurred: HashSet::default(),
        };
        for target in code.steps.iter().flat_map(|step| [step.jump, step.pad]).flatten() {
            trace.nodes[target as usize].is_meeting_point = true;
        }
        for &root in &code.roots {
            trace.start_at(root, &State::default());
        }
        // Code that was not reached may be the target of an unresolved jump, and hold more jumps.
        // What is guessed about it must not flow into the rest.
        for node in trace.nodes.iter_mut().filter(|node| node.visits > 0) {
            node.visits = MOST_VISITS;
        }
        let guess = trace.at_unresolved.clone().unwrap_or_default();
        for (index, step) in code.steps.iter().enumerate() {
            if !step.decoded.is_filler {
                trace.start_at(index as u32, &guess);
            }
        }
        trace
    }

    fn start_at(&mut self, step: u32, state: &State) {
        if self.nodes[step as usize].visits > 0 {
            return;
        }
        self.arrive(step, state);
        while let Some(Reverse(index)) = self.queue.pop() {
            let node = &mut self.nodes[index as usize];
            node.is_queued = false;
            let state = node.state.as_deref().cloned().unwrap_or_default();
            match (index as usize).checked_sub(self.code.steps.len()) {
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

    fn arrive(&mut self, index: u32, state: &State) {
        if self.nodes.len() <= index as usize {
            self.nodes.resize_with(index as usize + 1, Node::default);
        }
        let node = &mut self.nodes[index as usize];
        node.is_meeting_point = true;
        if node.visits >= MOST_VISITS {
            return;
        }
        let changed = match &mut node.state {
            Some(known) => known.join(state, |table| _ = self.blurred.insert(table)),
            None => {
                node.state = Some(Box::new(state.clone()));
                true
            }
        };
        if changed && !std::mem::replace(&mut node.is_queued, true) {
            self.queue.push(Reverse(index));
        }
    }

    /// Runs straight on, up to the next step where paths meet.
    fn run_from(&mut self, mut index: u32, mut state: State) {
        loop {
            let step = &self.code.steps[index as usize];
            let node = &mut self.nodes[index as usize];
            if node.visits >= MOST_VISITS {
                return;
            }
            node.visits += 1;
            let effect = self.isa.execute(self.code.encoded(index), &mut state, self.program);
            match (effect, step.jump.or(step.pad)) {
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
            if !step.falls_through {
                return;
            }
            index += 1;
            if self.nodes[index as usize].is_meeting_point {
                return self.arrive(index, &state);
            }
        }
    }

    fn jump(&mut self, index: u32, value: Value, state: &State) {
        let set = match value {
            Value::Entry(table) => self.tables.targets(table),
            Value::Scaled { start: Some(start), stride, bound } => {
                self.tables.pieces(start, stride, bound)
            }
            Value::Constant(address) => {
                self.tables.set_of(self.code.starting_at(address).into_iter().collect())
            }
            _ => None,
        };
        let unseen = || Jump { sets: Vec::new(), tables: Vec::new(), unresolved: None };
        let jump = self.jumps.entry(index).or_insert_with(unseen);
        jump.unresolved = set.is_none().then_some(value);
        if let Some(set) = set.filter(|set| !jump.sets.contains(set)) {
            jump.sets.push(set);
            if let Value::Entry(table) = value {
                jump.tables.push(table);
            }
        }
        for set in jump.sets.clone() {
            self.arrive(self.code.steps.len() as u32 + set, state);
        }
        if set.is_none() {
            self.at_unresolved.get_or_insert_with(|| state.clone()).join(state, |_| {});
        }
    }
}
