//! Finds the earlier list of a batch that shares the most outer frames with a new one.
//!
//! The rows of many threads alternate, so the row before is seldom the best. As in a compressor,
//! a table of hashes proposes a match, which is then compared. A match that is missed only costs nodes.

use perfpipe_table::lists::Lists;

use crate::builder::Nodes;
use crate::tree::{FrameId, NodeId, ROOT};

/// Outer frames are matched in blocks of this many.
const BLOCK: usize = 4;

/// The outermost blocks of an earlier row, and the node at which they end.
#[derive(Clone, Copy)]
struct Prefix {
    /// A part of its hash.
    check: u32,
    blocks: u32,
    row: u32,
    node: NodeId,
}

pub(crate) struct Prefixes {
    table: Vec<Prefix>,
    /// For the list at hand, the hash of each number of blocks from 1.
    hashes: Vec<u64>,
}

impl Prefixes {
    /// For lists with this many entries in all.
    pub fn new(entries: usize) -> Self {
        let slots = (entries / BLOCK).next_power_of_two().clamp(64, 1 << 16);
        Self {
            table: vec![Prefix { check: 0, blocks: 0, row: 0, node: ROOT }; slots],
            hashes: Vec::new(),
        }
    }

    /// Adds the nodes that the row's list needs, and gives its leaf.
    #[inline]
    pub fn add(&mut self, lists: &Lists, row: usize, nodes: &mut Nodes) -> NodeId {
        let (list, mask, mut hash) = (lists.get(row), self.table.len() - 1, 0u64);
        self.hashes.clear();
        self.hashes.extend(list.as_rchunks::<BLOCK>().1.iter().rev().map(|block| {
            let [a, b, c, d] = block.map(|frame| u64::from(frame as u32));
            let own =
                (a << 32 | b).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29) ^ (c << 32 | d);
            hash = (hash.rotate_left(31) ^ own).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            hash
        }));
        let place = |hash: u64| ((hash >> 48) as usize & mask, (hash >> 16) as u32);
        let found = self.hashes.iter().enumerate().rev().find_map(|(index, &hash)| {
            let ((slot, check), blocks) = (place(hash), index + 1);
            let prefix = Some(self.table[slot])
                .filter(|it| it.check == check && it.blocks as usize == blocks)?;
            let outer = &list[list.len() - blocks * BLOCK..];
            lists.get(prefix.row as usize).ends_with(outer).then_some((blocks, prefix))
        });
        let (shared, parent) = found.map_or((0, ROOT), |(blocks, prefix)| (blocks, prefix.node));

        let first = nodes.tree().node_count() as NodeId;
        for (new, &hash) in (1..).zip(&self.hashes[shared..]) {
            let (slot, check) = place(hash);
            self.table[slot] = Prefix {
                check,
                blocks: shared as u32 + new,
                row: row as u32,
                node: first + new * BLOCK as u32 - 1,
            };
        }
        let inner = &list[..list.len() - shared * BLOCK];
        nodes.extend(parent, inner.iter().rev().map(|&frame| frame as FrameId))
    }
}
