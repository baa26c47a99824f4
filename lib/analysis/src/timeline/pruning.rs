//! A timeline's stacks and their weights, reduced to a given size.

use perfpipe_calltree::{CallTree, CallTreeBuilder, FrameId, NodeId, NodeMap, ROOT};
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use super::buckets::{Bucket, Buckets, MOST_SLOTS};

/// The stacks as a tree, and the weights that end at its nodes.
#[non_exhaustive]
pub struct PrunedStacks {
    /// The depth and the frame of each node, in preorder. The root is first, and has no frame.
    pub nodes: Vec<(u32, FrameId)>,
    /// In the order of their nodes.
    pub buckets: Vec<(Bucket, Weight)>,
    /// In nanoseconds.
    pub slot_length: i64,
    /// The first slot and the last.
    pub span: Option<(i64, i64)>,
    /// For each event, the samples whose stacks lost frames.
    pub pruned: Vec<Weight>,
}

/// All stacks of a timeline.
pub(super) struct Pruner<'a> {
    pub tree: CallTree<'a>,
    pub buckets: &'a Buckets,
    /// The period of each event.
    pub event_periods: Vec<i64>,
    /// The frame that stands for those that are left out.
    pub pruned_frame: FrameId,
}

impl Pruner<'_> {
    pub fn within(&self, most_nodes: usize, most_buckets: usize) -> PrunedStacks {
        let mut pruned = vec![Weight::default(); self.event_periods.len()];
        let smaller =
            (self.tree.node_count() > most_nodes).then(|| self.prune(most_nodes, &mut pruned));
        let (tree, mut buckets) =
            smaller.as_ref().map_or((self.tree, self.buckets), |it| (it.0.tree(), &it.1));
        let mut coarser;
        while buckets.len() > most_buckets && buckets.slots() > MOST_SLOTS / 100 {
            coarser = buckets.coarser();
            buckets = &coarser;
        }

        let children = tree.children();
        let (mut nodes, mut new_ids) =
            (Vec::with_capacity(tree.node_count()), vec![NONE; tree.node_count()]);
        let mut pending = vec![(ROOT, 0)];
        while let Some((node, depth)) = pending.pop() {
            new_ids[node as usize] = nodes.len() as NodeId;
            nodes.push((depth, if node == ROOT { NONE } else { tree.frame(node) }));
            let first = pending.len();
            pending.extend(children.of(node).map(|child| (child, depth + 1)));
            // Subtrees that are alike then read alike, which compresses well.
            pending[first..].sort_unstable_by_key(|&(child, _)| tree.frame(child));
        }
        let renumbered = |(bucket, weight): (Bucket, _)| {
            (Bucket { node: new_ids[bucket.node as usize], ..bucket }, weight)
        };
        let mut sorted: Vec<(Bucket, Weight)> = buckets.iter().map(renumbered).collect();
        sorted.sort_unstable_by_key(|&(bucket, _)| bucket);
        PrunedStacks {
            nodes,
            buckets: sorted,
            slot_length: buckets.slot_length,
            span: buckets.span,
            pruned,
        }
    }

    fn prune(&self, most_nodes: usize, pruned: &mut [Weight]) -> (CallTreeBuilder, Buckets) {
        let (tree, is_kept) = (self.tree, self.heaviest_nodes(most_nodes));
        let (mut smaller, mut buckets) =
            (CallTreeBuilder::default(), Buckets::new(self.buckets.slot_length));
        let mut map = NodeMap::new(tree);
        for (bucket, weight) in self.buckets.iter() {
            let parent = tree.parent(bucket.node);
            let mut callers =
                map.image(parent, 0, ROOT, |outer, node| match is_kept[node as usize] {
                    true => smaller.child(outer, tree.frame(node)),
                    false => outer,
                });
            if !is_kept[parent as usize] {
                callers = smaller.child(callers, self.pruned_frame);
                pruned[bucket.event as usize] += weight;
            }
            buckets.insert(
                Bucket { node: smaller.child(callers, tree.frame(bucket.node)), ..bucket },
                weight,
            );
        }
        (smaller, buckets)
    }

    /// Marks the nodes with the greatest shares of their events, and of equals those nearest the
    /// root. So the parent of a marked node is marked.
    fn heaviest_nodes(&self, most: usize) -> Vec<bool> {
        let tree = self.tree;
        let mut shares = vec![0f32; tree.node_count()];
        for (bucket, weight) in self.buckets.iter() {
            let total = self.event_periods[bucket.event as usize].max(1);
            shares[bucket.node as usize] += (weight.period as f32 / total as f32).abs();
        }
        let (shares, depths) = (tree.totals(shares), tree.depths());
        let mut order: Vec<u32> = (0..shares.len() as u32).collect();
        order.select_nth_unstable_by(most, |&a, &b| {
            let (a, b) = (a as usize, b as usize);
            shares[b].total_cmp(&shares[a]).then(depths[a].cmp(&depths[b]))
        });
        let mut is_kept = vec![false; shares.len()];
        order[..most.max(1)].iter().for_each(|&node| is_kept[node as usize] = true);
        is_kept
    }
}
