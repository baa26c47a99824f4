//! Finds the loops of a directed graph and how they nest.
//!
//! An outermost loop is a strongly connected component. Its header is the node that a depth-first
//! search meets first, and its inner loops are the components that remain without the header. This
//! is Havlak's forest, which needs no dominators and so covers loops with several entries. It is
//! built in one search, with Ramalingam's remedy for the quadratic case: an edge is set aside until
//! the search leaves the nearest common ancestor of its ends, and is then looked at once.

const NONE: u32 = u32::MAX;

/// A list of numbers for each node, all in one allocation.
pub struct AdjacencyLists {
    heads: Vec<u32>,
    /// A value and the link to the next.
    cells: Vec<(u32, u32)>,
}

impl AdjacencyLists {
    pub fn new(nodes: usize) -> Self {
        Self { heads: vec![NONE; nodes], cells: Vec::new() }
    }

    pub fn push(&mut self, node: u32, value: u32) {
        let next = std::mem::replace(&mut self.heads[node as usize], self.cells.len() as u32);
        self.cells.push((value, next));
    }

    /// Removes the value that was pushed last.
    fn pop(&mut self, node: u32) -> Option<u32> {
        let head = &mut self.heads[node as usize];
        let &(value, next) = self.cells.get(*head as usize)?;
        *head = next;
        Some(value)
    }
}

pub struct Forest {
    /// For each node, the header of the innermost loop that holds it and that it does not head.
    pub enclosing: Vec<Option<u32>>,
    /// Every header, outer loops before the loops inside them.
    pub headers: Vec<u32>,
}

/// Searches from each root in turn, and follows a node's successors from the last pushed.
pub fn find(mut successors: AdjacencyLists, roots: impl Iterator<Item = u32>) -> Forest {
    let nodes = successors.heads.len();
    let mut search = DepthFirstSearch {
        order: vec![NONE; nodes],
        merged_into: (0..nodes as u32).collect(),
        back_edges: AdjacencyLists::new(nodes),
        set_aside: AdjacencyLists::new(nodes),
        edges: Vec::new(),
        predecessors: AdjacencyLists::new(nodes),
        forest: Forest { enclosing: vec![None; nodes], headers: Vec::new() },
    };
    let (mut path, mut count) = (Vec::new(), 0);
    for root in roots {
        if search.order[root as usize] != NONE {
            continue;
        }
        search.order[root as usize] = count;
        count += 1;
        path.push(root);
        while let Some(&node) = path.last() {
            let Some(next) = successors.pop(node) else {
                search.leave(node);
                path.pop();
                continue;
            };
            let is_new = search.order[next as usize] == NONE;
            if is_new {
                search.order[next as usize] = count;
                count += 1;
            }
            search.note_edge(node, next, &path);
            if is_new {
                path.push(next);
            }
        }
    }
    search.forest.headers.reverse();
    search.forest
}

struct DepthFirstSearch {
    /// When each node was first met.
    order: Vec<u32>,
    /// A union-find structure, in which a finished loop is merged into its header.
    merged_into: Vec<u32>,
    back_edges: AdjacencyLists,
    /// Indexes into `edges`, under the nearest common ancestor of their ends.
    set_aside: AdjacencyLists,
    edges: Vec<(u32, u32)>,
    /// Only by edges within subtrees that the search has left.
    predecessors: AdjacencyLists,
    forest: Forest,
}

impl DepthFirstSearch {
    fn note_edge(&mut self, from: u32, to: u32, path: &[u32]) {
        let met = self.order[to as usize];
        let ancestors = path.partition_point(|&node| self.order[node as usize] <= met);
        match path[..ancestors].last() {
            Some(&ancestor) if ancestor == to => self.back_edges.push(to, from),
            Some(&ancestor) => {
                self.set_aside.push(ancestor, self.edges.len() as u32);
                self.edges.push((from, to));
            }
            // Nothing leads back from the tree of an earlier root.
            None => {}
        }
    }

    /// Collects the descendants from which the node can be reached again.
    fn leave(&mut self, node: u32) {
        while let Some(edge) = self.set_aside.pop(node) {
            let (from, to) = self.edges[edge as usize];
            let to = self.representative(to);
            self.predecessors.push(to, from);
        }
        let mut is_header = false;
        while let Some(source) = self.back_edges.pop(node) {
            is_header = true;
            let member = self.representative(source);
            if member != node {
                self.merged_into[member as usize] = node;
                self.forest.enclosing[member as usize] = Some(node);
                while let Some(predecessor) = self.predecessors.pop(member) {
                    self.back_edges.push(node, predecessor);
                }
            }
        }
        if is_header {
            self.forest.headers.push(node);
        }
    }

    fn representative(&mut self, mut node: u32) -> u32 {
        loop {
            let parent = self.merged_into[node as usize];
            if parent == node {
                return node;
            }
            let grandparent = self.merged_into[parent as usize];
            self.merged_into[node as usize] = grandparent;
            node = grandparent;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forest(nodes: usize, edges: &[(u32, u32)]) -> Forest {
        let mut successors = AdjacencyLists::new(nodes);
        edges.iter().rev().for_each(|&(from, to)| successors.push(from, to));
        find(successors, 0..nodes as u32)
    }

    #[test]
    fn a_diamond_has_no_loop() {
        let found = forest(4, &[(0, 1), (0, 2), (1, 3), (2, 3)]);
        assert_eq!((found.headers, found.enclosing), (vec![], vec![None; 4]));
    }

    #[test]
    fn an_inner_loop_comes_after_the_one_around_it() {
        let found = forest(6, &[(0, 1), (1, 2), (2, 3), (3, 2), (3, 4), (4, 1), (4, 5)]);
        assert_eq!(found.headers, [1, 2]);
        assert_eq!(found.enclosing, [None, None, Some(1), Some(2), Some(1), None]);
    }

    #[test]
    fn a_cycle_with_two_entries_is_one_loop() {
        let found = forest(3, &[(0, 1), (0, 2), (1, 2), (2, 1)]);
        assert_eq!((found.headers, found.enclosing), (vec![1], vec![None, None, Some(1)]));
    }

    #[test]
    fn a_node_that_leads_to_itself_is_a_header() {
        assert_eq!(forest(2, &[(1, 1)]).headers, [1]);
    }
}
