//! Prints the call chains of a row, as a tree or as a list.

use std::io::{self, Write};

use foldhash::HashMap;
use perfpipe_analysis::{CallGraph, CodeKind, Order, Section, shorten_apart};
use perfpipe_calltree::{PrunedNode, PrunedTree, Threshold};
use perfpipe_table::printable;
use perfpipe_table::view::Weight;

use crate::graph_spec::{Shape, Shown};
use crate::look::{columns_of, elide};
use crate::options::TextOptions;

/// The percentage under which branches are left out.
pub const DEFAULT_THRESHOLD: f64 = 0.5;
const MARGIN: &str = "            ";

/// However deep a frame is, this much of its name shows.
const SHORTEST_NAME: usize = 24;

/// The trees of one section.
pub(crate) struct Trees<'a> {
    pub calls: &'a CallGraph,
    pub section: &'a Section,
    pub options: &'a TextOptions,
}

/// One tree that is being written.
struct Drawing<'a> {
    trees: &'a Trees<'a>,
    tree: &'a PrunedTree,
    names: HashMap<u32, String>,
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

/// What each label in a tree is shown as.
pub fn frame_names(calls: &CallGraph, tree: &PrunedTree, full_names: bool) -> HashMap<u32, String> {
    let mut ids: Vec<u32> = tree.nodes().iter().map(|node| node.label).collect();
    ids.sort_unstable();
    ids.dedup();
    let labels = || ids.iter().map(|&id| &calls.labels()[id as usize]);
    let full: Vec<&str> = labels().map(|label| label.name.as_str()).collect();
    let names = match full_names {
        true => full.iter().map(|&name| name.into()).collect(),
        false => shorten_apart(&full),
    };
    let texts = labels().zip(names).map(|(label, name)| {
        let inlined = if label.code == CodeKind::Inlined { " (inlined)" } else { "" };
        printable(&format!("{name}{}{inlined}", label.place)).into_owned()
    });
    ids.iter().copied().zip(texts).collect()
}

impl Trees<'_> {
    pub fn write(&self, out: &mut dyn Write, row: usize, total: Weight) -> io::Result<()> {
        let spec = &self.options.graph;
        let percent = spec.threshold.or(self.options.percent_limit).unwrap_or(DEFAULT_THRESHOLD);
        let least = (self.section.total * percent / 100.0) as i64;
        let threshold = match spec.shape {
            Shape::None => return Ok(()),
            Shape::Fractal => Threshold::OfSiblings(percent),
            _ if total.period < least => return Ok(()),
            _ => Threshold::Period(least),
        };
        let usual = if self.calls.is_inclusive() { Order::Caller } else { Order::Callee };
        let tree = self.calls.tree(row, total, spec.order.unwrap_or(usual), threshold);
        if tree.nodes().is_empty() {
            return Ok(());
        }
        let limit = spec.print_limit.unwrap_or(usize::MAX);
        let names = frame_names(self.calls, &tree, self.options.look.full_names);
        let drawing = Drawing { trees: self, names, tree: &tree, limit };
        match spec.shape {
            Shape::Flat | Shape::Folded => drawing.write_chains(out, least),
            _ => drawing.write_tree(out),
        }
    }

    fn values(&self, weight: Weight, percent: f64) -> String {
        let text = |shown: &Shown| match shown {
            Shown::Percent => format!("{percent:.2}%"),
            Shown::Period => weight.period.to_string(),
            Shown::Count => weight.count.to_string(),
        };
        match self.options.graph.values.as_slice() {
            [] => text(&Shown::Percent),
            values => values.iter().map(text).collect::<Vec<_>>().join(" "),
        }
    }
}

impl<'a> Drawing<'a> {
    fn write_name(&self, out: &mut dyn Write, name: &str, column: usize) -> io::Result<()> {
        let width = self.trees.options.look.width;
        let room = width.map_or(usize::MAX, |it| it.saturating_sub(column).max(SHORTEST_NAME));
        writeln!(out, "{}", elide(name, room))
    }

    /// The node and those after it, for as long as the chains neither branch nor end.
    fn run(&self, first: &'a PrunedNode) -> impl Iterator<Item = &'a PrunedNode> + use<'a> {
        let tree = self.tree;
        std::iter::successors(Some(first), move |node| match tree.children(node) {
            [only] if only.total == node.total => Some(only),
            _ => None,
        })
    }

    fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut margin = MARGIN.to_owned();
        let trunk: Vec<&PrunedNode> = self.run(self.tree.root()).collect();
        let (top, frames) = (trunk[trunk.len() - 1], &trunk[1..]);
        if !frames.is_empty() {
            writeln!(out, "{margin}|")?;
            for (index, node) in frames.iter().take(self.limit).enumerate() {
                write!(out, "{margin}{}", if index == 0 { "---" } else { "   " })?;
                self.write_name(out, &self.names[&node.label], margin.len() + 3)?;
            }
            margin.push_str("   ");
            if frames.len() > self.limit {
                writeln!(out, "{margin}[{} more]", frames.len() - self.limit)?;
            }
        }

        let mut pending = self.branches(top, margin.len());
        while let Some(Branch { node, weight, percent, indent, is_last }) = pending.pop() {
            margin.truncate(indent);
            let values = self.trees.values(weight, percent);
            let (heat, stem) =
                (self.trees.options.look.heat(percent), if is_last { ' ' } else { '|' });
            write!(out, "{margin}|\n{margin}{stem}--{heat}{values}{heat:#}-- ")?;
            margin.push(stem);
            margin.push_str(&" ".repeat(columns_of(&values) + "---- ".len()));
            let Some(first) = node else {
                writeln!(out, "[...]")?;
                continue;
            };
            let mut last = first;
            for (index, node) in self.run(first).enumerate() {
                if index > 0 {
                    out.write_all(margin.as_bytes())?;
                }
                self.write_name(out, &self.names[&node.label], margin.len())?;
                last = node;
            }
            pending.extend(self.branches(last, margin.len()));
        }
        writeln!(out)
    }

    /// The branches of a node, last first.
    fn branches(&self, parent: &'a PrunedNode, indent: usize) -> Vec<Branch<'a>> {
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
        let kept = self.tree.children(parent).iter().take(self.limit);
        let mut branches: Vec<_> = kept.map(|node| branch(Some(node), node.total)).collect();
        let rest = siblings - branches.iter().map(|branch| branch.weight).sum();
        if is_fractal && !branches.is_empty() && rest.period > 0 {
            branches.push(branch(None, rest));
        }
        branches.reverse();
        if let Some(last) = branches.first_mut() {
            last.is_last = true;
        }
        branches
    }

    /// Each complete chain that has at least the period `least`, heaviest first.
    fn write_chains(&self, out: &mut dyn Write, least: i64) -> io::Result<()> {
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
            let mut names: Vec<&str> =
                chain.map(|it| self.names[&nodes[it].label].as_str()).collect();
            names.reverse();
            let percent = self.trees.section.percent(nodes[end].own().period);
            let values = self.trees.values(nodes[end].own(), percent);
            let heat = self.trees.options.look.heat(percent);
            if self.trees.options.graph.shape == Shape::Folded {
                let names: Vec<String> = names.iter().map(|name| name.replace(';', ":")).collect();
                writeln!(out, "{heat}{values}{heat:#} {}", names.join(";"))?;
                continue;
            }
            writeln!(out, "{MARGIN}{heat}{values}{heat:#}")?;
            for name in names {
                write!(out, "{MARGIN}    ")?;
                self.write_name(out, name, MARGIN.len() + 4)?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
