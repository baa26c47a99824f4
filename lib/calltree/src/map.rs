//! Carries stacks from one tree into another.

use perfpipe_table::RecordBatch;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weights;

use crate::builder::CallTreeBuilder;
use crate::column::Stacks;
use crate::tree::{CallTree, FrameId, NodeId, ROOT};

/// Remembers where the nodes of one tree have gone in another, so that each is looked up once,
/// however many stacks pass through it.
pub struct NodeMap<'a> {
    tree: CallTree<'a>,
    /// For each node, the tag that it was last mapped with, and its image then.
    images: Vec<(u32, NodeId)>,
    pending: Vec<NodeId>,
}

impl<'a> NodeMap<'a> {
    pub fn new(tree: CallTree<'a>) -> Self {
        Self { tree, images: vec![(NONE, NONE); tree.node_count()], pending: Vec::new() }
    }

    /// The image of `node`, when the root's is `base`. `child` gives a node's image from its parent's
    /// image and the node. Calls with the same `tag` must have the same `base` and `child`.
    #[inline]
    pub fn image(
        &mut self,
        mut node: NodeId,
        tag: u32,
        base: NodeId,
        mut child: impl FnMut(NodeId, NodeId) -> NodeId,
    ) -> NodeId {
        let mut image = base;
        while node != ROOT {
            let (known_tag, known) = self.images[node as usize];
            if known_tag == tag {
                image = known;
                break;
            }
            self.pending.push(node);
            node = self.tree.parent(node);
        }
        for &node in self.pending.iter().rev() {
            image = child(image, node);
            self.images[node as usize] = (tag, image);
        }
        self.pending.clear();
        image
    }
}

/// The stack of each row of a batch, in a stage's own ids for frames. A sample without a stack is a
/// stack of one frame, which its own columns describe.
pub struct RowStacks<'a> {
    stacks: Option<(Stacks<'a>, NodeMap<'a>)>,
    frames: Vec<FrameId>,
    /// Empty if every sample has a stack.
    leaves: Vec<FrameId>,
}

impl<'a> RowStacks<'a> {
    /// `ids` gives the id of each row of a table of frames.
    pub fn new<E>(
        batch: &'a RecordBatch,
        mut ids: impl FnMut(&RecordBatch) -> Result<Vec<FrameId>, E>,
    ) -> Result<Self, E> {
        let stacks = Stacks::new(batch).map(|it| (NodeMap::new(it.tree()), it));
        let stacks = stacks.map(|(map, stacks)| (stacks, map));
        let mut new = Self { stacks, frames: Vec::new(), leaves: Vec::new() };
        let weights = Weights::new(batch);
        if (0..batch.num_rows()).any(|row| !new.has_stack(row) && !weights.get(row).is_zero()) {
            new.leaves = ids(batch)?;
        }
        if let Some((stacks, _)) = &new.stacks {
            new.frames = ids(stacks.frames())?;
        }
        Ok(new)
    }

    #[inline]
    pub fn has_stack(&self, row: usize) -> bool {
        self.stacks.as_ref().is_some_and(|(stacks, _)| stacks.node(row) != ROOT)
    }

    /// The frames of a row that has a weight, leaf first.
    pub fn frames(&self, row: usize) -> impl Iterator<Item = FrameId> + '_ {
        let stack = self.stacks.iter().flat_map(move |(stacks, _)| stacks.get(row));
        let leaf = (!self.has_stack(row)).then(|| self.leaves[row]);
        stack.map(|frame| self.frames[frame as usize]).chain(leaf)
    }

    /// Adds the stack of a row that has a weight below `base`, and gives its leaf. Calls with the
    /// same `tag` must have the same `target` and `base`.
    #[inline]
    pub fn add(
        &mut self,
        row: usize,
        target: &mut CallTreeBuilder,
        tag: u32,
        base: NodeId,
    ) -> NodeId {
        match &mut self.stacks {
            Some((stacks, map)) if stacks.node(row) != ROOT => {
                let (tree, frames) = (stacks.tree(), &self.frames);
                let child = |parent, node| target.child(parent, frames[tree.frame(node) as usize]);
                map.image(stacks.node(row), tag, base, child)
            }
            _ => target.child(base, self.leaves[row]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_mapped_once_for_each_tag() {
        let tree = CallTree { parents: &[0, 0, 1, 1], frames: &[0, 7, 8, 9] };
        let (mut map, mut target, mut lookups) =
            (NodeMap::new(tree), CallTreeBuilder::default(), 0);
        let other = target.child(ROOT, 1);
        let images = [(2, ROOT), (3, ROOT), (3, other), (ROOT, other)].map(|(node, base)| {
            map.image(node, base, base, |parent, node| {
                lookups += 1;
                target.child(parent, tree.frame(node))
            })
        });
        let stacks = images.map(|node| target.tree().stack(node).collect::<Vec<_>>());
        assert_eq!(stacks, [vec![8, 7], vec![9, 7], vec![9, 7, 1], vec![1]]);
        assert_eq!(lookups, 5);
    }
}
