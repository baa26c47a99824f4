//! The callers or callees of the lines that are expanded.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{KeyedCalls, Node, Order, Tree};
use perfpipe_render::{DEFAULT_THRESHOLD, frame_names};
use perfpipe_table::RecordBatch;

use super::profile::is_function;
use super::query::{Cells, Direction, Query, RowId};
use super::select::{Scope, Zoom, narrow};
use super::store::Running;
use crate::Options;

/// The tree of one line.
pub struct Branches {
    pub direction: Direction,
    pub tree: Tree,
    /// Whether the first level only repeats the line's own function.
    starts_at_line: bool,
    /// For each label, the name to show and the whole name of its function.
    names: HashMap<u32, (String, String)>,
}

impl Branches {
    /// The node whose children go right under the line.
    pub fn top(&self) -> &Node {
        match self.tree.children(self.tree.root()) {
            [only] if self.starts_at_line => only,
            _ => self.tree.root(),
        }
    }

    pub fn shown_name(&self, node: &Node) -> &str {
        &self.names[&node.label].0
    }

    pub fn full_name(&self, node: &Node) -> &str {
        &self.names[&node.label].1
    }
}

/// The keys and the zooms.
type Recipe = (Vec<String>, Vec<Zoom>);

/// Keeps the stacks from one answer to the next: those of each line's own samples, and all.
#[derive(Default)]
pub struct Brancher([Running<Recipe, KeyedCalls>; 2]);

impl Brancher {
    pub fn branches(
        &mut self,
        (options, query): (&Options, &Query),
        scope: &Scope,
        zooms: &[Zoom],
    ) -> Result<BTreeMap<RowId, Branches>> {
        let mut found = BTreeMap::new();
        let least = options.graph.threshold.unwrap_or(DEFAULT_THRESHOLD);
        for (running, inclusive) in self.0.iter_mut().zip([false, true]) {
            // A line's own samples have no callees.
            let wanted = |id: &RowId| {
                let is_here =
                    |it: &&Direction| inclusive == (scope.children || **it == Direction::Callees);
                query.expanded.get(id).filter(is_here).copied()
            };
            if !query.expanded.keys().any(|id| wanted(id).is_some()) {
                continue;
            }
            let (calls, _) = running.update(
                (scope.keys.clone(), zooms.to_vec()),
                &scope.rows,
                |(keys, _)| KeyedCalls::new(keys, options.graph.key, inclusive),
                |calls, batch: &RecordBatch| calls.add(&narrow(batch, zooms)?),
            )?;
            let groups = calls.groups();
            let cells = Cells::identifying(&groups, &scope.keys)?;
            for group in 0..groups.num_rows() {
                let id = cells.id(group);
                let Some(direction) = wanted(&id) else { continue };
                let order =
                    if direction == Direction::Callers { Order::Callee } else { Order::Caller };
                let (tree, graph) = (calls.tree(group, order, least), calls.graph());
                let names = frame_names(graph, &tree, options.look.full_names).into_iter();
                let both =
                    |(label, shown)| (label, (shown, graph.labels()[label as usize].name.clone()));
                let starts_at_line = scope.keys.iter().any(|key| is_function(key));
                found.insert(
                    id,
                    Branches { direction, names: names.map(both).collect(), tree, starts_at_line },
                );
            }
        }
        Ok(found)
    }
}
