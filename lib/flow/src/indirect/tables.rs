//! Reads jump tables.
//!
//! A check of the index gives a table's length. Computed gotos and exhaustive matches have none, so
//! their tables end at the first entry that leads to no instruction of the function, or at the next
//! address that the function takes, which is where its next table starts.

use foldhash::{HashMap, HashSet};

use crate::abstract_value::{Bound, JumpTable};
use crate::disassembly::Disassembly;
use crate::graph::Flow;
use crate::isa::{InstructionSet, Target};
use crate::program::Program;

const MAX_ENTRIES: u32 = 1 << 16;
/// A table of labels has null entries for the opcodes that are not in use.
const MAX_GAP: u32 = 255;

pub struct TableReader<'a> {
    code: &'a Disassembly<'a>,
    program: &'a dyn Program,
    pointer_size: u8,
    /// The addresses that the function takes, sorted.
    taken: Vec<u64>,
    /// Where an entry may lead, outside the function, without ending its table: to null, to the end
    /// of a part as clang's impossible cases do, or to a `default` in a cold part that is not
    /// known.
    holes: HashSet<u64>,
    /// Sets of instructions, each sorted and each different from the rest.
    pub sets: Vec<Vec<u32>>,
    set_numbers: HashMap<Vec<u32>, u32>,
    read: HashMap<JumpTable, Option<u32>>,
    unions: HashMap<Vec<u32>, Option<u32>>,
    /// How many more entries may be read, which keeps the time linear on any bytes.
    budget: usize,
}

impl<'a> TableReader<'a> {
    pub fn new(
        code: &'a Disassembly<'a>,
        isa: &dyn InstructionSet,
        program: &'a dyn Program,
    ) -> Self {
        let mut taken = Vec::new();
        for &part in &code.parts {
            isa.addresses_taken(part, program, &mut taken);
        }
        taken.sort_unstable();
        taken.dedup();
        let exits = code.instructions.iter().filter_map(|instruction| {
            match (instruction.decoded.flow, instruction.decoded.target) {
                (Flow::Branch, Target::Direct(target)) if instruction.jump.is_none() => {
                    Some(target)
                }
                _ => None,
            }
        });
        Self {
            code,
            program,
            pointer_size: isa.pointer_size(),
            taken,
            holes: exits.chain(code.ranges().map(|range| range.end)).chain([0]).collect(),
            sets: Vec::new(),
            set_numbers: HashMap::default(),
            read: HashMap::default(),
            unions: HashMap::default(),
            budget: 4 * MAX_ENTRIES as usize + 64 * code.instructions.len(),
        }
    }

    /// The number of a set of instructions, unless it is empty.
    pub fn set_of(&mut self, mut instructions: Vec<u32>) -> Option<u32> {
        instructions.sort_unstable();
        instructions.dedup();
        (!instructions.is_empty()).then(|| {
            *self.set_numbers.entry(instructions).or_insert_with_key(|instructions| {
                self.sets.push(instructions.clone());
                self.sets.len() as u32 - 1
            })
        })
    }

    pub fn union(&mut self, mut sets: Vec<u32>) -> Option<u32> {
        sets.sort_unstable();
        sets.dedup();
        if let Some(&union) = self.unions.get(&sets) {
            return union;
        }
        let instructions = sets.iter().flat_map(|&set| &self.sets[set as usize]).copied().collect();
        let union = self.set_of(instructions);
        self.unions.insert(sets, union);
        union
    }

    /// The set of instructions that a table leads to.
    pub fn targets(&mut self, table: JumpTable) -> Option<u32> {
        if let Some(&set) = self.read.get(&table) {
            return set;
        }
        let next = self.taken.get(self.taken.partition_point(|&taken| taken <= table.start));
        let end = next.copied().unwrap_or(u64::MAX);
        let (mut instructions, mut gap) = (Vec::new(), 0);
        for address in self.series(table.start, table.stride, table.bound) {
            if address >= end || self.budget == 0 {
                break;
            }
            self.budget -= 1;
            let target = self.entry(&table, address);
            if let Some(instruction) = target.and_then(|target| self.code.starting_at(target)) {
                instructions.push(instruction);
                gap = 0;
                continue;
            }
            let is_hole = target.is_some_and(|target| self.holes.contains(&target));
            gap += 1;
            if !table.bound.is_checked() && (!is_hole || gap > MAX_GAP) {
                break;
            }
        }
        let set = self.set_of(instructions);
        self.read.insert(table, set);
        set
    }

    /// The set for a jump into evenly spaced pieces of code, as in a hand-written `memmove`.
    pub fn pieces(&mut self, start: u64, stride: u16, bound: Bound) -> Option<u32> {
        bound.limit()?;
        let series = self.series(start, stride, bound).take(self.budget);
        let instructions: Vec<_> =
            series.map_while(|address| self.code.starting_at(address)).collect();
        self.budget -= instructions.len();
        self.set_of(instructions)
    }

    /// The set of labels whose addresses the function takes, itself or by way of a table of
    /// pointers for which `is_used` is false. The function's entry is left out, since its address
    /// is a function pointer.
    pub fn labels(&mut self, is_used: impl Fn(u64) -> bool) -> Option<u32> {
        let mut instructions = Vec::new();
        for start in self.taken.clone() {
            if let Some(instruction) = self.code.starting_at(start) {
                instructions.push(instruction);
            } else if !is_used(start) {
                let width = self.pointer_size;
                let table = JumpTable::new(start, width.into(), width, Bound::None);
                if let Some(set) = self.targets(table) {
                    instructions.extend(&self.sets[set as usize]);
                }
            }
        }
        let entry = self.code.starting_at(self.code.entry);
        instructions.retain(|&instruction| Some(instruction) != entry);
        self.set_of(instructions)
    }

    /// Whether a table can be a programmer's table of labels, rather than a compiler's for a
    /// `switch`. It then holds pointers, or distances from one label.
    pub fn may_hold_labels(&self, table: &JumpTable) -> bool {
        table.base == 0 || self.code.covering(table.base).is_some()
    }

    fn series(&self, start: u64, stride: u16, bound: Bound) -> impl Iterator<Item = u64> + use<> {
        let (last, mask) = (bound.limit().unwrap_or(u32::MAX).min(MAX_ENTRIES - 1), self.mask());
        (0..=u64::from(last)).map(move |index| start.wrapping_add(index * u64::from(stride)) & mask)
    }

    fn entry(&self, table: &JumpTable, address: u64) -> Option<u64> {
        let relocated = (table.width == self.pointer_size).then(|| self.program.pointer(address));
        let value = relocated.flatten().or_else(|| {
            let bytes = self.program.bytes(address).get(..table.width.into())?;
            let is_negative = table.is_signed && bytes.last()? >> 7 == 1;
            let mut value = [if is_negative { 0xff } else { 0 }; 8];
            value.get_mut(..bytes.len())?.copy_from_slice(bytes);
            Some(u64::from_le_bytes(value))
        })?;
        Some((value << table.shift).wrapping_add(table.base) & self.mask())
    }

    fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.pointer_size))
    }
}
