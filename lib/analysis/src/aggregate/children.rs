//! Inclusive sums: each group's weight together with that of everything that it called.

use anyhow::Result;
use perfpipe_calltree::{CallTreeBuilder, NodeMap, ROOT, Stacks};
use perfpipe_table::RecordBatch;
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
        let frames = stacks.as_ref().map(|it| grouper.frames(it)).transpose()?;
        let mut stacks =
            stacks.zip(frames).map(|(it, frames)| (NodeMap::new(it.tree()), it, frames));
        // A tree of groups, for this batch alone, so that memory follows the groups.
        let (mut by_group, mut own) = (CallTreeBuilder::default(), Vec::new());
        for (row, &group) in groups.iter().enumerate() {
            let callers = stacks.as_mut().map_or(ROOT, |(map, stacks, frames)| {
                let context = grouper.context(group);
                let child =
                    |parent, node| by_group.child(parent, grouper.of_node(frames, context, node));
                map.image(stacks.tree().parent(stacks.node(row)), context, ROOT, child)
            });
            let leaf = by_group.child(callers, group) as usize;
            own.resize(own.len().max(leaf + 1), Weight::default());
            own[leaf] += weights.get(row);
        }
        self.sums.resize(grouper.len(), Weight::default());
        by_group.tree().add_inclusive(&by_group.tree().totals(own), |group| group, &mut self.sums);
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
