//! Finds the targets of indirect jumps: jump tables and computed gotos.

mod tables;
mod trace;

use foldhash::{HashMap, HashSet};

use self::trace::Trace;
use crate::abstract_value::{Table, Value};
use crate::code::{Code, Step};
use crate::graph::Flow;
use crate::isa::{InstructionSet, Target};
use crate::program::Program;

/// How many instructions a compiler may schedule between an epilogue and its tail call.
const EPILOGUE_REACH: usize = 8;

/// Each indirect jump leads to one hub, and the hub to the targets.
///
/// An interpreter ends each of its handlers with a jump to any handler. Direct edges would be
/// quadratic in number, and would nest one loop per handler where a reader sees a single loop.
#[derive(Default)]
pub struct Dispatch {
    /// The steps that each hub leads to.
    pub hubs: Vec<Vec<u32>>,
    hub_of_jump: HashMap<u32, u32>,
}

impl Dispatch {
    pub fn hub_of(&self, step: u32) -> Option<u32> {
        self.hub_of_jump.get(&step).copied()
    }

    pub fn resolve(code: &Code<'_>, isa: &mut dyn InstructionSet, program: &dyn Program) -> Self {
        let may_stay = |step: &Step| match (step.decoded.flow, step.decoded.target) {
            (Flow::Jump, Target::Computed) => true,
            (Flow::Jump, Target::Slot(slot)) => {
                program.pointer(slot).is_some_and(|target| code.covering(target).is_some())
            }
            _ => false,
        };
        let mut dispatch = Self::default();
        if !code.steps.iter().any(may_stay) {
            return dispatch;
        }
        let mut trace = Trace::run(code, isa, program);
        let (mut guesses, mut hub_of_set) = (None, HashMap::default());
        let jumps = std::mem::take(&mut trace.jumps);
        for (&index, jump) in &jumps {
            let is_switch = jump.tables.iter().any(|table| table.bound.is_checked());
            let mut sets = jump.sets.clone();
            if let Some(value) = jump.unresolved
                && !is_switch
                && may_stay(&code.steps[index as usize])
                && !follows_epilogue(code, index as usize)
            {
                let guesses = guesses.get_or_insert_with(|| {
                    let used = jumps.values().flat_map(|jump| &jump.tables);
                    Guesses::new(&mut trace, &used.copied().collect::<Vec<_>>())
                });
                sets.extend(match value {
                    Value::Entry(_) | Value::AnyEntry => guesses.for_entry,
                    Value::Number { .. } if jump.tables.is_empty() => guesses.for_pointer,
                    _ => None,
                });
            }
            if let Some(set) = trace.tables.union(sets) {
                let hub = *hub_of_set.entry(set).or_insert_with(|| {
                    dispatch.hubs.push(trace.tables.sets[set as usize].clone());
                    dispatch.hubs.len() as u32 - 1
                });
                dispatch.hub_of_jump.insert(index, hub);
            }
        }
        dispatch
    }
}

/// Where a computed goto can lead when its value could not be traced, as in threaded code. C only
/// allows the labels whose addresses the function takes. In a function without any, the jump is a
/// tail call.
struct Guesses {
    /// The labels that no other jump accounts for.
    for_pointer: Option<u32>,
    /// Those, and the tables of the other computed gotos.
    for_entry: Option<u32>,
}

impl Guesses {
    /// `used` are the tables that jumps were seen to read.
    fn new(trace: &mut Trace<'_>, used: &[Table]) -> Self {
        let starts: HashSet<_> = used.iter().map(|table| table.start).collect();
        let switches: HashSet<_> =
            used.iter().filter(|table| table.bound.is_checked()).map(|table| table.start).collect();
        let for_pointer = trace.tables.labels(|start| starts.contains(&start));
        let mut sets = Vec::from_iter(for_pointer);
        for table in used.iter().chain(&trace.blurred) {
            if !switches.contains(&table.start) && trace.tables.may_hold_labels(table) {
                sets.extend(trace.tables.targets(*table));
            }
        }
        Self { for_pointer, for_entry: trace.tables.union(sets) }
    }
}

fn follows_epilogue(code: &Code<'_>, jump: usize) -> bool {
    let pairs = code.steps[..jump].windows(2).rev().take(EPILOGUE_REACH);
    let pairs = pairs.map(|pair| (pair[0].decoded, pair[1].decoded));
    // The pop of `call 1f; 1: pop` reads the program counter.
    pairs
        .take_while(|(_, own)| own.flow == Flow::Next)
        .any(|(before, own)| own.is_epilogue && before.target != Target::Direct(own.address))
}
