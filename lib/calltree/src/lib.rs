//! The call tree. A stack is a node, and its callers are the node's ancestors, so work that is done
//! for each node is done once for all the stacks that share those callers.
//!
//! - [`CallTree`] is a view with the passes over a tree: a map, totals, and preorder.
//! - [`InclusiveWalk`] sums the weights of the stacks that have a key anywhere.
//! - [`Stacks`] is the column `stack` as stages pass it within a process: a node for each row.
//! - [`from_lists`] and [`to_lists`] convert from and to the lists of frames on pipes and in files.
//! - [`RowStacks`] and [`NodeMap`] carry the stacks of a batch into a stage's own [`CallTreeBuilder`].
//! - [`PrunedTree`] is what gets drawn.

mod builder;
mod column;
mod compact;
mod inclusive;
mod lists;
mod map;
mod prefixes;
mod pruned;
mod tree;

pub use builder::{CallTreeBuilder, Nodes};
pub use column::{Stacks, StacksBuilder};
pub use compact::{compact, take_rows};
pub use inclusive::InclusiveWalk;
pub use lists::{from_lists, lists_column, to_lists};
pub use map::{NodeMap, RowStacks};
pub use pruned::{Cursor, PrunedNode, PrunedTree, Threshold};
pub use tree::{CallTree, Children, FrameId, NodeId, ROOT};
