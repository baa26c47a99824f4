//! The callers or callees of any key, from stacks that may still be arriving.

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{FILE, FUNC, LINE, SRCFILE, SRCLINE};
use perfpipe_table::view::Weight;

use super::graph::CallGraph;
use super::labels::FrameKey;
use super::order::Order;
use crate::aggregate::group::Grouper;
use perfpipe_calltree::{PrunedTree, Threshold};

/// Whether the keys tell an inlined function from the real function that it is in.
pub(crate) fn credits_inlined(keys: &[String]) -> bool {
    keys.iter().any(|key| [FUNC, FILE, LINE, SRCFILE, SRCLINE].contains(&key.as_str()))
}

/// Stacks, by the keys of a report.
pub struct KeyedCalls {
    grouper: Grouper,
    graph: CallGraph,
}

impl KeyedCalls {
    /// With `inclusive`, a key has every sample that passes through it, and not only its own.
    pub fn new(keys: &[String], frame_key: FrameKey, inclusive: bool) -> Result<Self> {
        let mut graph = CallGraph::new(frame_key, inclusive);
        graph.skips_inlined_start = !credits_inlined(keys);
        Ok(Self { grouper: Grouper::new(keys, None)?, graph })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = &self.grouper.expand_branches(batch)?;
        let groups = self.grouper.rows(batch)?;
        self.graph.add(batch, &groups, &mut self.grouper)
    }

    /// A row for each group so far, with the keys and `event`.
    pub fn groups(&self) -> RecordBatch {
        self.grouper.all()
    }

    pub fn graph(&self) -> &CallGraph {
        &self.graph
    }

    /// The tree of a group, with the branches that have at least this percentage of it.
    pub fn tree(&self, group: usize, order: Order, least: f64) -> PrunedTree {
        let bare = self.graph.tree(group, Weight::default(), order, Threshold::Period(i64::MAX));
        let total = bare.root().onward;
        let least = Threshold::Period((total.period as f64 * least / 100.0) as i64);
        self.graph.tree(group, total, order, least)
    }
}
