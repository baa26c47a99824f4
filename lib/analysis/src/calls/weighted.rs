//! A call tree of labels with the weight that ends at each node, and what is made from that.

use std::io::{self, Write};

use perfpipe_calltree::{CallTreeBuilder, NodeId, PrunedTree, ROOT, Threshold};
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use super::labels::Label;

#[derive(Default)]
pub(super) struct WeightedStacks {
    pub builder: CallTreeBuilder,
    own: Vec<Weight>,
}

impl WeightedStacks {
    #[inline]
    pub fn add(&mut self, node: NodeId, weight: Weight) {
        self.own.resize(self.builder.tree().node_count(), Weight::default());
        self.own[node as usize] += weight;
    }

    #[inline]
    fn own(&self, node: NodeId) -> Weight {
        self.own[node as usize]
    }

    pub fn sum(&self) -> Weight {
        self.own.iter().copied().sum()
    }

    /// The weight of the stacks that have one of these labels.
    pub fn weight_with(&self, is_match: &[bool]) -> Weight {
        let has_match =
            self.builder.tree().map(false, |outer, label| outer || is_match[label as usize]);
        self.own.iter().zip(has_match).filter(|it| it.1).map(|it| *it.0).sum()
    }

    /// The frames that have at least this percentage of the period.
    pub fn pruned(&self, labels: &[Label], least: f64) -> PrunedTree {
        let threshold = Threshold::Period((self.sum().period as f64 * least / 100.0) as i64);
        let name = |label: u32| labels[label as usize].name.as_str();
        PrunedTree::new(self.builder.tree(), self.own.clone(), threshold, name)
    }

    /// The depth, label and own period of each node in preorder, for labels below `limit`. A node
    /// whose label is among its callers' is merged into its parent.
    pub fn without_recursion(&self, limit: usize) -> Vec<(u32, u32, i64)> {
        let (mut nodes, mut is_on_path) = (Vec::<(u32, u32, i64)>::new(), vec![false; limit]);
        // The callers that stay: the depth of each in the tree, and its place in `nodes`.
        let mut path: Vec<(u32, usize)> = Vec::new();
        for (node, depth) in self.builder.tree().preorder() {
            while let Some((_, place)) = path.pop_if(|it| it.0 >= depth) {
                is_on_path[nodes[place].1 as usize] = false;
            }
            let label = self.builder.tree().frame(node);
            if !std::mem::replace(&mut is_on_path[label as usize], true) {
                path.push((depth, nodes.len()));
                nodes.push((path.len() as u32, label, 0));
            }
            nodes[path[path.len() - 1].1].2 += self.own(node).period;
        }
        nodes
    }

    /// Writes folded stacks. No line is held in memory: together they can be a hundred times the
    /// size of the tree.
    pub fn write(
        &self,
        labels: &[Label],
        out: &mut dyn Write,
        value: fn(Weight) -> i64,
    ) -> io::Result<()> {
        // A frame is either the last of its line or followed by `;`, and the two sort apart.
        let token = |label: u32, goes_on: bool| label as usize * 2 + usize::from(goes_on);
        let mut tokens: Vec<usize> = (0..labels.len() * 2).collect();
        tokens.sort_by_cached_key(|it| format!("{}{}", labels[it / 2].name, ["", ";"][it % 2]));
        let mut ranks = vec![NONE; tokens.len()];
        (0..).zip(tokens).for_each(|(rank, token)| ranks[token] = rank);

        let (tree, children) = (self.builder.tree(), self.builder.tree().children());
        let mut line = Vec::new();
        // Nodes with whether their lines go on, and the length of the line before them.
        let mut pending = vec![(ROOT, true, 0)];
        while let Some((node, goes_on, length)) = pending.pop() {
            line.truncate(length);
            if node != ROOT {
                line.extend(labels[tree.frame(node) as usize].name.as_bytes());
                line.push(if goes_on { b';' } else { b' ' });
            }
            if !goes_on {
                writeln!(line, "{}", value(self.own(node)))?;
                out.write_all(&line)?;
                continue;
            }
            let first = pending.len();
            for child in children.of(node) {
                pending.push((child, true, line.len()));
                pending.extend((value(self.own(child)) != 0).then_some((child, false, line.len())));
            }
            pending[first..].sort_unstable_by_key(|&(child, goes_on, _)| {
                std::cmp::Reverse(ranks[token(tree.frame(child), goes_on)])
            });
        }
        Ok(())
    }
}
