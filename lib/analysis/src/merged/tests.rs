//! Holds every view of the index to what the stages that sum rows give.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_calltree::{PrunedNode, PrunedTree, from_lists, take_rows};
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::{RecordBatch, Values, batch_of, named_columns, numbers_of, with_columns};

use super::*;
use crate::{Aggregation, Folding, FrameKey, Histogram, KeyedCalls, Label, Order, StackCollapser};

const ROWS: u32 = 400;

fn text<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    let mut strings = Strings::default();
    let ids: Vec<u32> = values.map(|it| strings.intern_optional(it)).collect();
    strings.column(ids)
}

/// Three threads with recursive, truncated, inlined and missing stacks.
fn samples() -> RecordBatch {
    let names = |names: [&'static str; 5]| text(names.into_iter().map(Some));
    let frames = batch_of(
        5,
        [
            (DSO, names(["app", "app", "app", "lib", "[kernel.kallsyms]"])),
            (SYM, names(["main", "f", "f", "g", "g"])),
            (FUNC, names(["main", "f", "inner", "g", "g"])),
            (INLINED, Arc::new(BooleanArray::from(vec![false, false, true, false, false]))),
        ],
    );
    let (mut stacks, mut leaves) = (ListsBuilder::default(), Vec::new());
    for row in 0..ROWS {
        let hash = row.wrapping_mul(0x9e37_79b9) >> 8;
        let stack: Vec<u32> = (0..row % 7).map(|depth| hash / 5u32.pow(depth) % 5).collect();
        stacks.push(&stack);
        // Some rows have other keys than the leaves of their stacks.
        leaves.push(stack.first().filter(|_| row % 13 > 0).map_or(row % 5, |leaf| *leaf));
    }
    let rows = Vec::from_iter(0..i64::from(ROWS));
    let is_truncated = rows.iter().map(|row| Some(row % 11 == 0 && row % 7 > 0));
    let columns: [(&str, ArrayRef); 5] = [
        (EVENT, text(rows.iter().map(|_| Some("cycles")))),
        (COMM, text(rows.iter().map(|row| [Some("a"), Some("b"), None][*row as usize % 3]))),
        (PERIOD, numbers_of::<Int64Type, _>(&rows, |row| Some(1 + row * row))),
        (STACK, stacks.finish(frames.clone())),
        (STACK_TRUNCATED, Arc::new(BooleanArray::from_iter(is_truncated))),
    ];
    from_lists(&with_columns(&take_rows(&frames, &leaves), columns))
}

/// The rows whose leaves are in the object, or all, and the same selection from two batches.
fn select(dso: Option<&str>) -> (RecordBatch, Arc<StackSelection>) {
    let (all, mut merger) = (samples(), StackMerger::new(FrameKey::Function).unwrap());
    [all.slice(0, 150), all.slice(150, 250)].iter().for_each(|it| merger.add(it).unwrap());
    let index = Arc::new(merger.index().unwrap());
    let mask = |table: &RecordBatch| -> Vec<bool> {
        let dsos = perfpipe_table::view::Text::new(table, DSO);
        (0..table.num_rows()).map(|row| dso.is_none() || dsos.get(row) == dso).collect()
    };
    let rows = Vec::from_iter((0..).zip(mask(&all)).filter(|it| it.1).map(|it| it.0));
    let selection = StackSelection::new(index.clone(), &[true; 3], &mask(&index.locations));
    (take_rows(&all, &rows), Arc::new(selection))
}

fn cells(table: &RecordBatch, names: &[&str]) -> Vec<String> {
    let columns = Vec::from_iter(names.iter().map(|&it| Values::new(it, &table[it]).unwrap()));
    let row = |row| format!("{:?}", Vec::from_iter(columns.iter().map(|it| it.get(row))));
    (0..table.num_rows()).map(row).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// A line for each node, with its path and its weight.
fn paths(tree: &PrunedTree, labels: &[Label]) -> Vec<String> {
    let (mut lines, mut pending) = (Vec::new(), vec![(String::new(), tree.root())]);
    while let Some((path, node)) = pending.pop() {
        lines.push(format!("{path} {:?}", node.total));
        let onward = |child: &PrunedNode| format!("{path};{:?}", labels[child.label as usize]);
        pending.extend(tree.children(node).iter().map(|child| (onward(child), child)));
    }
    sorted(lines)
}

#[test]
fn lines_and_their_trees_are_those_of_the_rows() {
    let key_sets: [&[&str]; 4] = [&[COMM, DSO, SYM], &[FUNC], &[SYM], &[COMM]];
    for (dso, names) in
        [None, Some("app")].into_iter().flat_map(|it| key_sets.map(|keys| (it, keys)))
    {
        let ((rows, selection), keys) =
            (select(dso), Vec::from_iter(names.iter().map(|it| it.to_string())));
        for children in [false, true] {
            let lines = KeyedLines::new(selection.clone(), &keys, children).unwrap();
            let table = &lines.report.table;
            let columns = Vec::from_iter(named_columns(table).map(|it| it.0));
            let aggregation =
                Aggregation { keys: keys.clone(), children, ..Aggregation::default() };
            let (mut histogram, mut expected) = (Histogram::new(&aggregation).unwrap(), Vec::new());
            histogram.add(&rows).unwrap();
            histogram
                .finish(|it| {
                    expected.extend(cells(&it, &columns));
                    Ok(())
                })
                .unwrap();
            assert_eq!(sorted(cells(table, &columns)), sorted(expected), "{keys:?}");

            let mut calls = KeyedCalls::new(&keys, FrameKey::Function, children).unwrap();
            calls.add(&rows).unwrap();
            let groups = cells(&calls.groups(), names);
            for (row, line) in cells(table, names).iter().enumerate() {
                let group = groups.iter().position(|it| it == line).unwrap();
                for order in [Order::Callee].into_iter().chain(children.then_some(Order::Caller)) {
                    let ours = paths(
                        &line_tree(&lines, row, order, children, 1.0),
                        &selection.index.labels,
                    );
                    assert_eq!(
                        ours,
                        paths(&calls.tree(group, order, 1.0), calls.graph().labels()),
                        "{line} {order:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn flame_graphs_are_those_of_the_rows() {
    for (dso, order) in [(None, Order::Caller), (None, Order::Callee), (Some("lib"), Order::Caller)]
    {
        let ((rows, selection), reverse) = (select(dso), order == Order::Callee);
        let folding =
            Folding { keys: vec![COMM.into()], skips_nulls: true, reverse, ..Folding::default() };
        let mut collapser = StackCollapser::new(folding).unwrap();
        collapser.add(&rows).unwrap();
        let (tree, labels, _) = collapser.tree_so_far(0.5).unwrap();
        assert_eq!(
            paths(&flame_tree(&selection, order, 0.5), &selection.index.labels),
            paths(&tree, labels)
        );
        let matches = |label: &Label| ["inner", "a"].contains(&label.name.as_str());
        assert_eq!(period_with(&selection, matches), collapser.period_with(matches));
    }
}
