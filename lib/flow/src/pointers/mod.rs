//! Follows pointers forward through a function's loads and moves, to tell what each instruction
//! accesses. The same pass joins the two halves of an address.

mod state;
mod value;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub use self::state::Reference;
use self::state::{Context, Declared, State};
use crate::disassembly::Disassembly;
use crate::indirect::IndirectJumps;
use crate::isa::InstructionSet;
use crate::program::{Program, Types};
use crate::transfer::Transfer;

/// A state that still changes after this many visits is given up.
const MAX_VISITS: u8 = 12;

/// An instruction, or the dispatcher of indirect jumps.
#[derive(Default)]
struct Node {
    /// Only where paths meet.
    state: Option<Box<State>>,
    visits: u8,
    is_queued: bool,
    is_join_point: bool,
}

struct Pass<'a> {
    code: &'a Disassembly<'a>,
    indirect: &'a IndirectJumps,
    context: Context<'a>,
    transfers: Vec<Transfer>,
    declared: Vec<Declared>,
    nodes: Vec<Node>,
    /// Lowest first, which is close to the order of the flow.
    queue: BinaryHeap<Reverse<u32>>,
    references: Vec<Reference>,
}

/// What each instruction refers to. Empty if nothing can be learned.
pub fn follow(
    code: &Disassembly<'_>,
    indirect: &IndirectJumps,
    isa: &mut dyn InstructionSet,
    program: &dyn Program,
) -> Vec<Reference> {
    let (types, count) = (program.types(), code.instructions.len());
    if types.is_none() && !isa.has_split_addresses() {
        return Vec::new();
    }
    let mut transfers = Vec::with_capacity(count);
    code.runs.iter().for_each(|&run| isa.transfers(run, &mut transfers));
    let (pointer_size, stack_pointer) = (isa.pointer_size(), isa.stack_pointer());
    let mut pass = Pass {
        code,
        indirect,
        context: Context { types, pointer_size, stack_pointer },
        transfers,
        declared: declared(code, types),
        nodes: (0..count + indirect.dispatchers.len()).map(|_| Node::default()).collect(),
        queue: BinaryHeap::new(),
        references: vec![Reference::default(); count],
    };
    let direct = code.instructions.iter().flat_map(|it| [it.jump, it.pad]).flatten();
    for target in direct.chain(indirect.dispatchers.iter().flatten().copied()) {
        pass.nodes[target as usize].is_join_point = true;
    }
    for &root in &code.roots {
        let is_entry = code.instructions[root as usize].decoded.address == code.entry;
        pass.start_at(root, &State::new(is_entry.then_some(stack_pointer)));
    }
    let mut references = pass.references;
    for user in (0..count).rev() {
        if let Reference { page: Some(page), data, .. } = references[user] {
            references[page as usize].data = data;
        }
    }
    references
}

fn declared(code: &Disassembly<'_>, types: Option<&dyn Types>) -> Vec<Declared> {
    let mut declared = vec![Declared::default(); code.instructions.len()];
    let first_from = |address| code.instructions.partition_point(|it| it.decoded.address < address);
    let mut ranges = types.map(Types::pointer_ranges).unwrap_or_default();
    ranges.sort_by_key(|(register, range)| (*register, range.start));
    let mut filled = [0; 32];
    for (register, range) in ranges.into_iter().filter(|it| it.0 < 32) {
        let (first, filled) = (first_from(range.start), &mut filled[usize::from(register)]);
        let Some(at_start) = declared.get_mut(first).filter(|_| !range.is_empty()) else {
            continue;
        };
        at_start.new |= 1 << register;
        *filled = first.max(*filled);
        while code.instructions.get(*filled).is_some_and(|it| it.decoded.address < range.end) {
            declared[*filled].held |= 1 << register;
            *filled += 1;
        }
    }
    declared
}

impl Pass<'_> {
    fn start_at(&mut self, root: u32, state: &State) {
        if self.nodes[root as usize].visits == 0 {
            self.arrive(root, state);
        }
        while let Some(Reverse(index)) = self.queue.pop() {
            let node = &mut self.nodes[index as usize];
            (node.is_queued, node.visits) = (false, node.visits.saturating_add(1));
            let Some(state) = node.state.as_deref().cloned() else { continue };
            match (index as usize).checked_sub(self.code.instructions.len()) {
                None => self.run_from(index, state),
                Some(it) => {
                    self.indirect.dispatchers[it].iter().for_each(|&to| self.arrive(to, &state));
                }
            }
        }
    }

    fn arrive(&mut self, index: u32, state: &State) {
        let node = &mut self.nodes[index as usize];
        let changed = match &mut node.state {
            Some(known) => known.join(state, &self.context),
            None => node.state.replace(Box::new(state.clone())).is_none(),
        };
        if changed && node.visits >= MAX_VISITS {
            node.state = Some(Box::new(State::new(None)));
        }
        if changed && !std::mem::replace(&mut node.is_queued, true) {
            self.queue.push(Reverse(index));
        }
    }

    /// Runs straight on, up to the next instruction where paths meet.
    fn run_from(&mut self, mut index: u32, mut state: State) {
        loop {
            let instruction = &self.code.instructions[index as usize];
            let position = (index, instruction.decoded.address);
            let transfer = (&self.transfers[index as usize], self.declared[index as usize]);
            self.references[index as usize] = state.apply(position, transfer, &self.context);
            if let Some(target) = instruction.jump.or(instruction.pad) {
                self.arrive(target, &state);
            }
            if !instruction.falls_through {
                if let Some(dispatcher) = self.indirect.dispatcher_of(index) {
                    self.arrive(self.code.instructions.len() as u32 + dispatcher, &state);
                }
                return;
            }
            index += 1;
            if self.nodes[index as usize].is_join_point {
                return self.arrive(index, &state);
            }
        }
    }
}
