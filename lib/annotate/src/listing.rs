//! Writes the rows of functions: each instruction with its source, its loop and its weights.

use std::fmt::Write;

use foldhash::HashMap;
use perfpipe_binary::{DebugReader, Function, SourceFrame};
use perfpipe_flow::{Analyzer, Graph, Syntax, Text};
use perfpipe_table::RecordBatch;
use perfpipe_table::view::Weight;

use crate::loop_lines::loop_lines;
use crate::objects::{Object, Readable};
use crate::profile::Profile;
use crate::program::Surroundings;
use crate::rows::{Line, Rows};
use crate::source::SourceFiles;
use crate::subjects::{Body, Hit, Spot, Subject};
use crate::traces::trace;

/// What one thread needs to list functions.
pub(crate) struct Lister<'a> {
    profile: &'a Profile,
    files: &'a SourceFiles<'a>,
    syntax: Syntax,
    /// By object, since both remember what they have read.
    readers: HashMap<usize, (Analyzer, DebugReader<'a>)>,
}

impl<'a> Lister<'a> {
    pub fn new(profile: &'a Profile, files: &'a SourceFiles<'a>, syntax: Syntax) -> Self {
        Self { profile, files, syntax, readers: HashMap::default() }
    }

    pub fn list(&mut self, subjects: &[Subject]) -> RecordBatch {
        let mut rows = Rows::new(self.profile);
        for subject in subjects {
            let object = &self.profile.objects[subject.object];
            let shared = Line {
                dso: rows.word(object.dso.as_deref()),
                build_id: rows.word(object.build_id.as_deref()),
                sym: rows.word(subject.name().map(|name| &**name)),
                ..Line::default()
            };
            match &subject.body {
                Body::Code { function, hits } => {
                    self.list_code(subject.object, function, hits, shared, &mut rows);
                }
                Body::Unread { fault, hits, .. } => {
                    let code_fault = rows.word(&*fault.to_string());
                    self.list_unread(object, hits, Line { code_fault, ..shared }, &mut rows);
                }
            }
        }
        rows.finish()
    }

    fn list_unread(&self, object: &Object, hits: &[Hit<Spot>], shared: Line, rows: &mut Rows) {
        let mut source = self.files.reader(object);
        for hits in hits.chunk_by(|a, b| a.place == b.place) {
            let Spot { sym_offset, address, ref func, ref file, line } = hits[0].place;
            let text = source.line(file.as_ref(), line);
            let (func, file) = (rows.word(func.as_deref()), rows.word(file.as_deref()));
            let source = rows.word(text.as_deref());
            rows.push(Line { address, sym_offset, func, file, line, source, ..shared }, |event| {
                (hits.iter().filter(|hit| hit.event == event).map(|hit| hit.weight).sum(), None)
            });
        }
    }

    fn list_code(
        &mut self,
        index: usize,
        function: &Function,
        hits: &[Hit<u64>],
        shared: Line,
        rows: &mut Rows,
    ) {
        let (object, events) = (&self.profile.objects[index], self.profile.events.len());
        let Ok(Readable { code, architecture }) = &object.readable else { return };
        let new = || (Analyzer::new(*architecture, self.syntax), code.debug_reader());
        let (analyzer, sources) = self.readers.entry(index).or_insert_with(new);
        let program = Surroundings { code, function, variables: sources.variables(function) };
        let ranges = perfpipe_flow::Function { entry: function.entry(), ranges: &function.parts };
        let graph = analyzer.analyze(&ranges, &program);

        let frames = graph.instructions.iter().map(|it| sources.frames(function, it.address));
        let frames: Vec<Vec<SourceFrame>> = frames.collect();
        let loop_lines = loop_lines(&graph, &frames);
        let loop_lines: Vec<_> = loop_lines.iter().map(|it| rows.word(it.as_deref())).collect();
        let weights = weights(&graph, hits, events);
        let runs = self.profile.runs.iter().map(|runs| &runs[index]);
        let traces = runs.flat_map(|runs| (0..events).map(|event| trace(&graph, runs, event)));
        let traces: Vec<_> = traces.collect();

        let (mut source, mut text) = (self.files.reader(object), Text::default());
        let (mut line, mut last_frame) = (Line { func: shared.sym, ..shared }, None);
        for index in listing_order(&graph, function) {
            let (instruction, frame) = (&graph.instructions[index], frames[index].first());
            if frame != std::mem::replace(&mut last_frame, frame) {
                let func = frame.and_then(|frame| frame.function.as_deref());
                let file = frame.and_then(|frame| frame.file.as_ref());
                line.func = func.map_or(shared.sym, |func| rows.word(func));
                line.file = rows.word(file.map(|file| &**file));
                line.line = frame.and_then(|frame| frame.line?.try_into().ok());
                line.source = rows.word(source.line(file, line.line).as_deref());
            }
            analyzer.spell(&graph, instruction, &program, &mut text);
            let (address, in_loop) = (instruction.address, instruction.in_loop);
            let has_label =
                instruction.is_jump_target || in_loop.is_some_and(|it| it.header == address);
            let label = has_label.then(|| graph.label(address)).flatten().map(|it| it.to_string());
            let loop_index = in_loop.and_then(|it| graph.loop_index(it.header));
            let line = Line {
                address: Some(address),
                sym_offset: function.offset_of(address),
                raw: rows.word(&*text.raw),
                text: rows.word(&*text.simple),
                label: rows.word(label.as_deref()),
                flow: rows.word(instruction.flow.name()),
                target: instruction.target,
                target_sym: rows.word(instruction.target_symbol.as_deref()),
                block: function.offset_of(instruction.block),
                header: in_loop.and_then(|it| function.offset_of(it.header)),
                loop_parent: in_loop.and_then(|it| function.offset_of(it.parent?)),
                loop_depth: Some(in_loop.map_or(0, |it| it.depth as i32)),
                loop_lines: loop_index.map(|index| loop_lines[index]).unwrap_or_default(),
                legend: rows.word(legend(&text).as_deref()),
                ..line
            };
            rows.push(line, |event| {
                (weights[index * events + event], traces.get(event).map(|it| it[index]))
            });
        }
    }
}

/// The graph is in address order, in which cold parts mostly come before the entry.
fn listing_order(graph: &Graph, function: &Function) -> impl Iterator<Item = usize> {
    let first_from = |address| graph.instructions.partition_point(|it| it.address < address);
    function.parts.iter().flat_map(move |part| first_from(part.start)..first_from(part.end))
}

/// The weight of each event in turn, for each instruction in turn.
fn weights(graph: &Graph, hits: &[Hit<u64>], events: usize) -> Vec<Weight> {
    let mut weights = vec![Weight::default(); graph.instructions.len() * events];
    for hit in hits {
        // Not an exact match, because a jump past a prefix lands inside an instruction.
        let after = graph.instructions.partition_point(|it| it.address <= hit.place);
        weights[after.saturating_sub(1) * events + hit.event] += hit.weight;
    }
    weights
}

fn legend(text: &Text) -> Option<String> {
    let (first, others) = text.names.split_first()?;
    let mut legend = [&first.name, " = ", &first.operand].concat();
    others.iter().for_each(|it| _ = write!(legend, "; {} = {}", it.name, it.operand));
    Some(legend)
}
