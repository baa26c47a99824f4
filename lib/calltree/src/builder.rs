//! Adds nodes to a call tree.

use foldhash::HashMap;
use perfpipe_table::intern::NONE;

use crate::tree::{CallTree, FrameId, NodeId, ROOT};

/// The nodes of a tree that grows without looking for equal stacks, as that of one batch does.
pub struct Nodes {
    pub(crate) parents: Vec<NodeId>,
    pub(crate) frames: Vec<FrameId>,
}

impl Default for Nodes {
    fn default() -> Self {
        Self::with_capacity(1)
    }
}

impl Nodes {
    pub fn with_capacity(nodes: usize) -> Self {
        let mut new =
            Self { parents: Vec::with_capacity(nodes), frames: Vec::with_capacity(nodes) };
        new.push(ROOT, 0);
        new
    }

    /// The same nodes, with room for so many more.
    pub fn copy_with_room(&self, more: usize) -> Self {
        let copy = |ids: &[u32]| {
            let mut copy = Vec::with_capacity(ids.len() + more);
            copy.extend_from_slice(ids);
            copy
        };
        Self { parents: copy(&self.parents), frames: copy(&self.frames) }
    }

    #[inline]
    pub fn tree(&self) -> CallTree<'_> {
        CallTree { parents: &self.parents, frames: &self.frames }
    }

    /// Adds a child.
    #[inline]
    pub fn push(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        self.parents.push(parent);
        self.frames.push(frame);
        self.parents.len() as NodeId - 1
    }

    /// Adds a line of descendants, outermost first, and gives the last.
    #[inline]
    pub fn extend(&mut self, parent: NodeId, frames: impl Iterator<Item = FrameId>) -> NodeId {
        let first = self.frames.len() as NodeId;
        self.frames.extend(frames);
        let last = self.frames.len() as NodeId - 1;
        if last < first {
            return parent;
        }
        self.parents.push(parent);
        self.parents.extend(first..last);
        last
    }
}

/// Marks a child that has siblings, all of which are in the map of children.
const IN_MAP: NodeId = 1 << 31;

/// Builds a tree in which equal stacks are one node.
pub struct CallTreeBuilder {
    nodes: Nodes,
    /// For each node, the frame and the id of the child that was last asked for. Most nodes have
    /// only that one, so most steps down a stack read nothing else. The id has [`IN_MAP`] if the
    /// node has several.
    recent: Vec<(FrameId, NodeId)>,
    /// By parent and frame, the children of the nodes that have several.
    children: HashMap<(NodeId, FrameId), NodeId>,
}

impl Default for CallTreeBuilder {
    fn default() -> Self {
        Self { nodes: Nodes::default(), recent: vec![(NONE, ROOT)], children: HashMap::default() }
    }
}

impl CallTreeBuilder {
    #[inline]
    pub fn tree(&self) -> CallTree<'_> {
        self.nodes.tree()
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn finish(self) -> Nodes {
        self.nodes
    }

    /// The parent's child with this frame, which is added if there is none.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        match self.recent[parent as usize] {
            (_, ROOT) => {
                let child = self.add(parent, frame);
                self.recent[parent as usize] = (frame, child);
                child
            }
            (recent_frame, recent) if recent_frame == frame => recent & !IN_MAP,
            _ => self.sibling(parent, frame),
        }
    }

    #[inline(always)]
    fn add(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        self.recent.push((NONE, ROOT));
        self.nodes.push(parent, frame)
    }

    /// Not inlined, to keep the loops over frames small.
    #[inline(never)]
    fn sibling(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        let ((recent_frame, recent), new) =
            (self.recent[parent as usize], self.recent.len() as NodeId);
        if recent & IN_MAP == 0 {
            self.children.insert((parent, recent_frame), recent);
        }
        let child = *self.children.entry((parent, frame)).or_insert(new);
        if child == new {
            self.add(parent, frame);
        }
        self.recent[parent as usize] = (frame, child | IN_MAP);
        child
    }

    /// The descendant that these frames lead to, outermost first.
    #[inline]
    pub fn descend(&mut self, parent: NodeId, frames: impl IntoIterator<Item = FrameId>) -> NodeId {
        frames.into_iter().fold(parent, |node, frame| self.child(node, frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_stacks_are_one_node() {
        let stacks: [&[u32]; 7] = [&[1, 2], &[1, 3], &[1, 2], &[1, 4, 2], &[1, 3], &[NONE], &[1]];
        let mut builder = CallTreeBuilder::default();
        let ends = stacks.map(|stack| builder.descend(ROOT, stack.iter().copied()));
        assert_eq!(ends, [2, 3, 2, 5, 3, 6, 1]);
        assert_eq!(builder.tree().stack(5).collect::<Vec<_>>(), [2, 4, 1]);
    }
}
