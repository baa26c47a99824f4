//! The callers or callees of the lines that are expanded.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use perfpipe_analysis::{CallGraph, KeyedCalls, Order, shorten, with_branch_history};
use perfpipe_calltree::{PrunedNode, PrunedTree};
use perfpipe_render::{DEFAULT_THRESHOLD, FrameNames};
use perfpipe_table::{RecordBatch, printable};

use super::incremental::Incremental;
use super::line_id::{KeyValues, LineId};
use super::query::{Direction, Query};
use super::schema::{InputSchema, is_function};
use super::scope::Scope;
use super::zoom::{Zoom, apply_zooms};
use crate::options::Options;

/// The tree of one line.
pub struct LineTree {
    pub direction: Direction,
    pub tree: PrunedTree,
    /// Whether the first level only repeats the line's own function.
    starts_at_line: bool,
    /// For each label, the name to show and the full name of its function.
    names: HashMap<u32, (String, String)>,
}

impl LineTree {
    /// The node whose children go right under the line.
    pub fn top(&self) -> &PrunedNode {
        match self.tree.children(self.tree.root()) {
            [only] if self.starts_at_line => only,
            _ => self.tree.root(),
        }
    }

    pub fn shown_name(&self, node: &PrunedNode) -> &str {
        &self.names[&node.label].0
    }

    pub fn full_name(&self, node: &PrunedNode) -> &str {
        &self.names[&node.label].1
    }
}

/// The keys and the zooms.
type Parameters = (Vec<String>, Vec<Zoom>);

/// Keeps the stacks from one answer to the next: those of each line's own samples, and all.
#[derive(Default)]
pub struct TreeCache([Incremental<Parameters, KeyedCalls>; 2]);

impl TreeCache {
    pub fn trees(
        &mut self,
        (schema, options, query): (&InputSchema, &Options, &Query),
        scope: &Scope,
        zooms: &[Zoom],
    ) -> Result<BTreeMap<LineId, LineTree>> {
        let mut found = BTreeMap::new();
        let least = options.graph.threshold.unwrap_or(DEFAULT_THRESHOLD);
        for (incremental, inclusive) in self.0.iter_mut().zip([false, true]) {
            // A line's own samples have no callees.
            let wanted = |id: &LineId| {
                let is_here =
                    |it: &&Direction| inclusive == (scope.children || **it == Direction::Callees);
                query.expanded.get(id).filter(is_here).copied()
            };
            if !query.expanded.keys().any(|id| wanted(id).is_some()) {
                continue;
            }
            let (calls, _) = incremental.update(
                (scope.keys.clone(), zooms.to_vec()),
                &scope.rows,
                |(keys, _)| KeyedCalls::new(keys, options.graph.key, inclusive),
                |calls, batch: &RecordBatch| match apply_zooms(batch, zooms)? {
                    rows if schema.has_history => {
                        calls.add(&with_branch_history(&rows, options.graph.key)?)
                    }
                    rows => calls.add(&rows),
                },
            )?;
            let groups = calls.groups();
            let cells = KeyValues::identifying(&groups, &scope.keys)?;
            for group in 0..groups.num_rows() {
                let id = cells.id(group);
                let Some(direction) = wanted(&id) else { continue };
                let order =
                    if direction == Direction::Callers { Order::Callee } else { Order::Caller };
                let (tree, graph) = (calls.tree(group, order, least), calls.graph());
                let names = names(graph, &tree, options.look.full_names);
                let starts_at_line = scope.keys.iter().any(|key| is_function(key));
                found.insert(id, LineTree { direction, names, tree, starts_at_line });
            }
        }
        Ok(found)
    }
}

/// The line under the table has the full name, so only siblings need to be told apart by theirs.
fn names(graph: &CallGraph, tree: &PrunedTree, full_names: bool) -> HashMap<u32, (String, String)> {
    let full = |label: u32| graph.labels()[label as usize].name.as_str();
    let names = FrameNames::new(graph.labels(), full_names);
    let names = names.in_tree(tree);
    let labels: HashSet<u32> = tree.nodes().iter().map(|node| node.label).collect();
    let apart: HashMap<u32, String> =
        labels.into_iter().map(|it| (it, names.get(it).to_owned())).collect();
    let short = |(&label, shown): (&u32, &String)| {
        let name = printable(full(label));
        (label, shown.replacen(&*name, &shorten(&name), 1))
    };
    let short: HashMap<u32, String> = apart.iter().map(short).collect();
    let mut alike = HashSet::default();
    for siblings in tree.nodes().iter().chain([tree.root()]).map(|node| tree.children(node)) {
        let has_twin = |node: &&PrunedNode| {
            siblings
                .iter()
                .any(|it| it.label != node.label && short[&it.label] == short[&node.label])
        };
        alike.extend(siblings.iter().filter(has_twin).map(|node| node.label));
    }
    let both = |(label, apart): (u32, String)| {
        let shown =
            if full_names || alike.contains(&label) { apart } else { short[&label].clone() };
        (label, (shown, full(label).to_owned()))
    };
    apart.into_iter().map(both).collect()
}
