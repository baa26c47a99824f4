//! Random graphs against a naive cycle finder, random bytes, and graphs too large for a slow
//! method.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use perfpipe_flow::{Analyzer, FunctionRanges, Graph, Reach, Syntax};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{Image, aarch64, depths, format_all, x86_32, x86_64};

const START: u64 = 0x40_0000;
/// Every node is one instruction of this length, made up with prefixes that do nothing.
const SIZE: usize = 7;

#[derive(Clone, Debug)]
enum Node {
    Next,
    Return,
    Jump(usize),
    Branch(usize),
    Table(Vec<usize>),
}

fn assemble(nodes: &[Node]) -> Graph {
    let address = |index: usize| START + (index * SIZE) as u64;
    let (mut bytes, mut tables) = (Vec::new(), Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        let distance = |to: usize| address(to).wrapping_sub(address(index + 1)) as u32;
        let (opcode, operand) = match node {
            Node::Next => ([0x48, 0xc7, 0xc1], 0),
            Node::Return => ([0x2e; 3], u32::from_le_bytes([0x2e, 0x2e, 0x2e, 0xc3])),
            Node::Jump(to) => ([0x2e, 0x2e, 0xe9], distance(*to)),
            Node::Branch(to) => ([0x2e, 0x0f, 0x85], distance(*to)),
            Node::Table(targets) => {
                let table = address(nodes.len()) + tables.len() as u64;
                tables.extend(targets.iter().flat_map(|&to| address(to).to_le_bytes()));
                ([0xff, 0x24, 0xc5], table as u32)
            }
        };
        bytes.extend(opcode.into_iter().chain(operand.to_le_bytes()));
    }
    bytes.extend(tables);
    Image { start: START, bytes }.graph(nodes.len() * SIZE)
}

fn successors(nodes: &[Node], index: usize) -> Vec<usize> {
    match &nodes[index] {
        Node::Next => vec![index + 1],
        Node::Return => vec![],
        Node::Jump(to) => vec![*to],
        Node::Branch(to) => vec![index + 1, *to],
        Node::Table(targets) => targets.clone(),
    }
}

/// The nodes that a path of one edge or more leads to, without leaving `within`.
fn reachable(nodes: &[Node], within: &BTreeSet<usize>, from: usize) -> BTreeSet<usize> {
    let (mut found, mut pending) = (BTreeSet::new(), successors(nodes, from));
    while let Some(node) = pending.pop() {
        if within.contains(&node) && found.insert(node) {
            pending.extend(successors(nodes, node));
        }
    }
    found
}

/// The largest sets in which each node leads to every node.
fn cycles(nodes: &[Node], within: &BTreeSet<usize>) -> BTreeSet<BTreeSet<usize>> {
    let reach: Vec<_> = (0..nodes.len()).map(|node| reachable(nodes, within, node)).collect();
    let cycle_of = |a: usize| reach[a].iter().copied().filter(|&b| reach[b].contains(&a)).collect();
    within.iter().filter(|&&a| reach[a].contains(&a)).map(|&a| cycle_of(a)).collect()
}

/// Each cycle must be one loop, and what stays cyclic without its header must be its inner loops.
/// Returns the number of loops, and sets each node's header and depth.
fn nest(
    nodes: &[Node],
    graph: &Graph,
    within: &BTreeSet<usize>,
    (parent, depth): (Option<u64>, u32),
    expected: &mut [Option<(u64, u32)>],
) -> usize {
    let mut count = 0;
    for mut cycle in cycles(nodes, within) {
        let index = |address| graph.index_of(address).unwrap();
        let found: Vec<_> = graph
            .loops
            .iter()
            .filter(|l| l.parent == parent && cycle.contains(&index(l.header)))
            .collect();
        assert_eq!(found.len(), 1, "{cycle:?}");
        let (header, first) = (found[0].header, index(found[0].header));
        let mut outside = (0..nodes.len()).filter(|node| !cycle.contains(node));
        let is_entry = first == 0 || outside.any(|node| successors(nodes, node).contains(&first));
        assert!(is_entry || graph.instructions[first].reach != Reach::Reached);
        for &node in &cycle {
            expected[node] = Some((header, depth));
        }
        cycle.remove(&first);
        count += 1 + nest(nodes, graph, &cycle, (Some(header), depth + 1), expected);
    }
    count
}

fn graphs(tables: u32) -> impl Strategy<Value = Vec<Node>> {
    (1..40usize).prop_flat_map(move |count| {
        let node = prop_oneof![
            2 => Just(Node::Next),
            1 => Just(Node::Return),
            2 => (0..count).prop_map(Node::Jump),
            8 => (0..count).prop_map(Node::Branch),
            tables => vec(0..count, 1..4).prop_map(Node::Table),
        ];
        vec(node, count)
    })
}

/// Mostly the pieces that jump tables are made of, so that random bytes get far into the analysis.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &[&[u8]] = &[
        &[0xff, 0xe0],
        &[0xff, 0x24, 0xc2],
        &[0x48, 0x8d, 0x15, 8, 0, 0, 0],
        &[0x48, 0x63, 0x04, 0x82],
        &[0x48, 0x01, 0xd0],
        &[0x83, 0xf8, 0x7f, 0x77, 3],
        &[0xe8, 1, 0, 0, 0],
        &[0xeb, 0xff],
        &[0x75, 0xf0],
        &[0xf0],
        &[0x9b],
        &[0x66; 7],
        &[0; 4],
    ];
    let piece =
        prop_oneof![vec(any::<u8>(), 1..6), proptest::sample::select(PIECES).prop_map(Vec::from)];
    vec(piece, 0..60).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(0x100b),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn loops_and_their_nesting_match_a_naive_finder(nodes in graphs(0)) {
        let graph = assemble(&nodes);
        let mut expected = vec![None; nodes.len()];
        let count = nest(&nodes, &graph, &(0..nodes.len()).collect(), (None, 1), &mut expected);
        let found = graph.instructions.iter().map(|i| i.in_loop.map(|l| (l.header, l.depth)));
        prop_assert_eq!(found.collect::<Vec<_>>(), expected);
        prop_assert_eq!(graph.loops.len(), count);
    }

    #[test]
    fn cycles_through_tables_match_a_naive_finder(nodes in graphs(3)) {
        let (graph, all) = (assemble(&nodes), (0..nodes.len()).collect());
        let runs = reachable(&nodes, &all, 0);
        for (node, instruction) in graph.instructions.iter().enumerate() {
            let is_on_cycle = reachable(&nodes, &all, node).contains(&node);
            prop_assert_eq!(instruction.in_loop.is_some(), is_on_cycle);
            prop_assert_eq!(instruction.reach == Reach::Reached, node == 0 || runs.contains(&node));
        }
        prop_assert!(graph.loops.is_sorted_by(|a, b| a.header < b.header));
    }

    #[test]
    fn any_bytes_are_covered_once_and_can_be_formatted(
        bytes in noise(),
        start in proptest::sample::select(&[0, START, 0xffff_ffc0, u64::MAX - 100][..]),
        offsets in vec((0..300u64, 0..300u64), 0..4),
        entry in 0..40u64,
        machine in proptest::sample::select(vec![x86_64(), x86_32(), aarch64()]),
        syntax in proptest::sample::select(&[Syntax::Att, Syntax::Intel][..]),
    ) {
        let at = |offset| start.saturating_add(offset);
        let ranges: Vec<_> = offsets.iter().map(|&(from, to)| at(from)..at(to)).collect();
        let readable = start..at(bytes.len() as u64);
        let image = Image { start, bytes };
        let mut analyzer = Analyzer::new(machine, syntax);
        let graph = analyzer.analyze(&FunctionRanges { entry: at(entry), ranges: &ranges }, &image);

        let covered = graph.instructions.iter().flat_map(|i| i.address..i.address + u64::from(i.length));
        let wanted = readable.filter(|address| ranges.iter().any(|range| range.contains(address)));
        prop_assert!(covered.eq(wanted));
        for text in format_all(&mut analyzer, &graph, &image) {
            prop_assert!(!text.raw.is_empty() && !text.simple.is_empty());
        }
    }
}

/// A quadratic method needs minutes for these, and a recursive one overflows a thread's stack.
#[test]
fn huge_functions_take_near_linear_time() {
    const HALF: usize = 150_000;
    let start = Instant::now();
    let closers = || (0..HALF).rev().map(Node::Branch);

    let nested: Vec<_> = (0..HALF).map(|_| Node::Next).chain(closers()).collect();
    assert_eq!(depths(&assemble(&nested)).into_iter().max(), Some(HALF as u32));

    // Each header also jumps into the innermost loop, which gives every loop many entries.
    let entered: Vec<_> = (0..HALF).map(|_| Node::Branch(HALF)).chain(closers()).collect();
    assert_eq!(assemble(&entered).loops.len(), HALF);

    // Each table is only found by way of the one before it.
    let chained: Vec<_> =
        (0..HALF).map(|node| Node::Table(vec![(node + HALF - 1) % HALF])).collect();
    assert_eq!(depths(&assemble(&chained)), vec![1; HALF]);
    assert!(start.elapsed() < Duration::from_secs(20));
}
