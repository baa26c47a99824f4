//! Lays out reports, call trees and listings as text, and stacks as a flame graph. Nothing here opens an
//! object or a source file.

mod fields;
mod flame;
mod graph;
mod grid;
pub mod listing;
mod look;
mod parallel;
mod pmcstat;
mod text;

pub use fields::{FieldError, Fields};
pub use flame::{FlameBox, FlameLayout, FlameOptions, Subject, write_flame_graph};
pub use graph::{GraphSpec, Shape, Shown};
pub use listing::{Listing, ListingBuilder, ListingOptions, write_listing};
pub use look::Look;
pub use pmcstat::{pmcstat_keys, write_pmcstat};
pub use text::{TextOptions, write_report};
