//! Counts how often instructions ran and jumps were taken, from branch records.
//!
//! Between the target of one taken branch and the source of the next, code ran straight through.

use foldhash::HashMap;
use perfpipe_flow::{Flow, Graph, Loop};

/// A range of one object's code that ran without a taken branch, and ended in one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FallThrough {
    pub first: u64,
    pub last: u64,
    /// Where it went from there, if that is in the same object.
    pub next: Option<u64>,
    pub event: usize,
    pub count: i64,
}

/// What the branch records say about one instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct BranchCounts {
    pub executed: i64,
    pub taken: Option<i64>,
    pub loop_trips: Option<f64>,
}

/// The counts of one event for each instruction. `fall_throughs` are the object's, in order.
pub(crate) fn count_branches(
    graph: &Graph,
    fall_throughs: &[FallThrough],
    event: usize,
) -> Vec<BranchCounts> {
    let code = &graph.instructions;
    let jumps = |flow| !matches!(flow, Flow::Next | Flow::Stop);
    let zero_counts =
        |flow| BranchCounts { taken: jumps(flow).then_some(0), ..BranchCounts::default() };
    let mut branch_counts: Vec<BranchCounts> = code.iter().map(|it| zero_counts(it.flow)).collect();
    let Some((lowest, highest)) = code.first().zip(code.last()) else { return branch_counts };
    let fall_throughs =
        &fall_throughs[fall_throughs.partition_point(|range| range.first < lowest.address)..];
    let mut exits = HashMap::<u64, i64>::default();
    let mut step = |from: usize, to: Option<usize>, count: i64| {
        let stays = |it: &Loop| to.is_some_and(|to| loops(graph, to).any(|other| other == *it));
        for left in loops(graph, from).take_while(|it| !stays(it)) {
            let exits = exits.entry(left.header).or_default();
            *exits = exits.saturating_add(count);
        }
    };
    for range in fall_throughs.iter().take_while(|range| range.first <= highest.address) {
        let span = graph.index_of(range.first).zip(graph.index_of(range.last));
        let Some((first, last)) = span.filter(|it| it.0 <= it.1 && range.event == event) else {
            continue;
        };
        // An interrupt, or a record that was lost or filtered out, can give a range that never ran.
        let falls_through = code[first..=last].windows(2).all(|pair| {
            matches!(pair[0].flow, Flow::Next | Flow::Branch)
                && pair[0].address + u64::from(pair[0].length) == pair[1].address
        });
        if !falls_through || !jumps(code[last].flow) {
            continue;
        }
        for counts in &mut branch_counts[first..=last] {
            counts.executed = counts.executed.saturating_add(range.count);
        }
        branch_counts[last].taken =
            branch_counts[last].taken.map(|it| it.saturating_add(range.count));
        (first..last).for_each(|index| step(index, Some(index + 1), range.count));
        if code[last].flow != Flow::Call {
            step(last, range.next.and_then(|next| graph.index_of(next)), range.count);
        }
    }
    for (index, instruction) in code.iter().enumerate() {
        let trips = |it: Loop| {
            let exits = exits.get(&it.header).filter(|&&exits| exits > 0)?;
            Some(branch_counts[graph.index_of(it.header)?].executed as f64 / *exits as f64)
        };
        branch_counts[index].loop_trips = instruction.in_loop.and_then(trips);
    }
    branch_counts
}

/// The loops around an instruction, innermost first.
fn loops(graph: &Graph, index: usize) -> impl Iterator<Item = Loop> {
    let parent = |it: &Loop| Some(graph.loops[graph.loop_index(it.parent?)?]);
    std::iter::successors(graph.instructions[index].in_loop, parent)
}
