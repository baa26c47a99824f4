//! Works out the weight of what each call has called.

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_calltree::{CallTreeBuilder, NodeId, ROOT, RowStacks};
use perfpipe_table::view::{Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet};

/// All stacks of a profile. Their frames are ids among the leaves of the `Samples`.
#[derive(Default)]
pub(crate) struct CallStacks {
    tree: CallTreeBuilder,
    /// For each event, the weight that ends at each node.
    weights: Vec<Vec<Weight>>,
}

/// What the frames of a profile have called, for one event.
pub(crate) struct Callees {
    /// By frame.
    pub weights: Vec<Weight>,
    /// The same, by frame and the function that it called.
    pub targets: HashMap<(usize, usize), Weight>,
}

impl CallStacks {
    /// `event` gives the index of a row's.
    pub fn add(
        &mut self,
        batch: &RecordBatch,
        frames: &mut RowSet,
        event: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (mut stacks, weights) =
            (RowStacks::new(batch, |it| frames.intern(it))?, Weights::new(batch));
        for row in 0..batch.num_rows() {
            if !stacks.has_stack(row) || weights.get(row).is_zero() {
                continue;
            }
            let (node, event) = (stacks.add(row, &mut self.tree, 0, ROOT) as usize, event(row));
            self.weights.resize_with(self.weights.len().max(event + 1), Vec::new);
            let sums = &mut self.weights[event];
            sums.resize(sums.len().max(node + 1), Weight::default());
            sums[node] += weights.get(row);
        }
        Ok(())
    }

    /// For each of this many frames, whether a stack has it.
    pub fn used_frames(&self, frames: usize) -> Vec<bool> {
        let (tree, mut is_used) = (self.tree.tree(), vec![false; frames]);
        (1..tree.node_count() as NodeId).for_each(|node| is_used[tree.frame(node) as usize] = true);
        is_used
    }

    /// For each event, the weight below each frame. `function_of` has the index of each frame's
    /// function. A sample counts at the outermost frame of each function but that of its leaf.
    pub fn callees(
        &self,
        function_of: &[usize],
        functions: usize,
        is_inlined: impl Fn(usize) -> bool,
    ) -> Vec<Callees> {
        let tree = self.tree.tree();
        let frame = |node: NodeId| tree.frame(node) as usize;
        // For each node, its outermost ancestor in the same function, which may be itself.
        let (mut outermost, mut entered) = (vec![ROOT; tree.node_count()], vec![ROOT; functions]);
        // For each node, the first below that ancestor that is a real call.
        let (mut path, mut called) = (Vec::<NodeId>::new(), vec![ROOT; tree.node_count()]);
        // For the outermost node of each function on the path, the call that the path takes from it.
        let (mut taken, mut caller_of) =
            (vec![ROOT; tree.node_count()], vec![ROOT; tree.node_count()]);
        for (node, _) in tree.preorder() {
            while let Some(left) = path.pop_if(|last| *last != tree.parent(node)) {
                if outermost[left as usize] == left {
                    entered[function_of[frame(left)]] = ROOT;
                }
            }
            let first = &mut entered[function_of[frame(node)]];
            *first = if *first == ROOT { node } else { *first };
            outermost[node as usize] = *first;
            let mut ancestors = tree.ancestors(tree.parent(node));
            let caller = ancestors.find(|&it| !is_inlined(frame(it))).unwrap_or(ROOT);
            if caller != ROOT && outermost[caller as usize] == caller && !is_inlined(frame(node)) {
                (taken[caller as usize], caller_of[node as usize]) = (node, caller);
            }
            let is_recursive = *first != node && (caller != *first || !is_inlined(frame(node)));
            called[node as usize] = if is_recursive { taken[*first as usize] } else { ROOT };
            path.push(node);
        }
        let of_event = |own: &Vec<Weight>| {
            let (mut callees, mut all) = (vec![Weight::default(); function_of.len()], own.clone());
            let mut targets = HashMap::<_, Weight>::default();
            all.resize(tree.node_count(), Weight::default());
            for (node, total) in (0..).zip(tree.totals(all)).skip(1) {
                let first = outermost[node as usize];
                let added = if first == node { total } else { Weight::default() };
                let own = own.get(node as usize).copied().unwrap_or_default();
                callees[frame(first)] += added - own;
                let calls = [(node, total), (called[node as usize], Weight::default() - own)];
                for (call, weight) in calls.into_iter().filter(|it| !it.1.is_zero()) {
                    if let caller @ 1.. = caller_of[call as usize] {
                        *targets.entry((frame(caller), function_of[frame(call)])).or_default() +=
                            weight;
                    }
                }
            }
            targets.retain(|_, weight| !weight.is_zero());
            Callees { weights: callees, targets }
        };
        self.weights.iter().map(of_event).collect()
    }
}
