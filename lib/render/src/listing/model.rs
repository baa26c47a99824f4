//! Gathers the rows of an annotation table, in any order, into functions of instructions.

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::UNKNOWN;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::view::{Addresses, Floats, Int32s, Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{CallTarget, EventUnits, RecordBatch, Unit, printable};

use super::recordings::{Recording, Recordings};

/// Text is an id in [`Listing::strings`].
#[derive(Clone, Copy)]
pub(super) struct Instruction {
    /// Its index among all instructions, by which its weights are kept.
    pub id: u32,
    pub address: Option<u64>,
    pub offset: Option<u64>,
    pub func: u32,
    pub file: u32,
    pub line: Option<i32>,
    pub source: u32,
    pub raw: u32,
    pub text: u32,
    pub label: u32,
    pub flow: u32,
    pub target: Option<u64>,
    pub target_sym: u32,
    pub block: Option<u64>,
    pub in_loop: Option<u64>,
    pub loop_parent: Option<u64>,
    pub loop_lines: u32,
    pub loop_vector_bits: Option<i32>,
    pub field: u32,
    /// For code from another file: the file, line and text that it was inlined into.
    pub inlined_at: Option<(u32, i32, u32)>,
    pub legend: u32,
    pub code_fault: u32,
    /// If it has one, it is no instruction but a line of that language.
    pub language: u32,
}

/// An instruction's offset and address, or else its line.
type Position = (Option<u64>, Option<u64>, Option<i32>);

impl Instruction {
    fn position(&self) -> Position {
        (self.offset, self.address, self.line.filter(|_| self.is_source()))
    }

    /// Its file and line in the function's own source.
    pub fn own_line(&self) -> (u32, Option<i32>) {
        self.inlined_at.map_or((self.file, self.line), |(file, line, _)| (file, Some(line)))
    }

    pub fn is_source(&self) -> bool {
        self.language != NONE
    }
}

pub(super) struct Function {
    pub dso: u32,
    pub sym: u32,
    /// In the order of their offsets.
    pub instructions: Vec<Instruction>,
}

pub(super) struct Event {
    pub name: u32,
    pub unit: Option<Unit>,
    pub listed: Weight,
    pub losses: Losses,
    /// The period that is 100%, which is more than what is listed when functions were left out.
    pub total: i64,
}

/// What branch records say about an instruction that they passed.
#[derive(Clone, Copy)]
pub(super) struct BranchCounts {
    pub executed: i64,
    pub taken: Option<i64>,
    /// Of its loop.
    pub trips: Option<f64>,
}

impl BranchCounts {
    fn add(&mut self, other: Self) {
        let exits = |it: &Self| it.trips.map_or(0.0, |trips| it.executed as f64 / trips);
        let exits = exits(self) + exits(&other);
        self.executed = self.executed.saturating_add(other.executed);
        self.taken = self.taken.into_iter().chain(other.taken).reduce(i64::saturating_add);
        self.trips = (exits > 0.0).then(|| self.executed as f64 / exits);
    }
}

/// An annotation table, ready to draw.
pub struct Listing {
    pub(super) strings: Strings,
    pub(super) events: Vec<Event>,
    pub(super) functions: Vec<Function>,
    /// By instruction and event. Most instructions have none.
    pub(super) weights: HashMap<(u32, usize), Weight>,
    pub(super) callees: HashMap<(u32, usize), Weight>,
    pub(super) call_targets: HashMap<(u32, usize), Vec<CallTarget>>,
    pub(super) branch_counts: HashMap<(u32, usize), BranchCounts>,
}

/// Takes the rows of an annotation table.
#[derive(Default)]
pub struct ListingBuilder {
    strings: Strings,
    events: Vec<Event>,
    units: EventUnits,
    recordings: Recordings,
    /// Stretches of code: the object, its build id or source file, the symbol, and the address that offset 0 would have.
    parts: Distinct<([u32; 3], Option<u64>)>,
    /// Of each part, those that came in the order of their positions, as `pannotate` writes them.
    instructions: Vec<Vec<Instruction>>,
    /// The others, by part and position.
    unordered: HashMap<(u32, Position), Instruction>,
    instruction_count: u32,
    weights: HashMap<(u32, usize), Weight>,
    callees: HashMap<(u32, usize), Weight>,
    call_targets: HashMap<(u32, usize), Vec<CallTarget>>,
    branch_counts: HashMap<(u32, usize), BranchCounts>,
}

impl ListingBuilder {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.units.add(batch)?;
        let mut texts = |name| Text::new(batch, name).ids(&mut self.strings);
        let [event, dso, build_id, sym, func, file, source, samples_id, language] =
            [EVENT, DSO, BUILD_ID, SYM, FUNC, FILE, SOURCE_TEXT, SAMPLES_ID, LANGUAGE]
                .map(&mut texts);
        let [raw, text, label, flow, target_sym, loop_lines, legend, code_fault] =
            [RAW, TEXT, LABEL, FLOW, TARGET_SYM, LOOP_LINES, LEGEND, CODE_FAULT].map(&mut texts);
        let [field, inlined_at_file, inlined_at_source] =
            [FIELD, INLINED_AT_FILE, INLINED_AT_SOURCE].map(&mut texts);
        let [inlined_at_line, loop_vector_bits] =
            [INLINED_AT_LINE, LOOP_VECTOR_BITS].map(|it| Int32s::new(batch, it));
        let call_targets = Text::new(batch, CALL_TARGETS);
        let [addresses, offsets, target, block, in_loop, loop_parent] =
            [ADDRESS, SYM_OFFSET, TARGET, BLOCK, LOOP, LOOP_PARENT]
                .map(|it| Addresses::new(batch, it));
        let (line, totals) = (Int32s::new(batch, LINE), Int64s::new(batch, EVENT_PERIOD));
        let [executed, taken, callee_count, callee_period] =
            [EXECUTED, TAKEN, CALLEE_COUNT, CALLEE_PERIOD].map(|name| Int64s::new(batch, name));
        let (weights, trips) = (Weights::new(batch), Floats::new(batch, LOOP_TRIPS));
        for row in 0..batch.num_rows() {
            let (weight, event) = (weights.get(row), self.event(event(row)));
            let sums = &mut self.events[event];
            sums.listed += weight;
            sums.losses += weights.losses(row);
            let [count, period] =
                [&callee_count, &callee_period].map(|it| it.get(row).unwrap_or(0));
            let (callee, is_source) = (Weight { count, period }, language(row) != NONE);
            if weight.is_zero()
                && callee.is_zero()
                && raw(row) == NONE
                && text(row) == NONE
                && !is_source
            {
                continue;
            }
            let (address, offset) = (addresses.get(row), offsets.get(row));
            let start = address.zip(offset).map(|(address, offset)| address.wrapping_sub(offset));
            let version = if is_source { file(row) } else { build_id(row) };
            let part = self.parts.intern(([dso(row), version, sym(row)], start));
            self.instructions.resize_with(self.parts.len(), Vec::new);
            let id = self.instruction(
                part,
                (offset, address, line.get(row).filter(|_| is_source)),
                |id| Instruction {
                    id,
                    address,
                    offset,
                    func: func(row),
                    file: file(row),
                    line: line.get(row),
                    source: source(row),
                    raw: raw(row),
                    text: text(row),
                    label: label(row),
                    flow: flow(row),
                    target: target.get(row),
                    target_sym: target_sym(row),
                    block: block.get(row),
                    in_loop: in_loop.get(row),
                    loop_parent: loop_parent.get(row),
                    loop_lines: loop_lines(row),
                    loop_vector_bits: loop_vector_bits.get(row),
                    field: field(row),
                    inlined_at: inlined_at_line
                        .get(row)
                        .map(|line| (inlined_at_file(row), line, inlined_at_source(row))),
                    legend: legend(row),
                    code_fault: code_fault(row),
                    language: language(row),
                },
            );
            let event_period = totals.get(row).unwrap_or(0);
            let recording = Recording { event, event_period, samples_id: samples_id(row) };
            let is_entry = offset == Some(0) && raw(row) != NONE;
            self.recordings.add(recording, weight.period, is_entry.then_some(id));
            if !weight.is_zero() {
                *self.weights.entry((id, event)).or_default() += weight;
            }
            if !callee.is_zero() {
                *self.callees.entry((id, event)).or_default() += callee;
            }
            if let Some(cell) = call_targets.get(row) {
                self.call_targets.entry((id, event)).or_default().extend(CallTarget::read(cell));
            }
            if let Some(executed) = executed.get(row).filter(|&executed| executed > 0) {
                let branch_counts =
                    BranchCounts { executed, taken: taken.get(row), trips: trips.get(row) };
                self.branch_counts
                    .entry((id, event))
                    .and_modify(|it| it.add(branch_counts))
                    .or_insert(branch_counts);
            }
        }
        Ok(())
    }

    /// The id of the instruction at this position, which `new` makes if there is none.
    fn instruction(
        &mut self,
        part: u32,
        position: Position,
        new: impl FnOnce(u32) -> Instruction,
    ) -> u32 {
        let ordered = &mut self.instructions[part as usize];
        let new = || {
            self.instruction_count += 1;
            new(self.instruction_count - 1)
        };
        if ordered.last().is_none_or(|last| last.position() < position) {
            ordered.push(new());
            return ordered[ordered.len() - 1].id;
        }
        match ordered.binary_search_by_key(&position, Instruction::position) {
            Ok(index) => ordered[index].id,
            Err(_) => self.unordered.entry((part, position)).or_insert_with(new).id,
        }
    }

    fn event(&mut self, name: u32) -> usize {
        self.events.iter().position(|event| event.name == name).unwrap_or_else(|| {
            self.events.push(Event {
                name,
                unit: None,
                listed: Weight::default(),
                losses: Losses::default(),
                total: 0,
            });
            self.events.len() - 1
        })
    }

    pub fn finish(mut self) -> Result<Listing> {
        let totals = self.recordings.totals(self.events.len())?;
        for (event, total) in self.events.iter_mut().zip(totals) {
            let name = (event.name != NONE).then(|| self.strings.get(event.name));
            (event.total, event.unit) = (total, self.units.get(name));
        }
        for ((part, _), instruction) in self.unordered.drain() {
            self.instructions[part as usize].push(instruction);
        }
        let mut parts: Vec<_> = self
            .parts
            .iter()
            .map(|part| part.0)
            .zip(std::mem::take(&mut self.instructions))
            .collect();
        let is_start = |code: &[Instruction]| code.iter().any(|it| it.offset == Some(0));
        // Namesakes each have an offset 0. A part without one, such as cold code, joins the one
        // that jumps there.
        parts.sort_by_key(|(_, code)| !is_start(code));
        let mut functions: Vec<Function> = Vec::new();
        let mut namesakes: HashMap<[u32; 3], Vec<usize>> = HashMap::default();
        for (name, instructions) in parts {
            let namesakes = namesakes.entry(name).or_default();
            let leads_here = |from: &Instruction| {
                from.target.is_some() && instructions.iter().any(|to| to.address == from.target)
            };
            let owner = match namesakes.as_slice() {
                _ if is_start(&instructions) => None,
                &[only] => Some(only),
                all => all
                    .iter()
                    .copied()
                    .find(|&it| functions[it].instructions.iter().any(leads_here)),
            };
            match owner {
                Some(owner) => functions[owner].instructions.extend(instructions),
                None => {
                    namesakes.push(functions.len());
                    functions.push(Function { dso: name[0], sym: name[2], instructions });
                }
            }
        }
        functions.iter_mut().for_each(|it| it.instructions.sort_by_key(Instruction::position));
        let Self { strings, events, weights, callees, call_targets, branch_counts, .. } = self;
        Ok(Listing { strings, events, functions, weights, callees, call_targets, branch_counts })
    }
}

impl Listing {
    pub(super) fn text(&self, id: u32) -> Option<&str> {
        (id != NONE).then(|| self.strings.get(id))
    }

    /// The text as it may be printed.
    pub(super) fn name(&self, id: u32) -> String {
        printable(self.text(id).unwrap_or(UNKNOWN)).into_owned()
    }

    pub(super) fn weight(&self, instruction: &Instruction, event: usize) -> Weight {
        self.weights.get(&(instruction.id, event)).copied().unwrap_or_default()
    }

    /// That of what it called.
    pub(super) fn callee(&self, instruction: &Instruction, event: usize) -> Weight {
        self.callees.get(&(instruction.id, event)).copied().unwrap_or_default()
    }

    pub(super) fn branch_counts(
        &self,
        instruction: &Instruction,
        events: &[usize],
    ) -> Option<BranchCounts> {
        events.iter().find_map(|&event| self.branch_counts.get(&(instruction.id, event)).copied())
    }

    /// `file.c:12`, if the instruction has a line.
    pub(super) fn srcline(&self, instruction: &Instruction) -> Option<String> {
        self.location(instruction.file, instruction.line?)
    }

    /// The same in the function's own source, with any inlined line beside it.
    pub(super) fn own_srcline(&self, instruction: &Instruction) -> Option<String> {
        let own = instruction.inlined_at.and_then(|(file, line, _)| self.location(file, line));
        match (own, self.srcline(instruction)) {
            (Some(own), Some(inner)) => Some(format!("{own} ({inner})")),
            (own, inner) => own.or(inner),
        }
    }

    fn location(&self, file: u32, line: i32) -> Option<String> {
        Some(format!("{}:{line}", printable(self.text(file)?.rsplit('/').next()?)))
    }
}
