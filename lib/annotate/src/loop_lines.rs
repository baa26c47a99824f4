//! Tells which source lines each loop was written on.
//!
//! An instruction has a line in every function that it was inlined through. A loop belongs to the
//! innermost of them that holds all of its branches: a helper that the body calls counts as the
//! line of the call, and a loop within a helper has the helper's own lines.

use std::sync::Arc;

use perfpipe_binary::{FrameTable, SourceFrame};
use perfpipe_flow::{Flow, Graph};

/// An instruction of a loop, with the frames that have not been ruled out, innermost first.
#[derive(Clone, Copy)]
struct LoopInstruction<'a> {
    frames: &'a [SourceFrame],
    is_branch: bool,
}

impl<'a> LoopInstruction<'a> {
    /// The call site of the inlined call that holds it, and the function called.
    fn call(&self) -> Option<(&'a SourceFrame, &'a Option<Arc<str>>)> {
        let [callee, caller] = self.frames.last_chunk()?;
        Some((caller, &callee.function))
    }
}

/// `split.c:19-20` for each of the graph's loops. `frames` has those of each instruction.
pub(crate) fn loop_lines(graph: &Graph, frames: &FrameTable) -> Vec<Option<String>> {
    let parents: Vec<_> = graph.loops.iter().map(|it| graph.loop_index(it.parent?)).collect();
    let mut members = vec![Vec::new(); graph.loops.len()];
    for (index, instruction) in graph.instructions.iter().enumerate() {
        let frames = frames.get(index);
        let innermost = instruction.in_loop.filter(|_| !frames.is_empty());
        let innermost = innermost.and_then(|it| graph.loop_index(it.header));
        for index in std::iter::successors(innermost, |&inner| parents[inner]) {
            members[index]
                .push(LoopInstruction { frames, is_branch: instruction.flow == Flow::Branch });
        }
    }
    members.into_iter().map(lines_of).collect()
}

fn lines_of(mut members: Vec<LoopInstruction<'_>>) -> Option<String> {
    // The few instructions that the compiler moved in from around a call are dropped with it.
    while let Some(call) = common_call(&members) {
        members.retain(|member| member.call() == Some(call));
        members.iter_mut().for_each(|it| it.frames = &it.frames[..it.frames.len() - 1]);
    }
    let outermost = members.iter().filter_map(|member| member.frames.last());
    let lines = outermost.filter_map(|frame| Some((frame.file.as_ref()?, frame.line?)));
    // For each file: how many instructions it has, and their first and last line.
    let mut files: Vec<(&Arc<str>, usize, u32, u32)> = Vec::new();
    for (file, line) in lines {
        match files.iter_mut().find(|known| known.0 == file) {
            Some(known) => *known = (file, known.1 + 1, known.2.min(line), known.3.max(line)),
            None => files.push((file, 1, line, line)),
        }
    }
    let (file, _, first, last) = files.into_iter().max_by_key(|file| file.1)?;
    let name = file.rsplit('/').next()?;
    Some(if first == last { format!("{name}:{first}") } else { format!("{name}:{first}-{last}") })
}

/// The inlined call that holds most of the instructions, and every branch.
fn common_call<'a>(
    members: &[LoopInstruction<'a>],
) -> Option<(&'a SourceFrame, &'a Option<Arc<str>>)> {
    let call = members.iter().find(|it| it.is_branch).or(members.last())?.call()?;
    let mut inside = 0;
    for member in members {
        match member.call() == Some(call) {
            true => inside += 1,
            false if member.is_branch => return None,
            false => {}
        }
    }
    (inside * 2 > members.len()).then_some(call)
}
