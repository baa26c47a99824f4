//! The own and inclusive weights of functions, for the pairs of an event and a function that occur.

use perfpipe_calltree::{CallTree, FrameId, InclusiveWalk, NodeId};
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
        samples.sort_unstable_by_key(|&(event, node, _)| (event, node));
        let (mut pairs, mut own, mut inclusive) = (Distinct::default(), Vec::new(), Vec::new());
        let mut walk = InclusiveWalk::new(tree, &mut inclusive);
        for (event, node, weight) in samples {
            let mut pair = |node| match function(tree.frame(node)) {
                NONE => NONE,
                function => pairs.intern((event, function)),
            };
            let leaf = pair(node);
            walk.add(tree.parent(node), leaf, weight, event, pair);
            own.resize(pairs.len(), Weight::default());
            own.get_mut(leaf as usize).into_iter().for_each(|own| *own += weight);
        }
        drop(walk);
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
