//! Prints the call chains of a row, as a tree or as a list.

use perfpipe_analysis::{CallGraph, Order, Section};
use perfpipe_calltree::{PrunedNode, PrunedTree, Threshold};
use perfpipe_table::view::Weight;

use crate::frame_names::{FrameNames, TreeNames};
use crate::graph_spec::{Shape, Shown};
use crate::look::{elide, push_spaces, push_styled};
use crate::numbers::push_percent;
use crate::options::TextOptions;

/// The percentage under which branches are left out.
pub const DEFAULT_THRESHOLD: f64 = 0.5;
const MARGIN: &str = "            ";

/// However deep a frame is, this much of its name shows.
const SHORTEST_NAME: usize = 24;

/// The trees of one section.
pub(crate) struct Trees<'a> {
    pub calls: &'a CallGraph,
    pub names: &'a FrameNames<'a>,
    pub section: &'a Section,
    pub options: &'a TextOptions,
}

/// One tree that is being written.
struct Drawing<'a> {
    trees: &'a Trees<'a>,
    tree: &'a PrunedTree,
    names: TreeNames<'a>,
    limit: usize,
}

/// A branch that waits to be printed. Without a node, it stands for those that were left out.
struct Branch<'a> {
    node: Option<&'a PrunedNode>,
    weight: Weight,
    percent: f64,
    /// The length of the margin before it.
    indent: usize,
    is_last: bool,
}

impl Trees<'_> {
    pub fn push(&self, out: &mut String, row: usize, total: Weight) {
        let spec = &self.options.graph;
        let percent = spec.threshold.or(self.options.percent_limit).unwrap_or(DEFAULT_THRESHOLD);
        let least = (self.section.total * percent / 100.0) as i64;
        let threshold = match spec.shape {
            Shape::None => return,
            Shape::Fractal => Threshold::OfSiblings(percent),
            _ if total.period < least => return,
            _ => Threshold::Period(least),
        };
        let usual = if self.calls.is_inclusive() { Order::Caller } else { Order::Callee };
        let tree = self.calls.tree(row, total, spec.order.unwrap_or(usual), threshold);
        if tree.nodes().is_empty() {
            return;
        }
        let limit = spec.print_limit.unwrap_or(usize::MAX);
        let names = self.names.in_tree(&tree);
        let drawing = Drawing { trees: self, names, tree: &tree, limit };
        match spec.shape {
            Shape::Flat | Shape::Folded => drawing.push_chains(out, least),
            _ => drawing.push_tree(out),
        }
    }

    /// Appends the values that the options ask for, and gives their width.
    fn push_values(&self, out: &mut String, weight: Weight, percent: f64) -> usize {
        let (start, asked) = (out.len(), self.options.graph.values.as_slice());
        for (index, shown) in
            if asked.is_empty() { &[Shown::Percent] } else { asked }.iter().enumerate()
        {
            out.extend((index > 0).then_some(' '));
            match shown {
                Shown::Percent => push_percent(out, percent),
                Shown::Period => out.push_str(&weight.period.to_string()),
                Shown::Count => out.push_str(&weight.count.to_string()),
            }
        }
        let (width, style) = (out.len() - start, self.options.look.heat(percent));
        if !style.is_plain() {
            let values = out.split_off(start);
            push_styled(out, &values, style);
        }
        width
    }
}

impl<'a> Drawing<'a> {
    /// Ends a line with the node's name, which starts in this column.
    fn push_name(&self, out: &mut String, node: &PrunedNode, column: usize) {
        let name = self.names.get(node.label);
        match self.trees.options.look.width {
            Some(width) => {
                out.push_str(&elide(name, width.saturating_sub(column).max(SHORTEST_NAME)))
            }
            None => out.push_str(name),
        }
        out.push('\n');
    }

    /// The node and those after it, for as long as the chains neither branch nor end.
    fn run(&self, first: &'a PrunedNode) -> impl Iterator<Item = &'a PrunedNode> + use<'a> {
        let tree = self.tree;
        std::iter::successors(Some(first), move |node| match tree.children(node) {
            [only] if only.total == node.total => Some(only),
            _ => None,
        })
    }

    fn push_tree(&self, out: &mut String) {
        let mut margin = MARGIN.to_owned();
        let trunk: Vec<&PrunedNode> = self.run(self.tree.root()).collect();
        let (top, frames) = (trunk[trunk.len() - 1], &trunk[1..]);
        if !frames.is_empty() {
            out.extend([MARGIN, "|\n"]);
            for (index, node) in frames.iter().take(self.limit).enumerate() {
                out.extend([MARGIN, if index == 0 { "---" } else { "   " }]);
                self.push_name(out, node, margin.len() + 3);
            }
            margin.push_str("   ");
            if frames.len() > self.limit {
                out.push_str(&format!("{margin}[{} more]\n", frames.len() - self.limit));
            }
        }

        let mut pending = Vec::new();
        self.add_branches(&mut pending, top, margin.len());
        while let Some(Branch { node, weight, percent, indent, is_last }) = pending.pop() {
            margin.truncate(indent);
            let stem = if is_last { " " } else { "|" };
            out.extend([&margin, "|\n", &margin, stem, "--"]);
            let width = self.trees.push_values(out, weight, percent);
            out.push_str("-- ");
            margin.push_str(stem);
            push_spaces(&mut margin, width + "---- ".len());
            let Some(first) = node else {
                out.push_str("[...]\n");
                continue;
            };
            let mut last = first;
            for (index, node) in self.run(first).enumerate() {
                if index > 0 {
                    out.push_str(&margin);
                }
                self.push_name(out, node, margin.len());
                last = node;
            }
            self.add_branches(&mut pending, last, margin.len());
        }
        out.push('\n');
    }

    /// Adds the branches of a node, last first.
    fn add_branches(&self, pending: &mut Vec<Branch<'a>>, parent: &'a PrunedNode, indent: usize) {
        let is_fractal = self.trees.options.graph.shape == Shape::Fractal;
        let is_root = std::ptr::eq(parent, self.tree.root());
        let siblings = if is_root { parent.total } else { parent.onward };
        let branch = |node, weight: Weight| {
            let percent = match is_fractal {
                true => 100.0 * weight.period as f64 / siblings.period.max(1) as f64,
                false => self.trees.section.percent(weight.period),
            };
            Branch { node, weight, percent, indent, is_last: false }
        };
        let (children, first) = (self.tree.children(parent), pending.len());
        let kept = &children[..children.len().min(self.limit)];
        let rest = siblings - kept.iter().map(|node| node.total).sum();
        if is_fractal && !kept.is_empty() && rest.period > 0 {
            pending.push(branch(None, rest));
        }
        pending.extend(kept.iter().rev().map(|node| branch(Some(node), node.total)));
        if let Some(last) = pending.get_mut(first) {
            last.is_last = true;
        }
    }

    /// Each complete chain that has at least the period `least`, heaviest first.
    fn push_chains(&self, out: &mut String, least: i64) {
        let nodes = self.tree.nodes();
        let mut parents = vec![None; nodes.len()];
        for (parent, node) in nodes.iter().enumerate() {
            // The root is not among the nodes, and their ranges count it.
            node.children.clone().for_each(|child| parents[child - 1] = Some(parent));
        }
        let is_end = |&it: &usize| !nodes[it].own().is_zero() && nodes[it].own().period >= least;
        let mut ends: Vec<usize> = (0..nodes.len()).filter(is_end).collect();
        ends.sort_by_key(|&end| -nodes[end].own().period);
        for &end in ends.iter().take(self.limit) {
            let chain = std::iter::successors(Some(end), |&node| parents[node]);
            let chain: Vec<&PrunedNode> = chain.map(|it| &nodes[it]).collect();
            let (weight, is_folded) =
                (nodes[end].own(), self.trees.options.graph.shape == Shape::Folded);
            out.push_str(if is_folded { "" } else { MARGIN });
            self.trees.push_values(out, weight, self.trees.section.percent(weight.period));
            if is_folded {
                for (index, node) in chain.iter().rev().enumerate() {
                    out.push(if index == 0 { ' ' } else { ';' });
                    out.push_str(&self.names.get(node.label).replace(';', ":"));
                }
            } else {
                out.push('\n');
                for node in chain.iter().rev() {
                    out.extend([MARGIN, "    "]);
                    self.push_name(out, node, MARGIN.len() + 4);
                }
            }
            out.push('\n');
        }
    }
}
