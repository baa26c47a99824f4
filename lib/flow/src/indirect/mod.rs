//! Finds the targets of indirect jumps: jump tables and computed gotos.

mod dataflow;
mod tables;

use foldhash::{HashMap, HashSet};

use self::dataflow::Dataflow;
use crate::abstract_value::{AbstractValue, JumpTable};
use crate::disassembly::{Disassembly, LinkedInstruction};
use crate::graph::Flow;
use crate::isa::{InstructionSet, Target};
use crate::program::Program;

/// How many instructions a compiler may schedule between an epilogue and its tail call.
const EPILOGUE_REACH: usize = 8;

/// Each indirect jump leads to a dispatcher: an extra graph node with an edge to each target.
///
/// An interpreter ends each of its handlers with a jump to any handler. Direct edges would be
/// quadratic in number, and would nest one loop per handler where a reader sees a single loop.
#[derive(Default)]
pub struct IndirectJumps {
    /// The instructions that each dispatcher leads to.
    pub dispatchers: Vec<Vec<u32>>,
    dispatcher_of_jump: HashMap<u32, u32>,
}

impl IndirectJumps {
    pub fn dispatcher_of(&self, instruction: u32) -> Option<u32> {
        self.dispatcher_of_jump.get(&instruction).copied()
    }

    pub fn resolve(
        code: &Disassembly<'_>,
        isa: &mut dyn InstructionSet,
        program: &dyn Program,
    ) -> Self {
        let may_stay = |instruction: &LinkedInstruction| match (
            instruction.decoded.flow,
            instruction.decoded.target,
        ) {
            (Flow::Jump, Target::Computed) => true,
            (Flow::Jump, Target::Slot(slot)) => {
                program.pointer(slot).is_some_and(|target| code.covering(target).is_some())
            }
            _ => false,
        };
        let mut indirect = Self::default();
        if !code.instructions.iter().any(may_stay) {
            return indirect;
        }
        let mut dataflow = Dataflow::run(code, isa, program);
        let (mut guesses, mut dispatcher_of_set) = (None, HashMap::default());
        let jumps = std::mem::take(&mut dataflow.jumps);
        for (&index, jump) in &jumps {
            let is_switch = jump.tables.iter().any(|table| table.bound.is_checked());
            let mut sets = jump.sets.clone();
            if let Some(value) = jump.unresolved
                && !is_switch
                && may_stay(&code.instructions[index as usize])
                && !follows_epilogue(code, index as usize)
            {
                let guesses = guesses.get_or_insert_with(|| {
                    let used = jumps.values().flat_map(|jump| &jump.tables);
                    GotoTargets::new(&mut dataflow, &used.copied().collect::<Vec<_>>())
                });
                sets.extend(match value {
                    AbstractValue::Entry(_) | AbstractValue::AnyEntry => guesses.for_entry,
                    AbstractValue::Number { .. } if jump.tables.is_empty() => guesses.for_pointer,
                    _ => None,
                });
            }
            if let Some(set) = dataflow.tables.union(sets) {
                let dispatcher = *dispatcher_of_set.entry(set).or_insert_with(|| {
                    indirect.dispatchers.push(dataflow.tables.sets[set as usize].clone());
                    indirect.dispatchers.len() as u32 - 1
                });
                indirect.dispatcher_of_jump.insert(index, dispatcher);
            }
        }
        indirect
    }
}

/// Where a computed goto can lead when its value could not be traced, as in threaded code. C only
/// allows the labels whose addresses the function takes. In a function without any, the jump is a
/// tail call.
struct GotoTargets {
    /// The labels that no other jump leads to.
    for_pointer: Option<u32>,
    /// Those, and the tables of the other computed gotos.
    for_entry: Option<u32>,
}

impl GotoTargets {
    /// `used` are the tables that jumps were seen to read.
    fn new(dataflow: &mut Dataflow<'_>, used: &[JumpTable]) -> Self {
        let starts: HashSet<_> = used.iter().map(|table| table.start).collect();
        let switches: HashSet<_> =
            used.iter().filter(|table| table.bound.is_checked()).map(|table| table.start).collect();
        let for_pointer = dataflow.tables.labels(|start| starts.contains(&start));
        let mut sets = Vec::from_iter(for_pointer);
        for table in used.iter().chain(&dataflow.merged) {
            if !switches.contains(&table.start) && dataflow.tables.may_hold_labels(table) {
                sets.extend(dataflow.tables.targets(*table));
            }
        }
        Self { for_pointer, for_entry: dataflow.tables.union(sets) }
    }
}

fn follows_epilogue(code: &Disassembly<'_>, jump: usize) -> bool {
    let pairs = code.instructions[..jump].windows(2).rev().take(EPILOGUE_REACH);
    let pairs = pairs.map(|pair| (pair[0].decoded, pair[1].decoded));
    // The pop of `call 1f; 1: pop` reads the program counter.
    pairs
        .take_while(|(_, own)| own.flow == Flow::Next)
        .any(|(before, own)| own.is_epilogue && before.target != Target::Direct(own.address))
}
