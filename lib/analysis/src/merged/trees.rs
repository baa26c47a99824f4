//! The callers or the callees of one line.

use perfpipe_calltree::{Cursor, NodeId, PrunedTree};
use perfpipe_table::intern::NONE;

use super::lines::{KeyedLines, Line};
use super::walk::Walker;
use crate::calls::keyed::credits_inlined;
use crate::calls::labels::CodeKind;
use crate::calls::order::Order;
use crate::keys::is_of_samples;

/// The tree of a row of the report's table, with the branches that have at least this percentage of
/// it. With `inclusive` it has every sample that passes through the line, and otherwise only the
/// line's own. Callees, which [`Order::Caller`] gives, are always inclusive.
pub fn line_tree(
    lines: &KeyedLines,
    row: usize,
    order: Order,
    inclusive: bool,
    least: f64,
) -> PrunedTree {
    let (selection, index) = (&*lines.selection, &*lines.selection.index);
    let Line { context, site, .. } = lines.lines[row];
    let walker = Walker::new(selection, |frame| frame.tree_label);
    // Without a key of frames, the root of truncated stacks belongs to the line too.
    let has_all = lines.report.keys.iter().all(|key| is_of_samples(key));
    let is_member: Vec<bool> = lines.sites.iter().map(|&it| has_all || it == site).collect();
    let threads = lines.contexts[context as usize].iter().copied();

    let mut first: Vec<Cursor> = Vec::new();
    if !inclusive && order == Order::Callee {
        let leaves = threads.flat_map(|thread| selection.leaves(thread));
        let own = leaves.filter(|leaf| is_member[index.node(leaf.node).frame as usize]);
        first.extend(own.filter_map(|leaf| walker.cursor(leaf.node, leaf.weight)));
    } else {
        // The line's nodes around the one at hand: where each ends, and its index in `first`.
        let mut open: Vec<(NodeId, usize)> = Vec::new();
        for node in threads.flat_map(|thread| thread..index.node(thread).end) {
            if !is_member[index.node(node).frame as usize] {
                continue;
            }
            let Some(cursor) = walker.cursor(node, selection.weight(node)) else { continue };
            while open.pop_if(|(end, _)| *end <= node).is_some() {}
            // Callees start at a sample's outermost node of the line, and callers at its innermost.
            match (open.last(), order) {
                (Some(_), Order::Caller) => continue,
                (Some(&(_, outer)), Order::Callee) => {
                    first[outer].weight = first[outer].weight - cursor.weight
                }
                (None, _) => {}
            }
            open.push((index.node(node).end, first.len()));
            first.push(cursor);
        }
        first.retain(|cursor| !cursor.weight.is_zero());
    }

    // The callers of a real function start at that, past what was inlined into it.
    if order == Order::Callee && !credits_inlined(&lines.report.keys) {
        for cursor in &mut first {
            while index.labels[cursor.label as usize].code == CodeKind::Inlined
                && let node = index.node(cursor.node).parent
                && walker.label(node) != NONE
            {
                (cursor.node, cursor.label) = (node, walker.label(node));
            }
        }
    }
    walker.grow(first, order, least)
}
