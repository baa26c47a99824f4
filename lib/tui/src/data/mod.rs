//! Keeps the rows, and turns them into what the screen asks for.

pub mod answer;
pub mod engine;
pub mod flame;
mod incremental;
mod indexer;
pub mod line_id;
pub mod lines;
pub mod listing;
mod memo;
pub mod query;
pub mod schema;
pub mod scope;
mod store;
pub mod totals;
pub mod trees;
pub mod zoom;
