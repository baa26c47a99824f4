//! The own and inclusive weights of functions, for the pairs of an event and a function that occur.

use perfpipe_calltree::{CallTree, InclusiveWalk, NodeId};
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::view::Weight;

/// Sorted by event and function, each with its own and its inclusive weight.
pub(super) struct FunctionTotals(Vec<((u32, u32), Weight, Weight)>);

impl FunctionTotals {
    /// Each sample is an event, a node and a weight. `functions` has that of each frame, or
    /// [`NONE`] for one that is no code.
    pub fn new(tree: CallTree, functions: &[u32], mut samples: Vec<(u32, NodeId, Weight)>) -> Self {
        let ranks = tree.preorder_ranks();
        samples.sort_by_cached_key(|&(event, node, _)| (event, ranks[node as usize]));
        // For each frame, the event that it was last seen with, and its pair then.
        let mut recent = vec![(NONE, NONE); functions.len()];
        let (mut pairs, mut own) = (Distinct::default(), Vec::new());
        let mut walk = InclusiveWalk::new(tree);
        for (event, node, weight) in samples {
            let mut pair = |node| {
                let frame = tree.frame(node) as usize;
                if recent[frame].0 != event && functions[frame] != NONE {
                    recent[frame] = (event, pairs.intern((event, functions[frame])));
                }
                recent[frame].1
            };
            let leaf = pair(node);
            walk.add(tree.parent(node), leaf, weight, event, pair);
            own.resize(pairs.len(), Weight::default());
            own.get_mut(leaf as usize).into_iter().for_each(|own| *own += weight);
        }
        let inclusive: Vec<Weight> = walk.finish().collect();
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
