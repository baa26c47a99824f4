//! Tells which source lines each loop was written on.
//!
//! An instruction has a line in every function that it was inlined through. A loop belongs to the
//! innermost of them that holds all of its branches: a helper that the body calls counts as the
//! line of the call, and a loop within a helper has the helper's own lines.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_binary::{FrameTable, SourceFrame};
use perfpipe_flow::{Flow, Graph};

use crate::source_columns::own_frame;

/// A line with more instructions in a loop than this is not there by accident.
const FEW: usize = 2;

/// An instruction of a loop.
#[derive(Clone, Copy)]
struct Member<'a> {
    /// Innermost first.
    frames: &'a [SourceFrame],
    /// How many of them have not been ruled out.
    kept: usize,
    is_branch: bool,
    /// How many instructions it stands for. Two stand for a whole inner loop.
    weight: usize,
}

impl<'a> Member<'a> {
    /// The call site of the inlined call that holds it, and the function called.
    fn call(&self) -> Option<(&'a SourceFrame, &'a Option<Arc<str>>)> {
        let [callee, caller] = self.frames[..self.kept].last_chunk()?;
        Some((caller, &callee.function))
    }

    fn line(&self) -> Option<(&'a str, u32)> {
        let frame = &self.frames[self.kept - 1];
        Some((frame.file.as_deref()?, frame.line?))
    }
}

/// For each file, the line of every frame of the function's instructions, in order.
type LinesWithCode<'a> = HashMap<&'a str, Vec<u32>>;

/// `split.c:19-20` for each of the graph's loops. `frames` has those of each instruction.
pub(crate) fn loop_lines(graph: &Graph, frames: &FrameTable) -> Vec<Option<String>> {
    let mut members = vec![Vec::new(); graph.loops.len()];
    for (index, instruction) in graph.instructions.iter().enumerate() {
        let (frames, is_branch) = (frames.get(index), instruction.flow == Flow::Branch);
        let innermost = instruction.in_loop.filter(|_| !frames.is_empty());
        if let Some(innermost) = innermost.and_then(|it| graph.loop_index(it.header)) {
            members[innermost].push(Member { frames, kept: frames.len(), is_branch, weight: 1 });
        }
    }
    let (mut texts, mut with_code) = (vec![None; members.len()], LinesWithCode::default());
    let mut inner_first = Vec::from_iter(0..members.len());
    inner_first.sort_by_key(|&index| Reverse(graph.loops[index].depth));
    for index in inner_first {
        let weight: usize = members[index].iter().map(|it| it.weight).sum();
        let mut own = in_one_file(std::mem::take(&mut members[index]));
        let Some((file, _)) = own.first().and_then(Member::line) else { continue };
        let all_lines = with_code.entry(file).or_insert_with(|| {
            let all = (0..graph.instructions.len()).flat_map(|index| frames.get(index));
            let all = all.filter(|it| it.file.as_deref() == Some(file));
            let mut lines: Vec<u32> = all.filter_map(|it| it.line).collect();
            lines.sort_unstable();
            lines
        });
        drop_moved_code(&mut own, all_lines);
        let ends = [own[0], own[own.len() - 1]];
        texts[index] = describe(ends);
        if let Some(parent) = graph.loops[index].parent.and_then(|it| graph.loop_index(it)) {
            let weight = weight.div_ceil(2);
            members[parent].extend(ends.map(|it| Member {
                kept: it.frames.len(),
                is_branch: true,
                weight,
                ..it
            }));
        }
    }
    texts
}

/// The members that are in the loop's own function and file, in the order of their lines.
fn in_one_file(mut members: Vec<Member<'_>>) -> Vec<Member<'_>> {
    // The few instructions that the compiler moved in from around a call are dropped with it.
    while let Some(call) = common_call(&members) {
        members.retain(|member| member.call() == Some(call));
        members.iter_mut().for_each(|it| it.kept -= 1);
    }
    members.retain(|it| it.line().is_some());
    members.sort_by_key(Member::line);
    let files = members.chunk_by(|a, b| a.frames[a.kept - 1].file == b.frames[b.kept - 1].file);
    files
        .max_by_key(|all| all.iter().map(|it| it.weight).sum::<usize>())
        .unwrap_or_default()
        .to_vec()
}

/// The inlined call that holds most of the instructions, and every branch.
fn common_call<'a>(members: &[Member<'a>]) -> Option<(&'a SourceFrame, &'a Option<Arc<str>>)> {
    let call = members.iter().find(|it| it.is_branch).or(members.last())?.call()?;
    let (mut inside, mut outside) = (0, 0);
    for member in members {
        match member.call() == Some(call) {
            true => inside += member.weight,
            false if member.is_branch => return None,
            false => outside += member.weight,
        }
    }
    (inside > outside).then_some(call)
}

/// A loop's lines follow each other. So a line beyond its branches was moved in, if the code of a line
/// between is all elsewhere, and if the line has little of its own code in the loop.
fn drop_moved_code(members: &mut Vec<Member<'_>>, all_lines: &[u32]) {
    let line = |member: &Member<'_>| member.line().map_or(0, |it| it.1);
    let before = |line: u32| all_lines.partition_point(|&it| it < line);
    let lines: Vec<&[Member<'_>]> = members.chunk_by(|a, b| line(a) == line(b)).collect();
    let has_branch = |all: &&[Member<'_>]| all.iter().any(|it| it.is_branch);
    let Some((first, last)) =
        lines.iter().position(has_branch).zip(lines.iter().rposition(has_branch))
    else {
        return;
    };
    let has_gap_after =
        |at: usize| before(line(&lines[at][0]) + 1) < before(line(&lines[at + 1][0]));
    let is_own = |&at: &usize| {
        let (inside, number) = (lines[at].len(), line(&lines[at][0]));
        inside > FEW && 2 * inside > before(number.saturating_add(1)) - before(number)
    };
    let first = (0..first).find(is_own).unwrap_or(first);
    let first = (0..first).rev().take_while(|&at| !has_gap_after(at)).last().unwrap_or(first);
    let last = (last..lines.len()).rfind(is_own).unwrap_or(last);
    let last =
        (last + 1..lines.len()).take_while(|&at| !has_gap_after(at - 1)).last().unwrap_or(last);
    let kept = line(&lines[first][0])..=line(&lines[last][0]);
    members.retain(|member| kept.contains(&line(member)));
}

/// From the members with the first and the last line.
fn describe([first, last]: [Member<'_>; 2]) -> Option<String> {
    let ((file, start), (_, end)) = (first.line()?, last.line()?);
    let name = |file: &str| file.rsplit('/').next().unwrap_or_default().to_owned();
    let lines = match start == end {
        true => format!("{}:{start}", name(file)),
        false => format!("{}:{start}-{end}", name(file)),
    };
    let own = own_frame(&first.frames[first.kept - 1..]);
    Some(match own.and_then(|it| it.file.as_deref().zip(it.line)).filter(|it| it.0 != file) {
        Some((file, line)) => format!("{}:{line} ({lines})", name(file)),
        None => lines,
    })
}
