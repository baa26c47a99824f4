//! Chooses the runs of cold code that one line stands for.

use std::ops::Range;

use foldhash::HashSet;
use perfpipe_table::view::Weight;

use super::figures::Figures;
use super::gutter::{Loops, is_header};
use super::model::Instruction;

/// Fewer cold instructions in a row than this are not worth hiding.
const SHORTEST_FOLD: usize = 12;

/// The long runs of blocks that show no figure. If more than `most` instructions would be left, the
/// coldest of those go too. `weights` has those of each instruction.
pub(super) fn cold_runs(
    code: &[Instruction],
    weights: &[Vec<Weight>],
    (figures, loops): (&Figures, &Loops),
    most: Option<usize>,
) -> Vec<Range<usize>> {
    let is_unsampled = figures.is_blank(&figures.totals);
    let (mut is_shown, mut hot_loops) = (Vec::with_capacity(code.len()), HashSet::<u64>::default());
    for block in code.chunk_by(|a, b| a.block == b.block && a.block.is_some()) {
        let positions = is_shown.len()..is_shown.len() + block.len();
        let is_hot = weights[positions.clone()].iter().any(|it| !figures.is_blank(it));
        hot_loops.extend(loops.nest(&block[0]).iter().filter(|_| is_hot));
        is_shown.resize(positions.end, is_hot || is_unsampled);
    }
    // A hot loop keeps its label and both ends of its bracket.
    for (first, last) in hot_loops.iter().map(|&header| loops.span(header)) {
        (is_shown[first], is_shown[last]) = (true, true);
    }
    for (is_shown, it) in is_shown.iter_mut().zip(code) {
        *is_shown |= is_header(it) && it.in_loop.is_some_and(|it| hot_loops.contains(&it));
    }
    let mut runs = runs_without(&is_shown);
    runs.retain(|run| run.len() >= SHORTEST_FOLD);
    let left = code.len() - runs.iter().map(Range::len).sum::<usize>();
    let Some(most) = most.filter(|&most| left > most) else { return runs };
    let mut hottest_first = Vec::from_iter((0..code.len()).filter(|&it| is_shown[it]));
    hottest_first.sort_by_cached_key(|&it| std::cmp::Reverse(figures.heat(&weights[it]).to_bits()));
    hottest_first.iter().skip(most / 2).for_each(|&it| is_shown[it] = false);
    runs_without(&is_shown)
}

fn runs_without(is_shown: &[bool]) -> Vec<Range<usize>> {
    let mut end = 0;
    let runs = is_shown.chunk_by(|a, b| a == b).filter_map(|run| {
        end += run.len();
        (!run[0]).then_some(end - run.len()..end)
    });
    runs.collect()
}
