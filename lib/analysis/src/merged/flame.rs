//! The flame graph of the selected stacks, under the names of their threads.

use perfpipe_calltree::{PrunedTree, ROOT};
use perfpipe_table::intern::NONE;

use super::selection::StackSelection;
use super::walk::Walker;
use crate::calls::labels::Label;
use crate::calls::order::Order;

/// The frames that have at least this percentage of the period. [`Order::Callee`] starts at the leaves.
pub fn flame_tree(selection: &StackSelection, order: Order, least: f64) -> PrunedTree {
    let (walker, mut first) = (Walker::new(selection, |frame| frame.flame_label), Vec::new());
    if order == Order::Callee {
        first.extend(selection.leaves(ROOT).filter_map(|it| walker.cursor(it.node, it.weight)));
        return walker.grow(first, order, least);
    }
    for &(thread, _) in &selection.threads {
        match walker.label(thread) {
            NONE => walker.add_children(thread, &mut first),
            _ => first.extend(walker.cursor(thread, selection.weight(thread))),
        }
    }
    walker.grow(first, order, least)
}

/// The period of the stacks that have a matching frame, however thin.
pub fn period_with(selection: &StackSelection, matches: impl Fn(&Label) -> bool) -> i64 {
    let index = &*selection.index;
    // Each label is tried once, and only if a flame graph can have it.
    let mut known = vec![None; index.labels.len()];
    let mut is_match = |label: u32| {
        label != NONE
            && *known[label as usize].get_or_insert_with(|| matches(&index.labels[label as usize]))
    };
    let is_match: Vec<bool> =
        index.frames.iter().map(|frame| is_match(frame.flame_label)).collect();
    let mut period = 0;
    for &(mut node, _) in &selection.threads {
        let end = index.node(node).end;
        while node < end {
            if is_match[index.node(node).frame as usize] {
                period += selection.weight(node).period;
                node = index.node(node).end;
            } else {
                node += 1;
            }
        }
    }
    period
}
