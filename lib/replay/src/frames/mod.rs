//! From addresses to frames, and from samples to stacks.

mod cache;
pub(crate) mod data;
mod generated;
mod kernel;
pub(crate) mod objects;
mod origin;
pub(crate) mod resolver;
mod runtimes;
pub(crate) mod store;
