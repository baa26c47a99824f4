//! Writes the rows of functions: each instruction with its source, its loop and its weights.

use std::cell::RefCell;

use foldhash::HashMap;
use perfpipe_binary::{DebugReader, Function, SymbolNames, TypeTable};
use perfpipe_flow::{
    Analyzer, Flow, FunctionRanges, Graph, InstructionText, LoopVectors, Syntax, VectorUse,
};
use perfpipe_table::RecordBatch;

use crate::batch::{BatchBuilder, InstructionColumns, Measures};
use crate::branch_counts::count_branches;
use crate::loop_lines::loop_lines;
use crate::objects::{DecodableCode, Object};
use crate::profile::Profile;
use crate::program::{FunctionContext, pointee};
use crate::sampled_function::{FunctionBody, Hit, SampledFunction, SourcePosition};
use crate::source::SourceFiles;
use crate::source_columns::SourceColumns;
use crate::source_lines::list_source_lines;

/// What one thread needs to list functions.
pub(crate) struct Lister<'a> {
    profile: &'a Profile,
    files: &'a SourceFiles<'a>,
    syntax: Syntax,
    /// By object, since they remember what they have read.
    readers: HashMap<usize, ObjectReaders<'a>>,
}

struct ObjectReaders<'a> {
    analyzer: Analyzer,
    debug_reader: DebugReader<'a>,
    symbol_names: RefCell<SymbolNames>,
    types: RefCell<TypeTable<'a>>,
}

impl<'a> Lister<'a> {
    pub fn new(profile: &'a Profile, files: &'a SourceFiles<'a>, syntax: Syntax) -> Self {
        Self { profile, files, syntax, readers: HashMap::default() }
    }

    pub fn list(&mut self, functions: &[SampledFunction]) -> RecordBatch {
        // Instructions have about four bytes on average.
        let bytes: u64 = functions.iter().map(|it| it.size().min(1 << 20)).sum();
        let mut rows = BatchBuilder::new(self.profile, bytes as usize / 3);
        for sampled in functions {
            let object = &self.profile.objects[sampled.object];
            let shared = InstructionColumns {
                dso: rows.intern(object.dso.as_deref()),
                build_id: rows.intern(object.build_id.as_deref()),
                sym: rows.intern(sampled.name().map(|name| &**name)),
                ..InstructionColumns::default()
            };
            match &sampled.body {
                FunctionBody::Code { function, hits } => {
                    self.list_code(sampled.object, function, hits, shared, &mut rows);
                }
                FunctionBody::NoCode { fault, hits, .. } => {
                    let code_fault = rows.intern(&*fault.to_string());
                    self.list_without_code(
                        object,
                        hits,
                        InstructionColumns { code_fault, ..shared },
                        &mut rows,
                    );
                }
                FunctionBody::Source { function, hits } => {
                    list_source_lines(function, hits, self.files.reader(object), shared, &mut rows);
                }
            }
        }
        rows.finish()
    }

    fn list_without_code(
        &self,
        object: &Object,
        hits: &[Hit<SourcePosition>],
        shared: InstructionColumns,
        rows: &mut BatchBuilder,
    ) {
        let mut source = self.files.reader(object);
        for hits in hits.chunk_by(|a, b| a.position == b.position) {
            let SourcePosition { sym_offset, address, ref func, ref file, line } = hits[0].position;
            let text = source.line(file.as_ref(), line);
            let (func, file) = (rows.intern(func.as_deref()), rows.intern(file.as_deref()));
            let source = rows.intern(text.as_deref());
            rows.push(
                &InstructionColumns { address, sym_offset, func, file, line, source, ..shared },
                |event| Measures::of(hits, event),
            );
        }
    }

    fn list_code(
        &mut self,
        index: usize,
        function: &Function,
        hits: &[Hit<u64>],
        shared: InstructionColumns,
        rows: &mut BatchBuilder,
    ) {
        let (object, events) = (&self.profile.objects[index], self.profile.events.len());
        let Ok(DecodableCode { code, architecture }) = &object.decodable else { return };
        let new = || ObjectReaders {
            analyzer: Analyzer::new(*architecture, self.syntax),
            debug_reader: code.debug_reader(),
            symbol_names: RefCell::default(),
            types: code.types().into(),
        };
        let ObjectReaders { analyzer, debug_reader, symbol_names, types } =
            self.readers.entry(index).or_insert_with(new);
        let variables = debug_reader.variables(function, types.get_mut());
        let program = FunctionContext { code, function, variables, symbol_names, types };
        let ranges = FunctionRanges { entry: function.entry(), ranges: &function.parts };
        let graph = analyzer.analyze(&ranges, &program);

        let frames = debug_reader.frames(
            function,
            &program.variables,
            graph.instructions.iter().map(|it| it.address),
        );
        let loop_lines = loop_lines(&graph, &frames);
        let loop_lines: Vec<_> = loop_lines.iter().map(|it| rows.intern(it.as_deref())).collect();
        let loop_vector_bits = loop_vector_bits(&graph);
        let weights = weights(&graph, hits, self.profile, rows);
        let ranges = self.profile.fall_throughs.iter().map(|by_object| &by_object[index]);
        let counts =
            ranges.flat_map(|it| (0..events).map(|event| count_branches(&graph, it, event)));
        let counts: Vec<_> = counts.collect();

        let mut source = SourceColumns::new(self.files.reader(object));
        let (mut text, mut buffer, mut flows) =
            (InstructionText::default(), String::new(), [None; 6]);
        let mut columns = InstructionColumns { func: shared.sym, ..shared };
        for index in listing_order(&graph, function) {
            let instruction = &graph.instructions[index];
            let (address, in_loop, flow) =
                (instruction.address, instruction.in_loop, instruction.flow);
            source.fill(frames.get(index), &mut columns, rows);
            analyzer.format(&graph, instruction, &program, &mut text);
            let has_label =
                instruction.is_jump_target || in_loop.is_some_and(|it| it.header == address);
            let label = has_label.then(|| graph.label_of(instruction)).flatten().map(|label| {
                buffer.clear();
                label.write_to(&mut buffer);
                rows.intern(&*buffer)
            });
            let loop_index = in_loop.and_then(|it| graph.loop_index(it.header));
            let access = instruction.access;
            let field = access.and_then(|it| types.borrow_mut().field(pointee(it.at), it.size));
            let columns = InstructionColumns {
                field: rows.intern(field.as_deref()),
                loop_vector_bits: loop_index.map(|index| loop_vector_bits[index]),
                address: Some(address),
                sym_offset: function.offset_of(address),
                raw: rows.intern(&*text.raw),
                text: rows.intern(&*text.simple),
                label: label.unwrap_or_default(),
                flow: *flows[flow as usize].get_or_insert_with(|| rows.intern(flow.name())),
                target: instruction.target,
                target_sym: rows.intern(instruction.target_symbol.as_deref()),
                block: function.offset_of(instruction.block),
                header: in_loop.and_then(|it| function.offset_of(it.header)),
                loop_parent: in_loop.and_then(|it| function.offset_of(it.parent?)),
                loop_depth: Some(in_loop.map_or(0, |it| it.depth as i32)),
                loop_lines: loop_index.map(|index| loop_lines[index]).unwrap_or_default(),
                legend: rows.intern(legend(&text, &mut buffer)),
                ..columns
            };
            rows.push(&columns, |event| Measures {
                branch_counts: counts.get(event).map(|it| it[index]),
                ..weights[index * events + event]
            });
        }
    }
}

/// The graph is in address order, in which cold parts mostly come before the entry.
fn listing_order(graph: &Graph, function: &Function) -> impl Iterator<Item = usize> {
    let first_from = |address| graph.instructions.partition_point(|it| it.address < address);
    function.parts.iter().flat_map(move |part| first_from(part.start)..first_from(part.end))
}

/// For each loop, the widest packed arithmetic of its own instructions.
fn loop_vector_bits(graph: &Graph) -> Vec<i32> {
    let mut loops = vec![LoopVectors::default(); graph.loops.len()];
    for instruction in graph.instructions.iter().filter(|it| it.vectors != VectorUse::None) {
        if let Some(index) = instruction.in_loop.and_then(|it| graph.loop_index(it.header)) {
            loops[index].add(instruction.vectors);
        }
    }
    loops.into_iter().map(|it| it.bits().into()).collect()
}

/// The weight of each event in turn, for each instruction in turn.
fn weights(
    graph: &Graph,
    hits: &[Hit<u64>],
    profile: &Profile,
    rows: &mut BatchBuilder,
) -> Vec<Measures> {
    let events = profile.events.len();
    let mut weights = vec![Measures::default(); graph.instructions.len() * events];
    let mut callers = HashMap::<_, Vec<_>>::default();
    for hit in hits {
        // Not an exact match, because a jump past a prefix lands inside an instruction.
        let index =
            graph.instructions.partition_point(|it| it.address <= hit.position).saturating_sub(1);
        weights[index * events + hit.event].add(hit);
        // A caller's frame is at the end of its call. One at the start was interrupted there.
        let instruction = &graph.instructions[index];
        if !hit.callee.is_zero()
            && (instruction.flow != Flow::Call || instruction.address != hit.position)
        {
            callers.entry(index * events + hit.event).or_default().push(hit);
        }
    }
    for (index, hits) in callers {
        weights[index].call_targets = rows.intern(profile.call_targets.describe(hits).as_deref());
    }
    weights
}

fn legend<'a>(text: &InstructionText, buffer: &'a mut String) -> Option<&'a str> {
    buffer.clear();
    for (index, it) in text.names.iter().enumerate() {
        buffer.extend([if index == 0 { "" } else { "; " }, &it.name, " = ", &it.operand]);
    }
    (!text.names.is_empty()).then_some(buffer)
}
