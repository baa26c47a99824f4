//! Inclusive sums: each group's weight together with that of everything that it called.

use anyhow::Result;
use perfpipe_calltree::{InclusiveWalk, Nodes, ROOT, Stacks};
use perfpipe_table::RecordBatch;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::{Weight, Weights};

use super::group::Grouper;
use crate::calls::health::StackCoverage;

#[derive(Default)]
pub(crate) struct Children {
    sums: Vec<Weight>,
    pub coverage: StackCoverage,
}

impl Children {
    /// Adds a batch whose rows are in these groups.
    pub fn add(
        &mut self,
        batch: &RecordBatch,
        groups: &[u32],
        grouper: &mut Grouper,
    ) -> Result<()> {
        self.coverage.add(batch);
        let (weights, stacks) = (Weights::new(batch), Stacks::new(batch));
        let mut frames = stacks.as_ref().map(|it| grouper.frames(it)).transpose()?;
        let none = Nodes::default();
        let tree = stacks.as_ref().map_or(none.tree(), Stacks::tree);
        let mut walk = InclusiveWalk::new(tree);
        let callers = |row| stacks.as_ref().map_or(ROOT, |stacks| tree.parent(stacks.node(row)));
        let ranks = tree.preorder_ranks();
        let place =
            |row: usize| (grouper.context(groups[row]), ranks[callers(row) as usize], row as u32);
        let mut order = Vec::from_iter((0..groups.len()).map(place));
        order.sort_unstable();
        for (context, _, row) in order {
            let row = row as usize;
            let key = |node| frames.as_mut().map_or(NONE, |it| grouper.of_node(it, context, node));
            walk.add(callers(row), groups[row], weights.get(row), context, key);
        }
        self.sums.resize(grouper.len(), Weight::default());
        self.sums.iter_mut().zip(walk.finish()).for_each(|(sum, more)| *sum += more);
        Ok(())
    }

    pub fn weight(&self, group: usize) -> Weight {
        self.sums.get(group).copied().unwrap_or_default()
    }

    /// The weight of each group since the last call.
    pub fn take_weights(&mut self) -> Vec<Weight> {
        std::mem::take(&mut self.sums)
    }
}
