//! Stacks by name: call graphs, folded stacks, and what is wrong with them.

mod diff_weights;
pub mod folded;
pub mod graph;
pub mod health;
pub mod history;
mod index;
pub mod keyed;
pub mod labels;
pub mod order;
mod wakers;
mod weighted;
