//! From addresses to frames, and from samples to stacks.

pub(crate) mod cache;
pub(crate) mod data;
pub(crate) mod mappings;
pub(crate) mod objects;
pub(crate) mod resolver;
pub(crate) mod stacks;
pub(crate) mod store;
