//! Reads jump tables.
//!
//! A check of the index gives a table's length. Computed gotos and exhaustive matches have none, so
//! their tables end at the first entry that leads to no instruction of the function, or at the next
//! address that the function takes, which is where its next table starts.

use foldhash::{HashMap, HashSet};

use crate::abstract_value::{Bound, Table};
use crate::code::Code;
use crate::graph::Flow;
use crate::isa::{InstructionSet, Target};
use crate::program::Program;

const MOST_ENTRIES: u32 = 1 << 16;
/// A table of labels has null entries for the opcodes that are not in use.
const LONGEST_GAP: u32 = 255;

pub struct Tables<'a> {
    code: &'a Code<'a>,
    program: &'a dyn Program,
    pointer_size: u8,
    /// The addresses that the function takes, sorted.
    taken: Vec<u64>,
    /// Where an entry may lead, outside the function, without ending its table: to null, to the end
    /// of a part as clang's impossible cases do, or to a `default` in a cold part that is not
    /// known.
    holes: HashSet<u64>,
    /// Sets of steps, each sorted and each different from the rest.
    pub sets: Vec<Vec<u32>>,
    set_numbers: HashMap<Vec<u32>, u32>,
    read: HashMap<Table, Option<u32>>,
    unions: HashMap<Vec<u32>, Option<u32>>,
    /// How many more entries may be read, which keeps the time linear on any bytes.
    allowance: usize,
}

impl<'a> Tables<'a> {
    pub fn new(code: &'a Code<'a>, isa: &dyn InstructionSet, program: &'a dyn Program) -> Self {
        let mut taken = Vec::new();
        for &part in &code.parts {
            isa.addresses_taken(part, program, &mut taken);
        }
        taken.sort_unstable();
        taken.dedup();
        let exits =
            code.steps.iter().filter_map(|step| match (step.decoded.flow, step.decoded.target) {
                (Flow::Branch, Target::Direct(target)) if step.jump.is_none() => Some(target),
                _ => None,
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
            allowance: 4 * MOST_ENTRIES as usize + 64 * code.steps.len(),
        }
    }

    /// The number of a set of steps, unless it is empty.
    pub fn set_of(&mut self, mut steps: Vec<u32>) -> Option<u32> {
        steps.sort_unstable();
        steps.dedup();
        (!steps.is_empty()).then(|| {
            *self.set_numbers.entry(steps).or_insert_with_key(|steps| {
                self.sets.push(steps.clone());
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
        let steps = sets.iter().flat_map(|&set| &self.sets[set as usize]).copied().collect();
        let union = self.set_of(steps);
        self.unions.insert(sets, union);
        union
    }

    /// The set of steps that a table leads to.
    pub fn targets(&mut self, table: Table) -> Option<u32> {
        if let Some(&set) = self.read.get(&table) {
            return set;
        }
        let next = self.taken.get(self.taken.partition_point(|&taken| taken <= table.start));
        let end = next.copied().unwrap_or(u64::MAX);
        let (mut steps, mut gap) = (Vec::new(), 0);
        for address in self.series(table.start, table.stride, table.bound) {
            if address >= end || self.allowance == 0 {
                break;
            }
            self.allowance -= 1;
            let target = self.entry(&table, address);
            if let Some(step) = target.and_then(|target| self.code.starting_at(target)) {
                steps.push(step);
                gap = 0;
                continue;
            }
            let is_hole = target.is_some_and(|target| self.holes.contains(&target));
            gap += 1;
            if !table.bound.is_checked() && (!is_hole || gap > LONGEST_GAP) {
                break;
            }
        }
        let set = self.set_of(steps);
        self.read.insert(table, set);
        set
    }

    /// The set for a jump into evenly spaced pieces of code, as in a hand-written `memmove`.
    pub fn pieces(&mut self, start: u64, stride: u16, bound: Bound) -> Option<u32> {
        bound.limit()?;
        let series = self.series(start, stride, bound).take(self.allowance);
        let steps: Vec<_> = series.map_while(|address| self.code.starting_at(address)).collect();
        self.allowance -= steps.len();
        self.set_of(steps)
    }

    /// The set of labels whose addresses the function takes, itself or by way of a table of
    /// pointers that `is_spoken_for` does not claim. Its entry is no label but a function pointer.
    pub fn labels(&mut self, is_spoken_for: impl Fn(u64) -> bool) -> Option<u32> {
        let mut steps = Vec::new();
        for start in self.taken.clone() {
            if let Some(step) = self.code.starting_at(start) {
                steps.push(step);
            } else if !is_spoken_for(start) {
                let width = self.pointer_size;
                let table =
                    Table { start, base: 0, stride: width.into(), width, bound: Bound::None };
                if let Some(set) = self.targets(table) {
                    steps.extend(&self.sets[set as usize]);
                }
            }
        }
        let entry = self.code.starting_at(self.code.entry);
        steps.retain(|&step| Some(step) != entry);
        self.set_of(steps)
    }

    /// Whether a table can be a programmer's table of labels, rather than a compiler's for a
    /// `switch`. It then holds pointers, or distances from one label.
    pub fn may_hold_labels(&self, table: &Table) -> bool {
        table.base == 0 || self.code.covering(table.base).is_some()
    }

    fn series(&self, start: u64, stride: u16, bound: Bound) -> impl Iterator<Item = u64> + use<> {
        let (last, mask) = (bound.limit().unwrap_or(u32::MAX).min(MOST_ENTRIES - 1), self.mask());
        (0..=u64::from(last)).map(move |index| start.wrapping_add(index * u64::from(stride)) & mask)
    }

    fn entry(&self, table: &Table, address: u64) -> Option<u64> {
        let relocated = (table.width == self.pointer_size).then(|| self.program.pointer(address));
        let value = relocated.flatten().or_else(|| {
            let bytes = self.program.bytes(address);
            match table.width {
                4 => Some(i32::from_le_bytes(*bytes.first_chunk()?) as u64),
                8 => Some(u64::from_le_bytes(*bytes.first_chunk()?)),
                _ => None,
            }
        })?;
        Some(value.wrapping_add(table.base) & self.mask())
    }

    fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.pointer_size))
    }
}
