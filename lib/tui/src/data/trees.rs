//! The callers or callees of the lines that are expanded.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use perfpipe_analysis::merged::{KeyedLines, line_tree};
use perfpipe_analysis::{KeyedCalls, Label, Order, shorten, with_branch_history};
use perfpipe_calltree::{PrunedNode, PrunedTree};
use perfpipe_render::{DEFAULT_THRESHOLD, FrameNames};
use perfpipe_table::{RecordBatch, printable};

use super::incremental::Incremental;
use super::line_id::{KeyValues, LineId};
use super::memo::Memo;
use super::query::{Direction, Query};
use super::schema::{InputSchema, is_function};
use super::scope::{LinesKey, Scope};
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

/// Keeps the trees, and the stacks behind them, from one answer to the next.
#[derive(Default)]
pub struct TreeCache {
    trees: Memo<LinesKey, BTreeMap<LineId, Arc<LineTree>>>,
    /// Where there is no index: the stacks of each line's own samples, and all.
    calls: [Incremental<Parameters, KeyedCalls>; 2],
}

impl TreeCache {
    pub fn trees(
        &mut self,
        (schema, options, query): (&InputSchema, &Options, &Query),
        scope: &Scope,
        indexed: Option<&KeyedLines>,
        zooms: &[Zoom],
    ) -> Result<BTreeMap<LineId, Arc<LineTree>>> {
        let trees = self.trees.get(scope.lines_key(), || Ok(BTreeMap::new()))?;
        trees.retain(|id, tree| query.expanded.get(id) == Some(&tree.direction));
        let least = options.graph.threshold.unwrap_or(DEFAULT_THRESHOLD);
        for (incremental, inclusive) in self.calls.iter_mut().zip([false, true]) {
            // A line's own samples have no callees.
            let is_here =
                |direction| inclusive == (scope.children || direction == Direction::Callees);
            let missing =
                query.expanded.iter().filter(|&(id, &it)| is_here(it) && !trees.contains_key(id));
            let missing: HashMap<&LineId, &Direction> = missing.collect();
            if missing.is_empty() {
                continue;
            }
            let mut add = |table: &RecordBatch,
                           labels: &[Label],
                           grow: &dyn Fn(usize, Order) -> PrunedTree|
             -> Result<()> {
                let keys = KeyValues::identifying(table, &scope.keys)?;
                for (row, id) in (0..table.num_rows()).map(|row| (row, keys.id(row))) {
                    let Some(&&direction) = missing.get(&id) else { continue };
                    let tree = grow(row, direction.order());
                    let names = names(labels, &tree, options.look.full_names);
                    let starts_at_line = scope.keys.iter().any(|key| is_function(key));
                    trees.insert(id, Arc::new(LineTree { direction, names, tree, starts_at_line }));
                }
                Ok(())
            };
            if let Some((lines, index)) =
                indexed.zip(scope.index.as_ref()).filter(|_| !schema.extends_stacks())
            {
                add(&lines.report.table, &index.labels, &|row, order| {
                    line_tree(lines, row, order, inclusive, least)
                })?;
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
            add(&calls.groups(), calls.graph().labels(), &|row, order| {
                calls.tree(row, order, least)
            })?;
        }
        Ok(trees.clone())
    }
}

/// The line under the table has the full name, so only siblings need to be told apart by theirs.
fn names(labels: &[Label], tree: &PrunedTree, full_names: bool) -> HashMap<u32, (String, String)> {
    let full = |label: u32| labels[label as usize].name.as_str();
    let names = FrameNames::new(labels, full_names);
    let names = names.in_tree(tree);
    let mut short: HashMap<u32, String> = HashMap::default();
    for &PrunedNode { label, .. } in tree.nodes() {
        short.entry(label).or_insert_with(|| {
            let name = printable(full(label));
            names.get(label).replacen(&*name, &shorten(&name), 1)
        });
    }
    let mut alike = HashSet::default();
    for siblings in tree.nodes().iter().chain([tree.root()]).map(|node| tree.children(node)) {
        let mut first_with = HashMap::default();
        for node in siblings.iter().filter(|_| siblings.len() > 1) {
            let twin = first_with.insert(&short[&node.label], node.label);
            alike.extend(twin.into_iter().flat_map(|twin| [twin, node.label]));
        }
    }
    let both = |(label, short): (u32, String)| {
        let is_long = full_names || alike.contains(&label);
        (label, (if is_long { names.get(label).to_owned() } else { short }, full(label).to_owned()))
    };
    short.into_iter().map(both).collect()
}
