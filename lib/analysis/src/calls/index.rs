//! An inclusive call graph laid out for drawing: where each row of the report occurs in it.

use perfpipe_calltree::{CallTree, Cursor, NodeId, ROOT};
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

/// Its nodes are numbered in preorder, so a subtree is a range, and is read from front to back.
pub(super) struct Index {
    nodes: Vec<Node>,
    /// For each row its nodes, each with the place in this list of the nearest one outside it.
    occurrences: Vec<Vec<(NodeId, u32)>>,
}

#[derive(Clone, Copy)]
struct Node {
    total: Weight,
    label: u32,
    parent: NodeId,
    /// The first node after its subtree.
    end: NodeId,
}

impl Index {
    /// A frame of the tree is a place in `frames`, which has its label and its row or [`NONE`].
    pub fn new(tree: CallTree, frames: &[(u32, u32)], own: &[Weight]) -> Self {
        let owners = frames.iter().map(|&(_, row)| row).filter(|&row| row != NONE);
        let rows = owners.max().map_or(0, |last| last as usize + 1);
        let (mut occurrences, mut innermost) = (vec![Vec::new(); rows], vec![NONE; rows]);
        let mut nodes = Vec::with_capacity(tree.node_count());
        nodes.push(Node { total: Weight::default(), label: NONE, parent: ROOT, end: NONE });
        // The ancestors of the next node, each with its row.
        let mut path: Vec<(NodeId, u32)> = Vec::new();
        // One more at the top closes all subtrees.
        for (node, depth) in tree.preorder().into_iter().chain([(ROOT, 1)]) {
            let next = nodes.len() as NodeId;
            for (done, row) in path.drain(depth as usize - 1..).rev() {
                let Node { total, parent, .. } = nodes[done as usize];
                nodes[done as usize].end = next;
                nodes[parent as usize].total += total;
                if let Some(place) = innermost.get_mut(row as usize) {
                    (_, *place) = occurrences[row as usize][*place as usize];
                }
            }
            if node == ROOT {
                break;
            }
            let (label, row) = frames[tree.frame(node) as usize];
            let total = own.get(node as usize).copied().unwrap_or_default();
            nodes.push(Node {
                total,
                label,
                parent: path.last().map_or(ROOT, |it| it.0),
                end: NONE,
            });
            path.push((next, row));
            if let Some(place) = innermost.get_mut(row as usize) {
                let list = &mut occurrences[row as usize];
                list.push((next, std::mem::replace(place, list.len() as u32)));
            }
        }
        Self { nodes, occurrences }
    }

    #[inline]
    fn cursor(&self, node: NodeId) -> Cursor {
        let Node { label, total, .. } = self.nodes[node as usize];
        Cursor { label, node, weight: total }
    }

    fn of_row(&self, row: usize) -> &[(NodeId, u32)] {
        self.occurrences.get(row).map_or(&[], Vec::as_slice)
    }

    /// The row's nodes that lie below no other of them.
    pub fn outermost(&self, row: usize) -> impl Iterator<Item = Cursor> {
        self.of_row(row).iter().filter(|it| it.1 == NONE).map(|it| self.cursor(it.0))
    }

    /// The row's nodes, each with the weight of the samples whose innermost frame of the row it is.
    pub fn innermost(&self, row: usize) -> impl Iterator<Item = (NodeId, Weight)> {
        let total = |node: NodeId| self.nodes[node as usize].total;
        let mut ends = Vec::from_iter(self.of_row(row).iter().map(|it| (it.0, total(it.0))));
        for &(node, outer) in self.of_row(row).iter().filter(|it| it.1 != NONE) {
            ends[outer as usize].1 = ends[outer as usize].1 - total(node);
        }
        ends.into_iter().filter(|it| !it.1.is_zero())
    }

    /// The node's label and parent.
    #[inline]
    pub fn step(&self, node: NodeId) -> (u32, NodeId) {
        (self.nodes[node as usize].label, self.nodes[node as usize].parent)
    }

    /// Appends the node's children, in the order that `CallTree::children` has.
    #[inline]
    pub fn children(&self, node: NodeId, cursors: &mut Vec<Cursor>) {
        let (first, mut child) = (cursors.len(), node + 1);
        while child < self.nodes[node as usize].end {
            cursors.push(self.cursor(child));
            child = self.nodes[child as usize].end;
        }
        cursors[first..].reverse();
    }
}
