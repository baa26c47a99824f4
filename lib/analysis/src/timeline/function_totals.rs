//! The own and inclusive weights of functions, for the pairs of an event and a function that occur.

use perfpipe_calltree::{CallTree, CallTreeBuilder, FrameId, NodeId, NodeMap, ROOT};
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::Weight;

/// Sorted by event and function, each with its own and its inclusive weight.
pub(super) struct FunctionTotals(Vec<((u32, u32), Weight, Weight)>);

impl FunctionTotals {
    /// Each sample is an event, a node and a weight. A frame that is no code has the function [`NONE`].
    pub fn new(
        tree: CallTree,
        function: impl Fn(FrameId) -> u32,
        mut samples: Vec<(u32, NodeId, Weight)>,
    ) -> Self {
        samples.sort_by_key(|&(event, ..)| event);
        let (mut pairs, mut by_pair) = (Distinct::default(), CallTreeBuilder::default());
        let (mut map, mut ends) = (NodeMap::new(tree), Vec::new());
        for (event, node, weight) in samples {
            let child = |parent, node| match function(tree.frame(node)) {
                NONE => parent,
                function => by_pair.child(parent, pairs.intern((event, function))),
            };
            let leaf = map.image(node, event, ROOT, child) as usize;
            ends.resize(ends.len().max(leaf + 1), Weight::default());
            ends[leaf] += weight;
        }
        let by_pair = by_pair.tree();
        let [mut own, mut inclusive] = [(); 2].map(|()| vec![Weight::default(); pairs.len()]);
        (0..).zip(&ends).skip(1).for_each(|(node, &it)| own[by_pair.frame(node) as usize] += it);
        by_pair.add_inclusive(&by_pair.totals(ends), |pair| pair, &mut inclusive);
        let mut sums =
            Vec::from_iter((0..pairs.len()).map(|it| (pairs[it], own[it], inclusive[it])));
        sums.sort_unstable_by_key(|it| it.0);
        Self(sums)
    }

    pub fn of_event(&self, event: usize) -> Vec<(usize, Weight, Weight)> {
        let first = self.0.partition_point(|it| (it.0.0 as usize) < event);
        let sums = self.0[first..].iter().take_while(|it| it.0.0 as usize == event);
        sums.map(|&((_, function), own, inclusive)| (function as usize, own, inclusive)).collect()
    }
}
