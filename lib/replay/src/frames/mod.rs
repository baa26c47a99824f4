//! From addresses to frames, and from samples to stacks.

mod cache;
pub(crate) mod data;
mod kernel;
pub(crate) mod objects;
mod origin;
pub(crate) mod resolver;
pub(crate) mod store;
